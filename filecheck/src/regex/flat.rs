//! Matches a regex in which only single bytes repeat, by greedy backtracking.
//!
//! For these the first match that greed finds is also POSIX's. Were another one longer, it would
//! overtake ours during some run of bytes, and ours could have stayed in that run as long and then
//! followed it: a greedier match, which would have been found first.

use super::class::ByteSet;
use super::prefilter::Prefilter;
use super::subject::{Captures, Subject};
use super::syntax::{Atom, Syntax};

/// Backtracking may take this many steps, and `STEPS_PER_BYTE` more for each byte passed, before
/// the automaton takes over.
const STEPS: usize = 1 << 14;
const STEPS_PER_BYTE: usize = 32;

pub enum Outcome {
    /// The captures say whether there is a match.
    Decided,
    TooSlow {
        resume_at: usize,
    },
}

/// A run of bytes that could end earlier.
pub struct Choice {
    next_token: usize,
    shortest_end: usize,
    end: usize,
}

pub fn find(
    syntax: &Syntax,
    subject: Subject,
    prefilter: &mut Prefilter,
    from: usize,
    choices: &mut Vec<Choice>,
    captures: &mut Captures,
) -> Outcome {
    let first = (syntax.tokens.iter()).find(|token| !matches!(token.atom, Atom::Open(_)));
    let leading_run = first.and_then(|token| match &token.atom {
        Atom::Set(set) if token.repeat.bounds().1 == usize::MAX => Some(set),
        _ => None,
    });
    let mut attempt = Attempt {
        syntax,
        subject,
        choices,
        captures,
        steps: 0,
    };
    let mut start = from;
    loop {
        let step_limit = STEPS + STEPS_PER_BYTE.saturating_mul(start - from);
        if let Some(end) = attempt.match_at(start, step_limit) {
            attempt.captures[0] = Some(start..end);
            return Outcome::Decided;
        }
        if attempt.steps > step_limit {
            return Outcome::TooSlow { resume_at: start };
        }
        // Starting later in the same run would only try the same ends again.
        let covered = leading_run.map_or(0, |set| run_length(set, &subject.text[start..]));
        match prefilter.next_start(start + covered + 1) {
            Some(next) => start = next,
            None => return Outcome::Decided,
        }
    }
}

struct Attempt<'a> {
    syntax: &'a Syntax,
    subject: Subject<'a>,
    choices: &'a mut Vec<Choice>,
    captures: &'a mut Captures,
    steps: usize,
}

impl Attempt<'_> {
    fn match_at(&mut self, start: usize, step_limit: usize) -> Option<usize> {
        self.choices.clear();
        let (mut token, mut at) = (0, start);
        while token < self.syntax.tokens.len() {
            (token, at) = match self.advance(token, at) {
                Some(end) => (token + 1, end),
                None if self.steps > step_limit => return None,
                None => self.give_back_a_byte()?,
            };
        }
        Some(at)
    }

    fn advance(&mut self, index: usize, at: usize) -> Option<usize> {
        self.steps += 1;
        let token = &self.syntax.tokens[index];
        let rest = &self.subject.text[at..];
        match &token.atom {
            Atom::Text(range) => {
                let text = &self.syntax.bytes[range.clone()];
                (rest.first() == text.first() && rest.starts_with(text)).then(|| at + text.len())
            }
            Atom::Set(set) => {
                let (min, max) = token.repeat.bounds();
                let length = run_length(set, &rest[..max.min(rest.len())]);
                self.steps += length;
                if length > min {
                    self.choices.push(Choice {
                        next_token: index + 1,
                        shortest_end: at + min,
                        end: at + length,
                    });
                }
                (length >= min).then_some(at + length)
            }
            Atom::Anchor(anchor) => self.subject.is_at(*anchor, at).then_some(at),
            Atom::Open(group) => {
                self.captures[*group] = Some(at..at);
                Some(at)
            }
            Atom::Close(group) => {
                self.captures[*group].as_mut()?.end = at;
                Some(at)
            }
            Atom::Or | Atom::Backreference(_) => unreachable!("not in a flat regex"),
        }
    }

    fn give_back_a_byte(&mut self) -> Option<(usize, usize)> {
        let choice = self.choices.last_mut()?;
        choice.end -= 1;
        let resume = (choice.next_token, choice.end);
        if choice.end == choice.shortest_end {
            self.choices.pop();
        }
        Some(resume)
    }
}

fn run_length(set: &ByteSet, text: &[u8]) -> usize {
    if *set == ByteSet::NOT_NEWLINE {
        return memchr::memchr(b'\n', text).unwrap_or(text.len());
    }
    text.iter().take_while(|&&byte| set.contains(byte)).count()
}
