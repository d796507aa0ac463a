//! The logs of a test's attempts, which share its record's `output`.

use crate::text::one_line;
use crate::{TestRecord, Verdict};

const HEADING_START: &str = "\n=== floodlit: ";
const HEADING_END: &str = " ===\n";
const HEADING_LIMIT: usize = 200;

/// A test can print lines that look like headings, and headings are never cut from a report.
const MOST_ATTEMPTS: usize = 8;

pub(crate) struct AttemptLog<'a> {
    /// `None` for the deciding attempt.
    pub heading: Option<&'a str>,
    pub text: &'a str,
}

impl TestRecord {
    /// Adds the log of an attempt that did not decide the verdict, under a line with `heading`.
    /// `output` must already hold the deciding attempt's log.
    pub fn add_other_attempt(&mut self, heading: &str, log: &str) {
        self.output = [&self.output, &*heading_line(heading), log].concat().into();
    }

    /// Whether an attempt with shortcuts failed or was aborted, and a plain attempt then passed.
    pub fn passed_only_plainly(&self) -> bool {
        self.details.as_ref().is_some_and(|d| d.flaky) && self.code.verdict() == Verdict::Passed
    }

    /// The logs that say what went wrong, starting with the one to explain. Never empty.
    pub(crate) fn failure_logs(&self) -> Vec<AttemptLog<'_>> {
        let mut logs = split_attempts(&self.output);
        if self.passed_only_plainly() && logs.len() > 1 {
            logs.remove(0);
        }
        logs
    }
}

/// The line that separates two logs, with the line breaks around it.
pub(crate) fn heading_line(heading: &str) -> String {
    let heading = one_line(heading, HEADING_LIMIT);
    format!("{HEADING_START}{heading}{HEADING_END}")
}

/// Undoes `add_other_attempt`. The deciding attempt's log is always there, and comes first.
pub(crate) fn split_attempts(output: &str) -> Vec<AttemptLog<'_>> {
    let mut logs = Vec::new();
    let (mut heading, mut rest) = (None, output);
    while logs.len() + 1 < MOST_ATTEMPTS
        && let Some((text, next_heading, after)) = split_at_heading(rest)
    {
        logs.push(AttemptLog { heading, text });
        (heading, rest) = (Some(next_heading), after);
    }
    logs.push(AttemptLog {
        heading,
        text: rest,
    });
    logs
}

fn split_at_heading(output: &str) -> Option<(&str, &str, &str)> {
    output.match_indices(HEADING_START).find_map(|(at, _)| {
        let rest = &output[at + HEADING_START.len()..];
        let (line, after) = rest.split_at(rest.find('\n')? + 1);
        Some((&output[..at], line.strip_suffix(HEADING_END)?, after))
    })
}
