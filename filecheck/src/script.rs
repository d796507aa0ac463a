//! A parsed check file.

use crate::defines::CommandLineSources;
use crate::diagnostic::{Diagnostics, Parsed, aborts, fail};
use crate::directive::{Directive, Kind, Scanner};
use crate::options::Options;
use crate::pattern::{Body, Pattern, PatternParser};
use crate::text::show;
use crate::variables::Values;

pub struct Script<'a> {
    /// In order. The last is never a `CHECK-DAG` or a `CHECK-NOT`.
    pub patterns: Vec<Pattern<'a>>,
    /// These apply before every pattern that is neither of those.
    pub implicit_nots: Vec<Pattern<'a>>,
    /// Builds or versions of LLVM could disagree about it.
    pub is_unportable: bool,
}

pub enum ScriptError<'a> {
    Invalid(Diagnostics<'a>),
    UnusedPrefixes(Vec<Vec<u8>>),
}

impl<'a> From<Diagnostics<'a>> for ScriptError<'a> {
    fn from(errors: Diagnostics<'a>) -> Self {
        ScriptError::Invalid(errors)
    }
}

impl<'a> Script<'a> {
    /// Also returns the values from `-D`. Errors in `--implicit-check-not` go to `tolerated`:
    /// FileCheck prints them and goes on with as much of the pattern as it had read.
    pub fn parse(
        text: &'a [u8],
        options: &'a Options,
        command_line: &'a CommandLineSources,
        tolerated: &mut Vec<Diagnostics<'a>>,
    ) -> Result<(Script<'a>, Values<'a>), ScriptError<'a>> {
        let (names, values) = command_line.define_variables()?;
        let mut parser = PatternParser::new(options, names);
        let mut implicit_nots = Vec::new();
        for text in command_line.implicit_not_patterns() {
            let directive = Directive::new(b"IMPLICIT-CHECK", Kind::Not, text);
            implicit_nots.push(match parser.parse(directive) {
                Ok(pattern) => pattern,
                Err(errors) if aborts(&errors) => return Err(errors.into()),
                Err(errors) => {
                    tolerated.push(errors);
                    parser.finish(directive)
                }
            });
        }

        let mut scanner = Scanner::new(text, options);
        let mut patterns: Vec<Pattern> = Vec::new();
        let mut has_previous_match = false;
        while let Some(directive) = scanner.next_directive()? {
            let pattern = parser.parse(directive)?;
            check_placement(&pattern, has_previous_match)?;
            has_previous_match |= !is_unordered(&pattern);
            patterns.push(pattern);
        }

        let unused = scanner.unused_prefixes();
        let only_implicit = !implicit_nots.is_empty() && options.check_prefixes.is_empty();
        let excused = options.allow_unused_prefixes && !patterns.is_empty() || only_implicit;
        if !unused.is_empty() && !excused {
            let names = unused.into_iter().map(<[u8]>::to_vec).collect();
            return Err(ScriptError::UnusedPrefixes(names));
        }
        if !implicit_nots.is_empty() || patterns.last().is_some_and(is_unordered) {
            patterns.push(Pattern {
                directive: Directive::new(b"", Kind::End, scanner.rest),
                body: Body::EndOfInput,
            });
        }
        let script = Script {
            patterns,
            implicit_nots,
            is_unportable: parser.saw_unportable || scanner.ends_at_colon,
        };
        Ok((script, values))
    }
}

/// Whether it is a `CHECK-DAG` or a `CHECK-NOT`.
pub fn is_unordered(pattern: &Pattern) -> bool {
    matches!(pattern.directive.kind, Kind::Dag | Kind::Not)
}

fn check_placement<'a>(pattern: &Pattern<'a>, has_previous_match: bool) -> Parsed<'a, ()> {
    let directive = &pattern.directive;
    let has_variables = || {
        !pattern.substitutions().is_empty()
            || (pattern.definitions().iter()).any(|definition| definition.format.is_none())
    };
    let message = match directive.kind {
        Kind::Label if has_variables() => {
            let prefix = show(directive.prefix);
            format!("found '{prefix}-LABEL:' with variable definition or use")
        }
        Kind::Next | Kind::Same | Kind::Empty if !has_previous_match => {
            let (prefix, suffix) = (show(directive.prefix), directive.suffix().unwrap_or(""));
            format!("found '{prefix}-{suffix}' without previous '{prefix}: line")
        }
        _ => return Ok(()),
    };
    fail(directive.prefix, message)
}
