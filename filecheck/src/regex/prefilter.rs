//! Skips the input where no match can start, by looking for text that every match contains.

use super::subject::Subject;
use super::syntax::{Atom, Repeat, Syntax};

/// Text this long at the start of a regex is selective enough to prefer to any longer text.
const GOOD_PREFIX: usize = 48;

/// What a match may have before the required text.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Lead {
    Nothing,
    PartOfLine,
    Anything,
}

pub struct Prefilter<'a> {
    subject: Subject<'a>,
    required: Option<(&'a [u8], Lead)>,
    /// The occurrence last found, and the earliest start of a match that contains it.
    found: Option<(usize, usize)>,
}

impl<'a> Prefilter<'a> {
    pub fn new(syntax: &'a Syntax, subject: Subject<'a>) -> Self {
        Prefilter {
            subject,
            required: required_text(syntax),
            found: None,
        }
    }

    /// No match starts in `from..` before the position returned. Calls must not go backwards.
    pub fn next_start(&mut self, from: usize) -> Option<usize> {
        let text = self.subject.text;
        if from > text.len() {
            return None;
        }
        let Some((required, lead)) = self.required else {
            return Some(from);
        };
        if let Some((at, start)) = self.found
            && at >= from
        {
            return Some(start.max(from));
        }
        let at = self.subject.input.find(required, from..text.len())?;
        let start = match lead {
            Lead::Nothing => at,
            Lead::PartOfLine => from + memchr::memrchr(b'\n', &text[from..at]).map_or(0, |n| n + 1),
            Lead::Anything => from,
        };
        self.found = Some((at, start));
        Some(start)
    }
}

/// The longest text that is in no alternative and no repeated group.
fn required_text(syntax: &Syntax) -> Option<(&[u8], Lead)> {
    let mut best: Option<(&[u8], Lead)> = None;
    // For each open group: the best text before it, and whether it has alternatives.
    let mut groups = Vec::new();
    let mut lead = Lead::Nothing;
    for token in &syntax.tokens {
        let crosses_lines = match &token.atom {
            Atom::Open(_) | Atom::Close(_) if syntax.is_flat => continue,
            Atom::Open(_) => {
                groups.push((best, false));
                continue;
            }
            Atom::Close(_) => {
                let (before, has_alternatives) = groups.pop()?;
                if has_alternatives || token.repeat != Repeat::Once {
                    best = before;
                }
                continue;
            }
            Atom::Or => {
                groups.last_mut()?.1 = true;
                false
            }
            Atom::Text(range) => {
                let text = &syntax.bytes[range.clone()];
                if best.is_none_or(|(known, known_lead)| {
                    let settled = known_lead == Lead::Nothing && known.len() >= GOOD_PREFIX;
                    !settled && text.len() > known.len()
                }) {
                    best = Some((text, lead));
                }
                text.contains(&b'\n')
            }
            Atom::Set(set) => set.contains(b'\n'),
            Atom::Anchor(_) | Atom::Backreference(_) => false,
        };
        if crosses_lines {
            lead = Lead::Anything;
        } else if lead == Lead::Nothing {
            lead = Lead::PartOfLine;
        }
    }
    best
}
