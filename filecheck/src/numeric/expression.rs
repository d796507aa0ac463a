//! Expressions, and their evaluation with unbounded integers.

use num_bigint::BigInt;

use super::MAX_DIGITS;
use crate::variables::{Slot, Values};

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Max,
    Min,
}

pub enum Step<'a> {
    Literal(BigInt),
    Variable { name: &'a [u8], slot: Slot },
    Apply(Operator),
}

/// In postfix order, so that neither evaluating nor dropping a long one recurses.
pub struct Expression<'a>(pub(super) Vec<Step<'a>>);

pub enum ValueError<'a> {
    Undefined(&'a [u8]),
    Overflow,
}

impl<'a> Expression<'a> {
    /// The value, or every reason why there is none.
    pub fn evaluate(&self, values: &Values) -> Result<BigInt, Vec<ValueError<'a>>> {
        let mut errors = Vec::new();
        let mut stack: Vec<Option<BigInt>> = Vec::new();
        for step in &self.0 {
            let result = match step {
                Step::Literal(value) => Ok(value.clone()),
                Step::Variable { name, slot } => {
                    (values.number(*slot).cloned()).ok_or(ValueError::Undefined(name))
                }
                Step::Apply(operator) => match (stack.pop().flatten(), stack.pop().flatten()) {
                    (Some(right), Some(left)) => {
                        operator.apply(left, right).ok_or(ValueError::Overflow)
                    }
                    _ => {
                        stack.push(None);
                        continue;
                    }
                },
            };
            stack.push(result.map_err(|error| errors.push(error)).ok());
        }
        stack.pop().flatten().ok_or(errors)
    }
}

impl Operator {
    fn apply(self, left: BigInt, right: BigInt) -> Option<BigInt> {
        let result = match self {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left.checked_div(&right)?,
            Operator::Max => left.max(right),
            Operator::Min => left.min(right),
        };
        (result.bits() <= 4 * MAX_DIGITS as u64).then_some(result)
    }
}
