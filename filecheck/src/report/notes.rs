//! What is said about a search besides its outcome.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::matcher::Matcher;
use crate::pattern::{Body, Pattern, Substitute};
use crate::text::{edit_distance, is_blank, show};

/// A near miss is looked for this far into the searched text.
const NEAR_MISS_REACH: usize = 4096;
/// In edits, where each line that is skipped counts as a hundredth of one.
const NEAR_MISS_LIMIT: usize = 50;

/// The value of each substitution that has one.
pub fn substitutions<'a>(
    pattern: &Pattern<'a>,
    matcher: &Matcher<'a>,
) -> impl Iterator<Item = String> {
    pattern.substitutions().iter().filter_map(|substitution| {
        let value = match &substitution.value {
            Substitute::String(slot) => quote(matcher.values.string(*slot)?),
            Substitute::Number(expression, format) => {
                quote(matcher.write_number(expression, *format).ok()?.as_bytes())
            }
        };
        let text = escape(substitution.text);
        Some(format!("with \"{text}\" equal to {value}"))
    })
}

/// The variables that the last match defined, in input order.
pub fn captures(pattern: &Pattern, matcher: &Matcher) -> Vec<(Range<usize>, String)> {
    let last_of_each: BTreeMap<_, _> = (pattern.definitions().iter())
        .map(|definition| ((definition.format.is_some(), definition.name), definition))
        .collect();
    let mut notes: Vec<_> = (last_of_each.values())
        .filter_map(|definition| {
            let note = format!("captured var \"{}\"", show(definition.name));
            Some((matcher.capture(definition)?, note))
        })
        .collect();
    notes.sort_by_key(|(range, _)| range.start);
    notes
}

/// Where `text` looks most like the pattern, unless that is nowhere or at its very start.
pub fn near_miss(pattern: &Pattern, text: &[u8]) -> Option<usize> {
    let wanted = match &pattern.body {
        Body::Fixed(text) => text,
        Body::Regex(template) => &template.regex[..],
        Body::EndOfInput => return None,
    };
    let (mut best, mut best_cost) = (0, NEAR_MISS_LIMIT as f64);
    let mut lines = 0u32;
    for (at, &byte) in text.iter().enumerate().take(NEAR_MISS_REACH) {
        lines += u32::from(byte == b'\n');
        if is_blank(byte) {
            continue;
        }
        let here = &text[at..text.len().min(at + wanted.len())];
        let here = &here[..memchr::memchr(b'\n', here).unwrap_or(here.len())];
        if let Some(edits) = edit_distance(here, wanted, best_cost as usize + 1) {
            let cost = edits as f64 + f64::from(lines) / 100.0;
            if cost < best_cost {
                (best, best_cost) = (at, cost);
            }
        }
    }
    (best > 0).then_some(best)
}

fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~')
}

fn quote(value: &[u8]) -> String {
    if (value.iter()).all(|&byte| is_printable(byte) && byte != b'"') {
        format!("\"{}\"", show(value))
    } else {
        format!("\"{}\" (escaped value)", escape(value))
    }
}

fn escape(text: &[u8]) -> String {
    let mut escaped = String::new();
    for &byte in text {
        match byte {
            b'\\' | b'"' | b'\t' | b'\n' => escaped.extend(byte.escape_ascii().map(char::from)),
            _ if is_printable(byte) => escaped.push(char::from(byte)),
            _ => escaped += &format!("\\{byte:03o}"),
        }
    }
    escaped
}
