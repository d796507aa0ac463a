//! Small operations on byte strings.
//!
//! A slice doubles as its own source location, so everything here returns a part of its argument,
//! even when that part is empty.

use std::borrow::Cow;

pub fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

pub fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

pub fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_prefix_byte(byte: u8) -> bool {
    is_identifier_byte(byte) || byte == b'-'
}

/// Removes the longest prefix whose bytes all pass `accept`, and returns it.
pub fn take_while<'a>(text: &mut &'a [u8], accept: impl Fn(u8) -> bool) -> &'a [u8] {
    let length = text.iter().take_while(|&&byte| accept(byte)).count();
    let (taken, rest) = text.split_at(length);
    *text = rest;
    taken
}

/// Removes `prefix` if `text` starts with it.
pub fn eat(text: &mut &[u8], prefix: &str) -> bool {
    let rest = text.strip_prefix(prefix.as_bytes());
    rest.map(|rest| *text = rest).is_some()
}

pub fn trim_start(mut text: &[u8]) -> &[u8] {
    take_while(&mut text, is_blank);
    text
}

pub fn trim_end(text: &[u8]) -> &[u8] {
    let blanks = text.iter().rev().take_while(|&&byte| is_blank(byte));
    &text[..text.len() - blanks.count()]
}

/// The parts before and after the first `separator`.
pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// Removes an unsigned number, unless there is none or it overflows.
pub fn take_number(text: &mut &[u8], radix: u32) -> Option<u64> {
    let mut rest = *text;
    let digits = take_while(&mut rest, |byte| char::from(byte).is_digit(radix));
    let number = u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?;
    *text = rest;
    Some(number)
}

/// Removes `0x`, `0b`, `0o` or an octal `0`, and returns the radix that it stands for.
pub fn take_radix(text: &mut &[u8]) -> u32 {
    let (radix, length) = match text {
        [b'0', b'x' | b'X', ..] => (16, 2),
        [b'0', b'b' | b'B', ..] => (2, 2),
        [b'0', b'o', ..] => (8, 2),
        [b'0', b'0'..=b'9', ..] => (8, 1),
        _ => (10, 0),
    };
    *text = &text[length..];
    radix
}

/// For messages.
pub fn show(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(text)
}

/// Turns CRLF into LF and, unless `keep_blanks`, each run of spaces and tabs into one space.
pub fn canonicalize(text: &[u8], keep_blanks: bool) -> Vec<u8> {
    // The spare byte keeps the end of this buffer from being the start of another.
    let mut out = Vec::with_capacity(text.len() + 1);
    let mut copied = 0;
    for at in memchr::memchr_iter(b'\r', text) {
        if text.get(at + 1) == Some(&b'\n') {
            out.extend_from_slice(&text[copied..at]);
            copied = at + 1;
        }
    }
    out.extend_from_slice(&text[copied..]);
    if !keep_blanks {
        squeeze_blanks(&mut out);
    }
    out
}

/// Written without branches on the data: blanks are too irregular to predict.
fn squeeze_blanks(text: &mut Vec<u8>) {
    let bytes = text.as_mut_slice();
    let mut length = 0;
    let mut after_blank = false;
    for at in 0..bytes.len() {
        let byte = if bytes[at] == b'\t' { b' ' } else { bytes[at] };
        let blank = byte == b' ';
        bytes[length] = byte;
        length += usize::from(!(blank & after_blank));
        after_blank = blank;
    }
    text.truncate(length);
}

/// The Levenshtein distance, if it is under `limit`.
pub fn edit_distance(left: &[u8], right: &[u8], limit: usize) -> Option<usize> {
    if left.len().abs_diff(right.len()) >= limit {
        return None;
    }
    let mut row: Vec<usize> = (0..=right.len()).collect();
    for (done, &byte) in left.iter().enumerate() {
        // Only a band around the diagonal can stay under the limit.
        let first = done.saturating_sub(limit);
        let last = right.len().min(done + limit);
        let mut diagonal = row[first];
        row[first] = if first == 0 { done + 1 } else { limit };
        let mut least = row[first];
        for column in first..last {
            let replace = diagonal + usize::from(byte != right[column]);
            diagonal = row[column + 1];
            row[column + 1] = replace.min(diagonal + 1).min(row[column] + 1);
            least = least.min(row[column + 1]);
        }
        if least >= limit {
            return None;
        }
    }
    Some(row[right.len()]).filter(|&distance| distance < limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_text_has_single_spaces_and_unix_line_ends() {
        let text = b" \ta\t\tb \r\r\nc\r";
        assert_eq!(canonicalize(text, false), b" a b \r\nc\r");
        assert_eq!(canonicalize(text, true), b" \ta\t\tb \r\nc\r");
    }

    #[test]
    fn edit_distance_is_exact_under_its_limit() {
        assert_eq!(edit_distance(b"kitten", b"sitting", 4), Some(3));
        assert_eq!(edit_distance(b"kitten", b"sitting", 3), None);
        assert_eq!(edit_distance(b"xabcdefgh", b"abcdefghy", 3), Some(2));
        assert_eq!(edit_distance(b"", b"ab", 50), Some(2));
    }
}
