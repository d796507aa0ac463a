//! Splitting a FileCheck pattern, and a line of output, into the words that are compared.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use regex::bytes::{Regex, RegexBuilder};

/// A regex that needs more memory than this is taken to match any word.
const REGEX_SIZE_LIMIT: usize = 64 << 10;
const MOST_KEPT_REGEXES: usize = 256;
const ANY_WORD: &str = r"\S+";

/// What FileCheck said that a variable or an expression was equal to.
pub(super) type Values = Vec<(String, String)>;

/// A word or a sign of a pattern. A `[[…]]` or `{{…}}` is one word with the letters that touch it.
pub(super) struct PatternWord {
    pub place: Range<usize>,
    /// A regex for the word.
    pub source: String,
    pub is_literal: bool,
    /// The positions in the [`Values`] of the variables that it uses.
    pub variables: Vec<usize>,
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Each run of letters and digits, and each other character but spaces.
pub(super) fn words(line: &str) -> Vec<Range<usize>> {
    let words = pattern_words(line, true, &Values::new());
    words.into_iter().map(|word| word.place).collect()
}

pub(super) fn pattern_words(pattern: &str, is_literal: bool, values: &Values) -> Vec<PatternWord> {
    let mut words: Vec<PatternWord> = Vec::new();
    let (mut at, mut is_in_word) = (0, false);
    while let Some(c) = pattern[at..].chars().next() {
        let block = block(&pattern[at..]).filter(|_| !is_literal);
        let end = at + block.map_or(c.len_utf8(), str::len);
        let was_in_word = std::mem::replace(&mut is_in_word, block.is_some() || is_letter(c));
        let continues_word = was_in_word && is_in_word;
        if !continues_word && !c.is_whitespace() {
            words.push(PatternWord {
                place: at..end,
                source: String::new(),
                is_literal: true,
                variables: Vec::new(),
            });
        }
        if let Some(word) = words.last_mut().filter(|_| !c.is_whitespace()) {
            word.place.end = end;
            word.is_literal &= block.is_none();
            word.source += &match block {
                Some(block) => format!("(?:{})", block_source(block, values, &mut word.variables)),
                None => regex::escape(&pattern[at..end]),
            };
        }
        at = end;
    }
    words
}

/// The `{{…}}` or `[[…]]` with which `text` starts.
fn block(text: &str) -> Option<&str> {
    if text.starts_with("{{") {
        return Some(&text[..text.find("}}")? + 2]);
    }
    // In `[[[A]]:[[B]]]`, the first bracket is plain text.
    let inside = text.strip_prefix("[[").filter(|it| !it.starts_with('['))?;
    let mut depth = 0usize;
    let mut bytes = inside.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' => depth += 1,
            b']' if depth > 0 => depth -= 1,
            b']' if inside[at..].starts_with("]]") => return Some(&text[..at + 4]),
            _ => {}
        }
    }
    None
}

fn block_source(block: &str, values: &Values, used: &mut Vec<usize>) -> String {
    let inside = &block[2..block.len() - 2];
    if block.starts_with('{') {
        return inside.to_owned();
    }
    let (name, unknown) = match (inside.strip_prefix('#'), inside.split_once(':')) {
        (Some(number), _) => {
            let expression = number.rsplit([',', ':']).next().unwrap_or_default();
            (expression.trim(), "-?(0x)?[0-9a-fA-F]+")
        }
        (None, Some((_, regex))) => return regex.to_owned(),
        (None, None) => (inside, ANY_WORD),
    };
    match values.iter().position(|(known, _)| known == name) {
        Some(position) => {
            used.push(position);
            regex::escape(&values[position].1)
        }
        None => unknown.to_owned(),
    }
}

/// `None` where this library reads the regex otherwise than FileCheck's does.
pub(super) fn compile(source: &str) -> Option<Rc<Regex>> {
    thread_local! {
        /// Thousands of failures share a few regexes, and compiling costs more than comparing.
        static KEPT: RefCell<HashMap<String, Option<Rc<Regex>>>> = RefCell::default();
    }
    let build = || {
        let mut builder = RegexBuilder::new(source);
        let builder = builder.unicode(false).size_limit(REGEX_SIZE_LIMIT);
        builder.build().ok().map(Rc::new)
    };
    KEPT.with_borrow_mut(|kept| {
        if kept.len() == MOST_KEPT_REGEXES {
            kept.clear();
        }
        kept.entry(source.to_owned()).or_insert_with(build).clone()
    })
}
