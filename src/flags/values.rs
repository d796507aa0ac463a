//! Parsers of flags' values. Suites match lit's messages, so those are kept.

use std::num::IntErrorKind;

pub fn positive(text: &str) -> Result<usize, String> {
    let number = integer(text).filter(|&number| number > 0);
    number.ok_or_else(|| format!("requires positive integer, but found '{text}'"))
}

pub fn non_negative(text: &str) -> Result<usize, String> {
    integer(text).ok_or_else(|| format!("requires non-negative integer, but found '{text}'"))
}

/// Python's integers have no upper limit.
fn integer(text: &str) -> Option<usize> {
    match text.trim().parse() {
        Ok(number) => Some(number),
        Err(error) => (*error.kind() == IntErrorKind::PosOverflow).then_some(usize::MAX),
    }
}

pub fn seconds(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|&number| number >= 0.0);
    number.ok_or_else(|| format!("requires non-negative float, but found '{text}'"))
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok();
    let number = number.filter(|number| (0.0..=100.0).contains(number));
    number.ok_or_else(|| format!("requires a number from 0 to 100, but found '{text}'"))
}

pub fn count_or_all(text: &str) -> Result<usize, String> {
    if text.eq_ignore_ascii_case("all") {
        Ok(usize::MAX)
    } else {
        positive(text)
    }
}

/// An empty variable names nothing.
pub fn named(path: Option<std::ffi::OsString>) -> Option<std::path::PathBuf> {
    path.filter(|it| !it.is_empty()).map(Into::into)
}
