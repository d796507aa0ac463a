//! Cutting a long check and the line that was found, so that what is left shows where they differ.

use std::borrow::Cow;

use super::difference::LONGEST_MATCH;
use super::mismatch::LINE_LIMIT;
use super::pattern::{self, PatternWord, Values};
use crate::text::head;

/// Only this much of each line is looked at.
const LONGEST_LINE: usize = 64 << 10;
/// The matching words that stay, before the first that differs.
const WORDS_KEPT: usize = 10;
const WORDS_AHEAD: usize = 4;
/// A pattern may match from within a line. So many starts are tried.
const STARTS_TRIED: usize = 8;

/// Replaces the start that both share with `…`, if either is too long to show.
pub(super) fn without_shared_start<'a>(
    expected: &'a str,
    found: &'a str,
    is_literal: bool,
    values: &Values,
) -> (Cow<'a, str>, Cow<'a, str>) {
    if expected.len().max(found.len()) <= LINE_LIMIT {
        return (expected.into(), found.into());
    }
    let wanted = pattern::pattern_words(head(expected, LONGEST_LINE), is_literal, values);
    let words = pattern::words(head(found, LONGEST_LINE));
    let matches = |word: &PatternWord, text: &str| match word.is_literal {
        true => expected[word.place.clone()] == *text,
        false => pattern::compile(&format!("^(?:{})$", word.source))
            .is_none_or(|regex| regex.is_match(text.as_bytes())),
    };
    // From a start, how many words of the pattern match, and the word at which each of them begins.
    let walk = |mut at: usize| {
        let mut beginnings = Vec::new();
        for (index, word) in wanted.iter().enumerate() {
            let longest = if word.is_literal { 1 } else { LONGEST_MATCH };
            let text = |end: usize| &found[words[at].start..words[end].end];
            let ends = (at..words.len().min(at + longest)).filter(|&end| matches(word, text(end)));
            // A regex takes as few words as let the next few literal ones match.
            let goes_on = |end: &usize| {
                let literals = wanted[index + 1..].iter().take_while(|it| it.is_literal);
                let mut next = literals.zip(&words[end + 1..]).take(WORDS_AHEAD);
                next.all(|(word, place)| matches(word, &found[place.clone()]))
            };
            let Some(end) = ends.clone().find(goes_on).or_else(|| ends.clone().next()) else {
                break;
            };
            beginnings.push(std::mem::replace(&mut at, end + 1));
        }
        beginnings
    };
    let walks = (0..words.len()).map(walk).filter(|it| !it.is_empty());
    let longest = walks
        .take(STARTS_TRIED)
        .max_by_key(Vec::len)
        .unwrap_or_default();
    let first_kept = longest.len().saturating_sub(WORDS_KEPT);
    let Some(&beginning) = longest.get(first_kept).filter(|it| **it > 0) else {
        return (expected.into(), found.into());
    };
    let cut = |line: &'a str, at: usize| match at {
        0 => Cow::Borrowed(line),
        _ => format!("… {}", &line[at..]).into(),
    };
    (
        cut(expected, wanted[first_kept].place.start),
        cut(found, words[beginning].start),
    )
}
