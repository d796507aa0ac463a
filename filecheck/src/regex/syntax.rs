//! Reads a regex into a list of tokens.

use std::ops::Range;

use super::class::{Bracket, ByteSet};
use super::error::SyntaxError;
use super::subject::Anchor;
use crate::text::{eat, take_number, take_while};

const MAX_NESTING: usize = 256;
const MAX_BOUND: u64 = 255;

pub(super) enum Atom {
    /// A range of [`Syntax::bytes`]. Never repeated: a repeated byte is a `Set`.
    Text(Range<usize>),
    Set(ByteSet),
    Anchor(Anchor),
    Open(usize),
    /// Its token's repetition applies to the whole group.
    Close(usize),
    Or,
    Backreference(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Once,
    Star,
    /// `max` is `usize::MAX` where there is none.
    Between {
        min: usize,
        max: usize,
    },
}

impl Repeat {
    pub fn bounds(self) -> (usize, usize) {
        match self {
            Repeat::Once => (1, 1),
            Repeat::Star => (0, usize::MAX),
            Repeat::Between { min, max } => (min, max),
        }
    }
}

pub(super) struct Token {
    pub atom: Atom,
    pub repeat: Repeat,
}

#[derive(Default)]
pub struct Syntax {
    pub(super) tokens: Vec<Token>,
    pub(super) bytes: Vec<u8>,
    pub groups: usize,
    /// No alternatives, back-references or word anchors, and only single bytes repeat.
    pub(super) is_flat: bool,
    pub(super) has_backreference: bool,
    /// Builds or versions of LLVM disagree on what this means.
    pub is_unportable: bool,
    /// For each open group: its number, and whether the branch around it had anything before it.
    open_groups: Vec<(usize, bool)>,
    branch_has_content: bool,
}

pub(super) fn is_special(byte: u8) -> bool {
    const SPECIAL: [bool; 256] = {
        let mut table = [false; 256];
        let mut rest: &[u8] = br"^$.[]()|*+?{}\";
        while let [byte, after @ ..] = rest {
            table[*byte as usize] = true;
            rest = after;
        }
        table
    };
    SPECIAL[usize::from(byte)]
}

fn starts_repetition(text: &[u8]) -> bool {
    matches!(text, [b'*' | b'+' | b'?', ..] | [b'{', b'0'..=b'9', ..])
}

impl Syntax {
    /// With `ignore_case`, the tokens are for matching against lower-case text.
    pub fn parse(&mut self, regex: &[u8], ignore_case: bool) -> Result<(), SyntaxError> {
        self.tokens.clear();
        self.bytes.clear();
        self.open_groups.clear();
        self.groups = 0;
        self.is_flat = true;
        self.has_backreference = false;
        self.is_unportable = false;
        self.branch_has_content = false;

        let mut rest = regex;
        while !rest.is_empty() {
            self.read_next(&mut rest, ignore_case)?;
        }
        if ignore_case {
            self.bytes.make_ascii_lowercase();
        }
        if self.group_just_opened() {
            Err(SyntaxError::Parentheses)
        } else if !self.branch_has_content {
            Err(SyntaxError::Empty)
        } else if !self.open_groups.is_empty() {
            Err(SyntaxError::Parentheses)
        } else {
            Ok(())
        }
    }

    fn read_next(&mut self, rest: &mut &[u8], ignore_case: bool) -> Result<(), SyntaxError> {
        if starts_repetition(rest) {
            return Err(SyntaxError::Repetition);
        }
        let from_here = *rest;
        *rest = &rest[1..];
        let atom = match from_here[0] {
            b'(' => return self.open_group(),
            b'|' => return self.start_branch(),
            b')' => self.close_group()?,
            b'^' if starts_repetition(rest) => return Err(SyntaxError::Repetition),
            b'^' => Atom::Anchor(Anchor::LineStart),
            b'$' => Atom::Anchor(Anchor::LineEnd),
            b'.' => Atom::Set(ByteSet::NOT_NEWLINE),
            b'[' if eat(rest, "[:<:]]") => Atom::Anchor(Anchor::WordStart),
            b'[' if eat(rest, "[:>:]]") => Atom::Anchor(Anchor::WordEnd),
            b'[' => {
                let bracket = Bracket::parse(rest, ignore_case)?;
                self.is_unportable |= bracket.needs_signed_char;
                Atom::Set(bracket.set)
            }
            b'\\' => match *rest.split_off_first().ok_or(SyntaxError::Escape)? {
                digit @ b'1'..=b'9' => self.backreference(usize::from(digit - b'0'))?,
                byte => {
                    self.is_unportable |= byte == b'g';
                    return self.push_text(&[byte], rest, ignore_case);
                }
            },
            _ => {
                let length = 1 + take_while(rest, |byte| !is_special(byte)).len();
                return self.push_text(&from_here[..length], rest, ignore_case);
            }
        };
        self.push_repeated(atom, rest)
    }

    fn push_text(
        &mut self,
        mut text: &[u8],
        rest: &mut &[u8],
        ignore_case: bool,
    ) -> Result<(), SyntaxError> {
        let repeated = starts_repetition(rest).then(|| text.split_off_last());
        if !text.is_empty() {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(text);
            let end = self.bytes.len();
            match self.tokens.last_mut().map(|token| &mut token.atom) {
                Some(Atom::Text(earlier)) => earlier.end = end,
                _ => self.push(Atom::Text(start..end), Repeat::Once),
            }
            self.branch_has_content = true;
        }
        match repeated.flatten() {
            Some(byte) if ignore_case => {
                self.push_repeated(Atom::Set(ByteSet::of(byte.to_ascii_lowercase())), rest)
            }
            Some(&byte) => self.push_repeated(Atom::Set(ByteSet::of(byte)), rest),
            None => Ok(()),
        }
    }

    fn push_repeated(&mut self, atom: Atom, rest: &mut &[u8]) -> Result<(), SyntaxError> {
        let repeat = read_repetition(rest)?;
        self.is_flat &= match atom {
            Atom::Set(_) => true,
            Atom::Anchor(Anchor::WordStart | Anchor::WordEnd) | Atom::Backreference(_) => false,
            _ => repeat == Repeat::Once,
        };
        self.branch_has_content |= repeat.bounds().1 > 0;
        self.push(atom, repeat);
        Ok(())
    }

    fn push(&mut self, atom: Atom, repeat: Repeat) {
        self.tokens.push(Token { atom, repeat });
    }

    fn group_just_opened(&self) -> bool {
        (self.tokens.last()).is_some_and(|token| matches!(token.atom, Atom::Open(_)))
    }

    fn open_group(&mut self) -> Result<(), SyntaxError> {
        if self.open_groups.len() == MAX_NESTING {
            return Err(SyntaxError::TooDeep);
        }
        self.groups += 1;
        let had_content = std::mem::take(&mut self.branch_has_content);
        self.open_groups.push((self.groups, had_content));
        self.push(Atom::Open(self.groups), Repeat::Once);
        Ok(())
    }

    fn close_group(&mut self) -> Result<Atom, SyntaxError> {
        let (group, had_content) = self.open_groups.pop().ok_or(SyntaxError::Parentheses)?;
        if !self.branch_has_content && !self.group_just_opened() {
            return Err(SyntaxError::Empty);
        }
        self.branch_has_content = had_content;
        Ok(Atom::Close(group))
    }

    fn start_branch(&mut self) -> Result<(), SyntaxError> {
        if !std::mem::take(&mut self.branch_has_content) {
            return Err(SyntaxError::Empty);
        }
        self.is_flat = false;
        self.push(Atom::Or, Repeat::Once);
        Ok(())
    }

    fn backreference(&mut self, group: usize) -> Result<Atom, SyntaxError> {
        if group > self.groups || self.open_groups.iter().any(|&(open, _)| open == group) {
            return Err(SyntaxError::Backreference);
        }
        self.has_backreference = true;
        Ok(Atom::Backreference(group))
    }
}

fn read_repetition(rest: &mut &[u8]) -> Result<Repeat, SyntaxError> {
    if !starts_repetition(rest) {
        return Ok(Repeat::Once);
    }
    let (min, max) = match rest.split_off_first() {
        Some(b'*') => return Ok(Repeat::Star),
        Some(b'+') => (1, usize::MAX),
        Some(b'?') => (0, 1),
        _ => read_bounds(rest)?,
    };
    Ok(Repeat::Between { min, max })
}

/// Reads from just after the `{` to just after the `}`.
fn read_bounds(rest: &mut &[u8]) -> Result<(usize, usize), SyntaxError> {
    let bound = |rest: &mut &[u8]| match take_number(rest, 10) {
        Some(count @ ..=MAX_BOUND) => Ok(count as usize),
        _ => Err(SyntaxError::Bounds),
    };
    let min = bound(rest)?;
    let max = if !eat(rest, ",") {
        min
    } else if rest.first().is_some_and(u8::is_ascii_digit) {
        bound(rest)?
    } else {
        usize::MAX
    };
    if min <= max && eat(rest, "}") {
        Ok((min, max))
    } else if min > max || rest.contains(&b'}') {
        Err(SyntaxError::Bounds)
    } else {
        Err(SyntaxError::Braces)
    }
}
