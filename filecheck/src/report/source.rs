//! Messages that quote a line and point into it.

use std::cell::OnceCell;

use super::paint::{Painter, Style};

const TAB_STOP: usize = 8;

#[derive(Clone, Copy)]
pub enum Severity {
    Error,
    Remark,
    Note,
}

/// Both count from 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

pub struct Source<'a> {
    name: &'a [u8],
    pub text: &'a [u8],
    newlines: OnceCell<Vec<usize>>,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a [u8], text: &'a [u8]) -> Self {
        Source {
            name,
            text,
            newlines: OnceCell::new(),
        }
    }

    /// Where `part` starts, if it is a slice of this source.
    pub fn offset_of(&self, part: &[u8]) -> Option<usize> {
        let offset = (part.as_ptr().addr()).checked_sub(self.text.as_ptr().addr())?;
        (offset <= self.text.len()).then_some(offset)
    }

    /// A lone CR restarts the column but does not count as a line.
    pub fn position(&self, offset: usize) -> Position {
        let newlines =
            (self.newlines).get_or_init(|| memchr::memchr_iter(b'\n', self.text).collect());
        let line_start = memchr::memrchr2(b'\n', b'\r', &self.text[..offset]).map_or(0, |n| n + 1);
        Position {
            line: newlines.partition_point(|&at| at < offset) + 1,
            column: offset - line_start + 1,
        }
    }

    /// Points at `offset`, and underlines `length` bytes from there, as far as the line goes.
    pub fn print(
        &self,
        out: &mut Painter,
        severity: Severity,
        (offset, length): (usize, usize),
        message: &str,
    ) {
        let Position { line, column } = self.position(offset);
        let place = format!(":{line}:{column}: ");
        out.styled(Style::Bold, [self.name, place.as_bytes()].concat());
        match severity {
            Severity::Error => out.styled(Style::Red, "error: "),
            Severity::Remark => out.styled(Style::Blue, "remark: "),
            Severity::Note => out.styled(Style::Grey, "note: "),
        }
        out.styled(Style::Bold, format!("{message}\n"));

        let caret = column - 1;
        let rest = &self.text[offset - caret..];
        let quoted = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
        let shown = quoted
            .iter()
            .map(|&byte| if byte == b'\t' { b' ' } else { byte });
        out.write(widen_tabs(quoted, shown));
        // Under anything but ASCII, a caret would not line up.
        if quoted.is_ascii() {
            let mut marks = vec![b' '; caret];
            marks.push(b'^');
            marks.resize((caret + length).min(quoted.len()).max(caret + 1), b'~');
            out.styled(Style::Green, widen_tabs(quoted, marks.into_iter()));
        }
    }
}

/// A line of `cells`, where each that lies under a tab of `line` is repeated up to the tab stop.
fn widen_tabs(line: &[u8], cells: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut widened = Vec::new();
    for (at, cell) in cells.enumerate() {
        widened.push(cell);
        if line.get(at) == Some(&b'\t') {
            widened.resize(widened.len().next_multiple_of(TAB_STOP), cell);
        }
    }
    widened.push(b'\n');
    widened
}
