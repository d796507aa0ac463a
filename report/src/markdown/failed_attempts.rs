//! The results comment's section for the tests that passed only without shortcuts.

use super::bounded::Bounded;
use super::escape::code_span;
use super::failure::{SHORTEST_LOG, folded_log};
use super::largest_fit;
use crate::digest::Failure;
use crate::text::counted;

/// To fit `limit`, logs are cut, then dropped, and then names. Empty if not even the count fits.
pub(super) fn section(attempts: &[Failure], limit: usize) -> String {
    let all = attempts.len();
    if all == 0 {
        return String::new();
    }
    let render = |log_limit, folded, named| render(attempts, limit, log_limit, folded, named);
    render(usize::MAX, all, all)
        .or_else(|| largest_fit(SHORTEST_LOG..=limit, |size| render(size, all, all)))
        .or_else(|| largest_fit(0..=all, |folded| render(SHORTEST_LOG, folded, all)))
        .or_else(|| largest_fit(0..=all, |named| render(0, 0, named)))
        .unwrap_or_default()
}

/// Names the first `named` tests, and gives the first `folded` of those their logs.
fn render(
    attempts: &[Failure],
    limit: usize,
    log_limit: usize,
    folded: usize,
    named: usize,
) -> Option<String> {
    let mut text = Bounded::new(limit);
    let tests = counted(attempts.len(), "test");
    text.push(&format!(
        "\n## Passed Only Without Shortcuts\n\n\
         {tests} passed in a plain attempt, after an attempt with shortcuts did not.\n\n"
    ))?;
    for attempt in &attempts[..folded] {
        text.push(&folded_log(attempt, log_limit))?;
    }
    for attempt in &attempts[folded..named] {
        text.push(&format!("* {}\n", code_span(&attempt.name)))?;
    }
    if folded < attempts.len() {
        let mut left_out = counted(attempts.len() - folded, "log");
        if named < attempts.len() {
            left_out += &format!(" and {}", counted(attempts.len() - named, "name"));
        }
        text.end_list()?;
        text.push(&format!("Left out to fit the size limit: {left_out}.\n"))?;
    }
    Some(text.text)
}
