//! Making what a test printed fit to show.

use std::borrow::Cow;

/// Drops colour codes, and turns other control characters into their pictures (`␀`).
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' if chars.next_if_eq(&'[').is_some() => {
                while chars.next_if(|c| matches!(c, '0'..='?')).is_some() {}
                chars.next_if(|c| matches!(c, '@'..='~'));
            }
            '\r' if chars.peek() == Some(&'\n') => {}
            c if c < ' ' && is_hidden(c) => shown.extend(char::from_u32(0x2400 + u32::from(c))),
            c if is_hidden(c) => shown.push(char::REPLACEMENT_CHARACTER),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// Printable, on one line, and at most about `limit` bytes.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let kept = head(text, limit);
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    printable(kept).replace('\n', "␊") + ellipsis
}

/// The start of `text`, in at most `limit` bytes.
pub(crate) fn head(text: &str, limit: usize) -> &str {
    let mut ends = (0..=limit.min(text.len())).rev();
    ends.find_map(|end| text.get(..end)).unwrap_or_default()
}

/// The end of `text`, in at most `limit` bytes.
fn tail(text: &str, limit: usize) -> &str {
    let mut starts = text.len().saturating_sub(limit)..=text.len();
    starts.find_map(|at| text.get(at..)).unwrap_or_default()
}

/// Cuts a log to about `limit` bytes: first what precedes byte `focus`, then the middle.
pub(crate) fn shorten(log: &str, focus: usize, limit: usize) -> Cow<'_, str> {
    if log.len() <= limit {
        return log.into();
    }
    let gap = |bytes: usize| format!("[{bytes} bytes left out]\n");
    let (before, rest) = log.split_at_checked(focus).unwrap_or(("", log));
    let mut short = String::new();
    if !before.is_empty() {
        short += &gap(before.len());
    }
    if rest.len() <= limit {
        return (short + rest).into();
    }
    let (start, end) = (head(rest, limit / 4 * 3), tail(rest, limit / 4));
    let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let end = end.split_once('\n').map_or(end, |(_, lines)| lines);
    let middle = gap(rest.len() - start.len() - end.len());
    format!("{short}{start}\n{middle}{end}").into()
}

/// `1 test`, `2 tests`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
