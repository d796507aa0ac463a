//! The variables and patterns that are given on the command line.
//!
//! They are laid out as small source files, so that errors in them are shown like any other.

use std::ops::Range;

use crate::diagnostic::{Diagnostic, Diagnostics, Parsed, Sequel, fail, with_blank_lines};
use crate::numeric::{self, ValueError};
use crate::options::Options;
use crate::text::{show, split_once};
use crate::variables::{Names, Values, take_name};

const IMPLICIT_NOT: &[u8] = b"-implicit-check-not='";

#[derive(Default)]
pub struct CommandLineSources {
    /// A line for each `-D`.
    pub defines: Vec<u8>,
    /// `NAME=VALUE`, or `#NAME:EXPRESSION`, within those lines.
    definitions: Vec<Range<usize>>,
    pub implicit_nots: Vec<Vec<u8>>,
}

impl CommandLineSources {
    pub fn new(options: &Options) -> Self {
        let mut sources = Self::default();
        for (number, define) in (1..).zip(&options.defines) {
            let text = &mut sources.defines;
            text.extend(format!("Global define #{number}: ").bytes());
            let mut start = text.len();
            text.extend(define);
            if let Some((name @ [b'#', ..], expression)) = split_once(define, b'=') {
                text.extend(b" (parsed as: [[");
                start = text.len();
                text.extend([name, b":", expression, b"]])"].concat());
            }
            text.push(b'\n');
            sources.definitions.push(start..start + define.len());
        }
        let quote = |pattern: &Vec<u8>| [IMPLICIT_NOT, pattern, b"'"].concat();
        sources.implicit_nots = options.implicit_nots.iter().map(quote).collect();
        sources
    }

    pub fn implicit_not_patterns(&self) -> impl Iterator<Item = &[u8]> {
        (self.implicit_nots.iter()).map(|quoted| &quoted[IMPLICIT_NOT.len()..quoted.len() - 1])
    }

    pub fn define_variables(&self) -> Parsed<'_, (Names<'_>, Values<'_>)> {
        let (mut names, mut values) = Default::default();
        let mut errors = Diagnostics::new();
        for range in &self.definitions {
            let defined = match &self.defines[range.clone()] {
                [b'#', block @ ..] => define_number(block, &mut names, &mut values),
                definition => define_string(definition, &mut names, &mut values),
            };
            errors.extend(defined.err().into_iter().flatten());
        }
        if errors.is_empty() {
            Ok((names, values))
        } else {
            Err(with_blank_lines(errors))
        }
    }
}

fn define_string<'a>(
    definition: &'a [u8],
    names: &mut Names<'a>,
    values: &mut Values<'a>,
) -> Parsed<'a, ()> {
    let Some((written, value)) = split_once(definition, b'=') else {
        return fail(definition, "missing equal sign in global definition");
    };
    let name = take_name(&mut { written })?;
    if name != written || name.starts_with(b"@") {
        let shown = show(written);
        let message = format!("invalid name in string variable definition '{shown}'");
        return fail(written, message);
    }
    let slot = names.declare_string(name)?;
    // The first definition of a string wins, though the last of a number does.
    if values.string(slot).is_none() {
        values.set_string(slot, value);
    }
    Ok(())
}

fn define_number<'a>(
    text: &'a [u8],
    names: &mut Names<'a>,
    values: &mut Values<'a>,
) -> Parsed<'a, ()> {
    let block = numeric::parse_block(text, None, names)?;
    let (Some((_, slot)), Some(expression)) = (block.defines, block.expression) else {
        return fail(text, "missing expression in numeric variable definition");
    };
    let unplaced = |error| Diagnostic {
        at: None,
        message: match error {
            ValueError::Undefined(name) => format!("undefined variable: {}", show(name)),
            ValueError::Overflow => "overflow error".into(),
        },
        sequel: Sequel::Nothing,
    };
    let value = (expression.evaluate(values))
        .map_err(|errors| errors.into_iter().map(unplaced).collect::<Vec<_>>())?;
    values.set_number(slot, value);
    Ok(())
}
