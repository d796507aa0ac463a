//! The tests that passed only without shortcuts, which lit's summary counts as plain passes.

use std::io::{self, Write};

use crate::digest::failed_attempts;
use crate::text::counted;
use crate::{PageOptions, Run};

const MOST_NAMES: usize = 100;
const MOST_LOGS: usize = 10;
const LOG_LIMIT: usize = 4 << 10;

/// Names the tests that passed only without shortcuts, the first few with their failed logs.
/// Writes nothing if there are none.
///
/// No line can be taken for a workflow command or for one of lit's result lines.
pub fn write_passed_only_plainly(out: &mut dyn Write, run: Run) -> io::Result<()> {
    let attempts = failed_attempts(run.into(), &PageOptions::default());
    for (index, attempt) in attempts.iter().take(MOST_NAMES).enumerate() {
        write_after(out, "Passed only without shortcuts: ", &attempt.name)?;
        if index < MOST_LOGS {
            for line in attempt.log(LOG_LIMIT).trim_end().lines() {
                write_after(out, "  | ", line)?;
            }
        }
    }
    if attempts.len() > MOST_LOGS {
        let mut left_out = counted(attempts.len() - MOST_LOGS, "log");
        if attempts.len() > MOST_NAMES {
            left_out += &format!(" and {}", counted(attempts.len() - MOST_NAMES, "name"));
        }
        writeln!(out, "Left out here: {left_out}. --html shows them all.")?;
    }
    Ok(())
}

/// The prefix keeps a test's text from the start of a line, where most commands must stand.
fn write_after(out: &mut dyn Write, prefix: &str, text: &str) -> io::Result<()> {
    // GitHub and Azure find these two anywhere in a line.
    let text = text.replace("##[", "##\u{200b}[");
    let text = text.replace("##vso[", "##\u{200b}vso[");
    // Python's `splitlines` starts a new line at these.
    let text = text.replace(['\u{2028}', '\u{2029}'], " ");
    writeln!(out, "{}", format!("{prefix}{text}").trim_end())
}
