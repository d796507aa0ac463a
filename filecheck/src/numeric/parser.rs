//! Reads the inside of a numeric block.

use num_bigint::BigInt;

use super::MAX_DIGITS;
use super::expression::{Expression, Operator, Step};
use super::format::{Conversion, Format};
use crate::diagnostic::{Parsed, fail};
use crate::text::{
    eat, show, split_once, take_number, take_radix, take_while, trim_end, trim_start,
};
use crate::variables::{Names, Slot, take_name};

const MAX_NESTING: usize = 100;

pub struct Block<'a> {
    pub format: Format,
    /// `None` matches any number.
    pub expression: Option<Expression<'a>>,
    pub defines: Option<(&'a [u8], Slot)>,
}

/// `text` is what follows `[[#`. `line` is `None` on the command line.
pub fn parse_block<'a>(
    mut text: &'a [u8],
    line: Option<usize>,
    names: &mut Names<'a>,
) -> Parsed<'a, Block<'a>> {
    let (mut format, mut precision) = (None, 0);
    // A comma after a parenthesis separates arguments instead.
    if let Some((specifier, rest)) = split_once(text, b',')
        && !specifier.contains(&b'(')
    {
        (format, precision) = parse_format(trim_end(trim_start(specifier)))?;
        text = rest;
    }
    let mut defined_name = None;
    if let Some((name, rest)) = split_once(text, b':') {
        (defined_name, text) = (Some(trim_start(name)), rest);
    }
    text = trim_start(text);
    let has_constraint = eat(&mut text, "==");
    text = trim_end(trim_start(text));

    let mut expression = None;
    if !text.is_empty() {
        let mut parser = Parser::new(text, line, names);
        let whole = parser.whole_expression(has_constraint)?;
        if format.is_none() {
            format = whole.implied_format?;
        }
        expression = Some(Expression(parser.steps));
    } else if has_constraint {
        return fail(
            text,
            "empty numeric expression should not have a constraint",
        );
    }
    let format = format.unwrap_or(Format {
        precision,
        ..Format::default()
    });
    let defines = defined_name.map(|name| define(name, format, line, names));
    Ok(Block {
        format,
        expression,
        defines: defines.transpose()?,
    })
}

/// The older `[[@LINE]]`, `[[@LINE+N]]` and `[[@LINE-N]]`.
pub fn parse_line_offset<'a>(
    text: &'a [u8],
    line: Option<usize>,
    names: &mut Names<'a>,
) -> Parsed<'a, Block<'a>> {
    if let Some((specifier, _)) = split_once(text, b',')
        && !specifier.contains(&b'(')
    {
        return fail(text, INVALID_FORMAT);
    }
    let mut parser = Parser::new(text, line, names);
    let name = take_name(&mut parser.rest)?;
    if parser.rest.starts_with(b"(") {
        return fail(name, "unexpected function call");
    }
    parser.variable(name)?;
    if !parser.rest.is_empty() {
        let operator = parser.infix_operator()?;
        if parser.rest.starts_with(b"(") {
            return fail(parser.rest, "parenthesized expression not permitted here");
        }
        parser.literal(Some(10), INVALID_OPERAND)?;
        parser.steps.push(Step::Apply(operator));
    }
    if !parser.rest.is_empty() {
        let excess = show(parser.rest);
        let message = format!("unexpected characters at end of expression '{excess}'");
        return fail(parser.rest, message);
    }
    Ok(Block {
        format: Format::default(),
        expression: Some(Expression(parser.steps)),
        defines: None,
    })
}

const INVALID_FORMAT: &str = "invalid matching format specification in expression";
const INVALID_OPERAND: &str = "invalid operand format";
const MISSING_OPERAND: &str = "missing operand in expression";

/// The format, if it names a conversion, and the precision.
fn parse_format(mut text: &[u8]) -> Parsed<'_, (Option<Format>, usize)> {
    if !eat(&mut text, "%") {
        return fail(text, INVALID_FORMAT);
    }
    let flags = text;
    let has_0x = eat(&mut text, "#");
    let mut precision = 0;
    if eat(&mut text, ".") {
        match take_number(&mut text, 10).map(u32::try_from) {
            Some(Ok(digits)) => precision = digits as usize,
            _ => return fail(text, "invalid precision in format specifier"),
        }
    }
    let conversion = match text.first() {
        None => None,
        Some(b'u') => Some(Conversion::Unsigned),
        Some(b'd') => Some(Conversion::Signed),
        Some(b'x') => Some(Conversion::LowerHex),
        Some(b'X') => Some(Conversion::UpperHex),
        Some(_) => return fail(text, "invalid format specifier in expression"),
    };
    let format = conversion.map(|conversion| Format {
        conversion,
        precision,
        has_0x,
    });
    if has_0x && format.map(Format::radix) != Some(16) {
        return fail(flags, "alternate form only supported for hex values");
    }
    if text.len() > 1 {
        return fail(trim_start(&text[1..]), INVALID_FORMAT);
    }
    Ok((format, precision))
}

fn define<'a>(
    mut text: &'a [u8],
    format: Format,
    line: Option<usize>,
    names: &mut Names<'a>,
) -> Parsed<'a, (&'a [u8], Slot)> {
    let name = take_name(&mut text)?;
    if name.starts_with(b"@") {
        return fail(name, "definition of pseudo numeric variable unsupported");
    }
    if names.is_string(name) {
        let message = format!("string variable with name '{}' already exists", show(name));
        return fail(name, message);
    }
    text = trim_start(text);
    if !text.is_empty() {
        return fail(text, "unexpected characters after numeric variable name");
    }
    let (slot, declared) = names.declare_number(name, format, line);
    if declared.format != format {
        return fail(text, "format different from previous variable definition");
    }
    Ok((name, slot))
}

/// A part of an expression, whose steps have been emitted.
struct Operand<'a> {
    /// How messages quote it.
    text: &'a [u8],
    /// From its variables. A conflict among them is an error only if no format is given.
    implied_format: Parsed<'a, Option<Format>>,
}

struct Parser<'a, 'n> {
    rest: &'a [u8],
    line: Option<usize>,
    names: &'n mut Names<'a>,
    steps: Vec<Step<'a>>,
    depth: usize,
}

impl<'a, 'n> Parser<'a, 'n> {
    fn new(rest: &'a [u8], line: Option<usize>, names: &'n mut Names<'a>) -> Self {
        Parser {
            rest,
            line,
            names,
            steps: Vec::new(),
            depth: 0,
        }
    }

    fn peek(&mut self) -> Option<u8> {
        self.rest = trim_start(self.rest);
        self.rest.first().copied()
    }

    fn read_since(&self, start: &'a [u8]) -> &'a [u8] {
        &start[..start.len() - self.rest.len()]
    }

    fn whole_expression(&mut self, has_constraint: bool) -> Parsed<'a, Operand<'a>> {
        let start = self.rest;
        let mut sum = self.operand(match has_constraint {
            true => INVALID_OPERAND,
            false => "invalid matching constraint or operand format",
        })?;
        while self.peek().is_some() {
            sum = self.infix(sum, start)?;
        }
        Ok(sum)
    }

    fn operand(&mut self, if_invalid: &str) -> Parsed<'a, Operand<'a>> {
        if self.depth == MAX_NESTING {
            return fail(self.rest, "expression nested more than 100 deep");
        }
        self.depth += 1;
        let operand = if eat(&mut self.rest, "(") {
            self.parenthesized()
        } else {
            match take_name(&mut self.rest) {
                Ok(name) if trim_start(self.rest).starts_with(b"(") => self.call(name),
                Ok(name) => self.variable(name),
                Err(_) => self.literal(None, if_invalid),
            }
        };
        self.depth -= 1;
        operand
    }

    fn parenthesized(&mut self) -> Parsed<'a, Operand<'a>> {
        if self.peek().is_none() {
            return fail(self.rest, MISSING_OPERAND);
        }
        let mut sum = self.operand(INVALID_OPERAND)?;
        while !matches!(self.peek(), None | Some(b')')) {
            sum = self.infix(sum, self.rest)?;
        }
        if !eat(&mut self.rest, ")") {
            return fail(self.rest, "missing ')' at end of nested expression");
        }
        Ok(sum)
    }

    fn infix_operator(&mut self) -> Parsed<'a, Operator> {
        let operator = if eat(&mut self.rest, "+") {
            Operator::Add
        } else if eat(&mut self.rest, "-") {
            Operator::Subtract
        } else {
            let message = format!("unsupported operation '{}'", show(&self.rest[..1]));
            return fail(self.rest, message);
        };
        if self.peek().is_none() {
            return fail(self.rest, MISSING_OPERAND);
        }
        Ok(operator)
    }

    fn infix(&mut self, left: Operand<'a>, start: &'a [u8]) -> Parsed<'a, Operand<'a>> {
        let operator = self.infix_operator()?;
        let right = self.operand(INVALID_OPERAND)?;
        Ok(self.apply(operator, left, right, self.read_since(start)))
    }

    fn call(&mut self, function: &'a [u8]) -> Parsed<'a, Operand<'a>> {
        let name = show(function);
        let operator = match function {
            b"add" => Operator::Add,
            b"sub" => Operator::Subtract,
            b"mul" => Operator::Multiply,
            b"div" => Operator::Divide,
            b"max" => Operator::Max,
            b"min" => Operator::Min,
            _ => return fail(function, format!("call to undefined function '{name}'")),
        };
        self.rest = &trim_start(self.rest)[1..];
        let mut arguments = Vec::new();
        loop {
            match self.peek() {
                None => break,
                Some(b')') if arguments.is_empty() => break,
                Some(b',' | b')') => return fail(self.rest, "missing argument"),
                Some(_) => arguments.push(self.argument()?),
            }
            if !eat(&mut self.rest, ",") {
                break;
            }
        }
        if !eat(&mut self.rest, ")") {
            return fail(self.rest, "missing ')' at end of call expression");
        }
        let given = arguments.len();
        let Ok([left, right]) = <[Operand; 2]>::try_from(arguments) else {
            let message = format!("function '{name}' takes 2 arguments but {given} given");
            return fail(function, message);
        };
        // LLVM's messages quote a call as the text that follows it.
        Ok(self.apply(operator, left, right, self.rest))
    }

    fn argument(&mut self) -> Parsed<'a, Operand<'a>> {
        let start = self.rest;
        let mut sum = self.operand(INVALID_OPERAND)?;
        while !matches!(self.peek(), None | Some(b',' | b')')) {
            sum = self.infix(sum, start)?;
        }
        Ok(sum)
    }

    fn variable(&mut self, name: &'a [u8]) -> Parsed<'a, Operand<'a>> {
        let shown = || show(name);
        if name.starts_with(b"@") && name != b"@LINE" {
            return fail(
                name,
                format!("invalid pseudo numeric variable '{}'", shown()),
            );
        }
        let (slot, declared) = self.names.declare_number(name, Format::default(), None);
        if self.line.is_some() && declared.line == self.line {
            let problem = "defined earlier in the same CHECK directive";
            return fail(name, format!("numeric variable '{}' {problem}", shown()));
        }
        self.steps.push(Step::Variable { name, slot });
        Ok(Operand {
            text: name,
            implied_format: Ok(Some(declared.format)),
        })
    }

    fn literal(&mut self, radix: Option<u32>, if_invalid: &str) -> Parsed<'a, Operand<'a>> {
        let start = self.rest;
        let negative = eat(&mut self.rest, "-");
        let unsigned = self.rest;
        let radix = radix.unwrap_or_else(|| take_radix(&mut self.rest));
        let ends_early = self.rest.is_empty();
        let digits = take_while(&mut self.rest, |byte| char::from(byte).is_digit(radix));
        if ends_early || self.rest.len() == unsigned.len() || digits.len() > MAX_DIGITS {
            return fail(start, if_invalid);
        }
        // A radix prefix with no digits after it is zero.
        let magnitude = BigInt::parse_bytes(digits, radix).unwrap_or_default();
        let value = if negative { -magnitude } else { magnitude };
        self.steps.push(Step::Literal(value));
        Ok(Operand {
            text: self.read_since(start),
            implied_format: Ok(None),
        })
    }

    fn apply(
        &mut self,
        operator: Operator,
        left: Operand<'a>,
        right: Operand<'a>,
        text: &'a [u8],
    ) -> Operand<'a> {
        self.steps.push(Step::Apply(operator));
        let implied_format = match (left.implied_format, right.implied_format) {
            (Ok(Some(first)), Ok(Some(second))) if first != second => {
                let message = format!(
                    "implicit format conflict between '{}' ({}) and '{}' ({}), need an explicit \
                     format specifier",
                    show(left.text),
                    first.name(),
                    show(right.text),
                    second.name(),
                );
                fail(text, message)
            }
            (Ok(first), Ok(second)) => Ok(first.or(second)),
            (Err(mut errors), second) => {
                errors.extend(second.err().into_iter().flatten());
                Err(errors)
            }
            (Ok(_), Err(errors)) => Err(errors),
        };
        Operand {
            text,
            implied_format,
        }
    }
}
