//! The text that a regex searches, and the places in it that a match can name.

use std::ops::Range;

use crate::input::Input;
use crate::text::is_identifier_byte;

/// The whole match, then each group. Without back-references, only the groups outside any
/// repetition or alternative are filled in: FileCheck's variables are always among those.
pub type Captures = Vec<Option<Range<usize>>>;

/// A window on the input. Its edges count as line boundaries.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub input: &'a Input<'a>,
    /// The searched text, from the start of the input to the end of the window.
    pub text: &'a [u8],
    pub start: usize,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Anchor {
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
}

impl Subject<'_> {
    pub fn is_at(&self, anchor: Anchor, at: usize) -> bool {
        let before = (at > self.start).then(|| self.text[at - 1]);
        let after = self.text.get(at).copied();
        let in_word = |byte: Option<u8>| byte.is_some_and(is_identifier_byte);
        match anchor {
            Anchor::LineStart => matches!(before, None | Some(b'\n')),
            Anchor::LineEnd => matches!(after, None | Some(b'\n')),
            Anchor::WordStart => !in_word(before) && in_word(after),
            Anchor::WordEnd => in_word(before) && !in_word(after),
        }
    }
}
