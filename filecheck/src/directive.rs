//! Finds the directives in a check file.

use memchr::memmem::Finder;

use crate::diagnostic::{Parsed, fail};
use crate::options::Options;
use crate::text::{eat, is_prefix_byte, show, take_number, take_while, trim_start};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    Plain,
    Next,
    Same,
    Empty,
    Label,
    Dag,
    Not,
    /// Stands after trailing `CHECK-DAG` and `CHECK-NOT` lines, and matches the end of the input.
    End,
}

const SUFFIXES: [(&str, Kind); 6] = [
    ("NEXT", Kind::Next),
    ("SAME", Kind::Same),
    ("EMPTY", Kind::Empty),
    ("LABEL", Kind::Label),
    ("DAG", Kind::Dag),
    ("NOT", Kind::Not),
];

#[derive(Clone, Copy)]
pub struct Directive<'a> {
    pub prefix: &'a [u8],
    pub kind: Kind,
    pub count: u32,
    pub is_literal: bool,
    /// The pattern, as written.
    pub text: &'a [u8],
    /// `None` on the command line.
    pub line: Option<usize>,
}

impl<'a> Directive<'a> {
    pub fn new(prefix: &'a [u8], kind: Kind, text: &'a [u8]) -> Self {
        Directive {
            prefix,
            kind,
            count: 1,
            is_literal: false,
            text,
            line: None,
        }
    }

    /// Such as `NEXT`. A plain directive has none.
    pub fn suffix(&self) -> Option<&'static str> {
        let named = SUFFIXES.iter().find(|(_, kind)| *kind == self.kind);
        (named.map(|&(name, _)| name)).or((self.count > 1).then_some("COUNT"))
    }
}

struct Prefix<'a> {
    finder: Finder<'a>,
    is_comment: bool,
    is_used: bool,
    /// Its first occurrence that the scan had not passed when it was last looked for.
    next: Option<usize>,
}

pub struct Scanner<'a> {
    text: &'a [u8],
    /// What has not been scanned yet.
    pub rest: &'a [u8],
    /// Longest first, since the longest wins where several start together.
    prefixes: Vec<Prefix<'a>>,
    keeps_leading_blanks: bool,
    line: usize,
    lines_counted_to: usize,
    /// The file ends at a directive's colon, where builds of LLVM with assertions crash.
    pub ends_at_colon: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], options: &'a Options) -> Self {
        let checks = (options.check_prefixes().into_iter()).map(|name| (name, false));
        let comments = (options.comment_prefixes().into_iter()).map(|name| (name, true));
        let mut prefixes: Vec<_> = (checks.chain(comments))
            .map(|(name, is_comment)| {
                let finder = Finder::new(name);
                Prefix {
                    next: finder.find(text),
                    finder,
                    is_comment,
                    is_used: false,
                }
            })
            .collect();
        prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.finder.needle().len()));
        Scanner {
            text,
            rest: text,
            prefixes,
            keeps_leading_blanks: options.patterns_keep_outer_blanks(),
            line: 1,
            lines_counted_to: 0,
            ends_at_colon: false,
        }
    }

    pub fn unused_prefixes(&self) -> Vec<&[u8]> {
        let unused = (self.prefixes.iter()).filter(|prefix| !prefix.is_comment && !prefix.is_used);
        let mut names: Vec<_> = unused.map(|prefix| prefix.finder.needle()).collect();
        names.sort();
        names
    }

    pub fn next_directive(&mut self) -> Parsed<'a, Option<Directive<'a>>> {
        while let Some((at, index)) = self.next_prefix() {
            let Prefix { is_comment, .. } = self.prefixes[index];
            let length = self.prefixes[index].finder.needle().len();
            let (prefix, after_prefix) = self.text[at..].split_at(length);
            let starts_word = at == 0 || !is_prefix_byte(self.text[at - 1]);
            let mut directive = Directive::new(prefix, Kind::Plain, after_prefix);
            let is_directive = match is_comment {
                _ if !starts_word => false,
                true => eat(&mut directive.text, ":"),
                false => read_suffix(&mut directive, &self.text[at..])?,
            };
            self.rest = after_prefix;
            if !is_directive {
                take_while(&mut self.rest, is_prefix_byte);
                continue;
            }
            // With nothing at all after the colon, LLVM takes the suffix for the pattern.
            match directive.text {
                [] => self.ends_at_colon = true,
                after_colon => self.rest = after_colon,
            }
            directive.text = self.take_pattern();
            if !is_comment {
                self.prefixes[index].is_used = true;
                directive.line = Some(self.line_at(at));
                // LLVM counts no line break inside `{LITERAL}`.
                self.lines_counted_to = self.text.len() - self.rest.len();
                return Ok(Some(directive));
            }
        }
        Ok(None)
    }

    /// The position and the index of the nearest prefix.
    fn next_prefix(&mut self) -> Option<(usize, usize)> {
        let from = self.text.len() - self.rest.len();
        let occurrences = (self.prefixes.iter_mut().enumerate()).filter_map(|(index, prefix)| {
            if prefix.next? < from {
                prefix.next = prefix.finder.find(self.rest).map(|at| from + at);
            }
            Some((prefix.next?, index))
        });
        occurrences.min()
    }

    fn take_pattern(&mut self) -> &'a [u8] {
        if !self.keeps_leading_blanks {
            self.rest = trim_start(self.rest);
        }
        let length = memchr::memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len());
        let (pattern, rest) = self.rest.split_at(length);
        self.rest = rest;
        pattern
    }

    fn line_at(&mut self, at: usize) -> usize {
        self.line += memchr::memchr_iter(b'\n', &self.text[self.lines_counted_to..at]).count();
        self.lines_counted_to = at;
        self.line
    }
}

/// Reads `directive.text` up to and including the colon. False if this is no directive after all.
fn read_suffix<'a>(directive: &mut Directive<'a>, from_prefix: &'a [u8]) -> Parsed<'a, bool> {
    let after_prefix = directive.text;
    let is_misspelled = eat(&mut directive.text, "_");
    let read = if is_misspelled || eat(&mut directive.text, "-") {
        read_kind(directive).map(|known| known && read_modifiers(directive))
    } else {
        Ok(read_modifiers(directive))
    };
    let rest = directive.text;
    match read {
        Ok(false) => Ok(false),
        _ if is_misspelled => {
            let written = show(&from_prefix[..from_prefix.len() - rest.len()]);
            fail(from_prefix, format!("misspelled directive '{written}'"))
        }
        Ok(true) => Ok(true),
        Err(problem) => {
            let at = if rest.is_empty() { after_prefix } else { rest };
            fail(
                at,
                format!("{problem} on prefix '{}'", show(directive.prefix)),
            )
        }
    }
}

fn read_kind(directive: &mut Directive) -> Result<bool, &'static str> {
    let rest = &mut directive.text;
    if eat(rest, "COUNT-") {
        let mut digits = *rest;
        let negative = eat(&mut digits, "-");
        let count = take_number(&mut digits, 10).inspect(|_| *rest = digits);
        return match (count, rest.first()) {
            (Some(count @ 1..=0x7fff_ffff), Some(b':' | b'{')) if !negative => {
                directive.count = count as u32;
                Ok(true)
            }
            _ => Err("invalid count in -COUNT specification"),
        };
    }
    let take_kind = |text: &mut &[u8]| {
        (SUFFIXES.iter()).find_map(|&(name, kind)| eat(text, name).then_some(kind))
    };
    let mut after = *rest;
    let Some(kind) = take_kind(&mut after) else {
        return Ok(false);
    };
    let mut combined = after;
    if eat(&mut combined, "-")
        && let Some(second) = take_kind(&mut combined)
        && combined.starts_with(b":")
        && (kind == Kind::Not) != (second == Kind::Not)
        && ![kind, second].contains(&Kind::Label)
    {
        return Err("unsupported -NOT combo");
    }
    (directive.kind, directive.text) = (kind, after);
    Ok(true)
}

/// Reads `:`, or `{LITERAL}:`.
fn read_modifiers(directive: &mut Directive) -> bool {
    let rest = &mut directive.text;
    if !eat(rest, "{") {
        return eat(rest, ":");
    }
    directive.is_literal = true;
    let is_space = |byte| matches!(byte, b' ' | b'\t'..=b'\r');
    loop {
        take_while(rest, is_space);
        if !eat(rest, "LITERAL") {
            return false;
        }
        take_while(rest, is_space);
        if !eat(rest, ",") {
            return eat(rest, "}:");
        }
    }
}
