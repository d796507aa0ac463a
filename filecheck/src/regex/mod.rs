//! POSIX extended regular expressions, with the matches and captures of `llvm::Regex`.
//!
//! A regex is used about once, so setting it up must cost no more than reading it. [`syntax`] turns
//! it into tokens in one pass, and [`flat`] matches most regexes straight from those. The rest
//! (alternatives, repeated groups, back-references) are lowered to a [`program`], which
//! [`automaton`] simulates, and in which [`backtrack`] confirms back-references.

mod automaton;
mod backtrack;
mod class;
mod error;
mod flat;
mod prefilter;
mod program;
mod subject;
mod syntax;

use std::ops::Range;

use crate::diagnostic::{Fuel, GaveUp};
use crate::input::Input;
use automaton::Automaton;
pub use error::SyntaxError;
use prefilter::Prefilter;
use program::Program;
pub use subject::Captures;
use subject::Subject;
pub use syntax::Syntax;

/// Appends a regex that matches exactly `text`.
pub fn escape_into(regex: &mut Vec<u8>, text: &[u8]) {
    for piece in text.split_inclusive(|&byte| syntax::is_special(byte)) {
        match piece.split_last() {
            Some((&last, plain)) if syntax::is_special(last) => {
                regex.extend_from_slice(plain);
                regex.extend_from_slice(&[b'\\', last]);
            }
            _ => regex.extend_from_slice(piece),
        }
    }
}

/// Searches for one regex after another, reusing its buffers.
#[derive(Default)]
pub struct Searcher {
    syntax: Syntax,
    choices: Vec<flat::Choice>,
    /// Of the last match.
    pub captures: Captures,
}

impl Searcher {
    /// The leftmost-longest match in `window`. As in LLVM, an invalid regex matches nothing.
    pub fn find(
        &mut self,
        regex: &[u8],
        input: &Input,
        window: Range<usize>,
        fuel: &mut Fuel,
    ) -> Result<Option<Range<usize>>, GaveUp> {
        match self.syntax.parse(regex, input.ignore_case) {
            Ok(()) => {}
            Err(SyntaxError::TooDeep) => return Err(GaveUp),
            Err(_) => return Ok(None),
        }
        let subject = Subject {
            input,
            text: &input.searched[..window.end],
            start: window.start,
        };
        let (syntax, captures) = (&self.syntax, &mut self.captures);
        captures.clear();
        captures.resize(syntax.groups + 1, None);
        let mut prefilter = Prefilter::new(syntax, subject);
        let Some(mut from) = prefilter.next_start(window.start) else {
            return Ok(None);
        };
        if syntax.is_flat {
            let choices = &mut self.choices;
            match flat::find(syntax, subject, &mut prefilter, from, choices, captures) {
                flat::Outcome::Decided => return Ok(captures[0].clone()),
                flat::Outcome::TooSlow { resume_at } => from = resume_at,
            }
        }
        let program = Program::lower(syntax)?;
        fuel.burn(program.ops.len())?;
        let mut automaton = Automaton::new(&program, subject, fuel);
        if syntax.has_backreference {
            backtrack::find(&mut automaton, &mut prefilter, from, captures)?;
        } else if let Some((start, ends)) = automaton.leftmost(&mut prefilter, from)? {
            let whole = start..*ends.last().ok_or(GaveUp)?;
            automaton.dissect(whole, captures)?;
        }
        Ok(captures[0].clone())
    }
}

#[cfg(test)]
mod tests;
