//! Searches for one pattern: fills in its variables, finds it, and records what it captured.

use std::ops::Range;

use crate::diagnostic::{Diagnostic, Diagnostics, Fuel, GaveUp};
use crate::directive::Kind;
use crate::input::Input;
use crate::numeric::{Expression, Format, ValueError};
use crate::pattern::{Body, Definition, Pattern, Substitute, Template};
use crate::regex::{Searcher, escape_into};
use crate::text::show;
use crate::variables::{LINE, Values};

pub enum Miss<'a> {
    NotFound,
    /// The search could not be made, which fails a `CHECK-NOT` too.
    Invalid(Diagnostics<'a>),
}

/// How much work searches may do beyond the simple kinds, which are always quick.
pub enum Budget {
    Total(u64),
    EachSearch(u64),
}

pub struct Matcher<'a> {
    pub input: Input<'a>,
    pub values: Values<'a>,
    searcher: Searcher,
    /// The last regex or lower-cased text that was searched for.
    resolved: Vec<u8>,
    fuel: Fuel,
    refill: Option<u64>,
}

impl<'a> Matcher<'a> {
    pub fn new(input: Input<'a>, values: Values<'a>, budget: Budget) -> Self {
        let (fuel, refill) = match budget {
            Budget::Total(steps) => (steps, None),
            Budget::EachSearch(steps) => (steps, Some(steps)),
        };
        Matcher {
            input,
            values,
            searcher: Searcher::default(),
            resolved: Vec::new(),
            fuel: Fuel(fuel),
            refill,
        }
    }

    pub fn find(
        &mut self,
        pattern: &Pattern<'a>,
        window: Range<usize>,
    ) -> Result<Range<usize>, Miss<'a>> {
        let found = match &pattern.body {
            Body::EndOfInput => Some(window.end..window.end),
            Body::Fixed(text) => self.find_fixed(text, window),
            Body::Regex(template) => {
                (self.resolve(template, pattern.directive.line)).map_err(Miss::Invalid)?;
                (self.find_resolved(template, window)).map_err(|GaveUp| beyond_limits(pattern))?
            }
        };
        let mut found = found.ok_or(Miss::NotFound)?;
        // This pattern includes the newline before the empty line, but its match does not.
        found.start += usize::from(pattern.directive.kind == Kind::Empty);
        Ok(found)
    }

    /// What the last match captured for one of its pattern's variables.
    pub fn capture(&self, definition: &Definition) -> Option<Range<usize>> {
        self.searcher.captures.get(definition.group)?.clone()
    }

    /// Equal for patterns that would now match the same. `None` if that could change as it matches.
    pub fn identity(&mut self, pattern: &Pattern<'a>) -> Option<Vec<u8>> {
        match &pattern.body {
            Body::Fixed(text) => Some([b"=", *text].concat()),
            Body::Regex(template)
                if template.substitutions.is_empty() || template.definitions.is_empty() =>
            {
                self.resolve(template, pattern.directive.line).ok()?;
                Some([b"~", &self.resolved[..]].concat())
            }
            _ => None,
        }
    }

    pub fn write_number(
        &self,
        expression: &Expression<'a>,
        format: Format,
    ) -> Result<String, Vec<ValueError<'a>>> {
        let value = expression.evaluate(&self.values)?;
        (format.write(&value)).ok_or_else(|| vec![ValueError::Overflow])
    }

    fn find_fixed(&mut self, text: &[u8], window: Range<usize>) -> Option<Range<usize>> {
        let mut needle = text;
        if self.input.ignore_case {
            self.resolved.clear();
            (self.resolved).extend(text.iter().map(u8::to_ascii_lowercase));
            needle = &self.resolved;
        }
        let start = self.input.find(needle, window)?;
        Some(start..start + text.len())
    }

    fn resolve(
        &mut self,
        template: &Template<'a>,
        line: Option<usize>,
    ) -> Result<(), Diagnostics<'a>> {
        // Set even where it is unused: an implicit pattern sees the value that was left behind.
        if let Some(line) = line
            && !template.substitutions.is_empty()
        {
            self.values.set_number(LINE, line.into());
        }
        self.resolved.clear();
        let mut errors = Vec::new();
        let mut copied = 0;
        for substitution in &template.substitutions {
            (self.resolved).extend_from_slice(&template.regex[copied..substitution.offset]);
            copied = substitution.offset;
            let written = match &substitution.value {
                Substitute::String(slot) => (self.values.string(*slot))
                    .map(|value| escape_into(&mut self.resolved, value))
                    .ok_or_else(|| vec![ValueError::Undefined(substitution.text)]),
                Substitute::Number(expression, format) => (self.write_number(expression, *format))
                    .map(|digits| self.resolved.extend(digits.bytes())),
            };
            for error in written.err().into_iter().flatten() {
                errors.push(match error {
                    ValueError::Undefined(name) => {
                        Diagnostic::new(name, format!("undefined variable: {}", show(name)))
                    }
                    ValueError::Overflow => Diagnostic::new(
                        substitution.text,
                        "unable to substitute variable or numeric expression: overflow error",
                    ),
                });
            }
        }
        self.resolved.extend_from_slice(&template.regex[copied..]);
        if errors.is_empty() {
            Ok(())
        } else {
            Err(errors)
        }
    }

    fn find_resolved(
        &mut self,
        template: &Template<'a>,
        window: Range<usize>,
    ) -> Result<Option<Range<usize>>, GaveUp> {
        if let Some(steps) = self.refill {
            self.fuel = Fuel(steps);
        }
        let found = (self.searcher).find(&self.resolved, &self.input, window, &mut self.fuel)?;
        if found.is_some() {
            for definition in &template.definitions {
                let captured = self.capture(definition);
                let text = (captured.and_then(|range| self.input.text.get(range))).ok_or(GaveUp)?;
                match definition.format {
                    None => self.values.set_string(definition.slot, text),
                    Some(format) => {
                        let value = format.read(text).ok_or(GaveUp)?;
                        self.values.set_number(definition.slot, value);
                    }
                }
            }
        }
        Ok(found)
    }
}

pub fn beyond_limits<'a>(pattern: &Pattern<'a>) -> Miss<'a> {
    let message = "unable to match pattern: it is beyond this checker's limits";
    Miss::Invalid(vec![Diagnostic::new(pattern.directive.text, message)])
}
