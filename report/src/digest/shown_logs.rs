//! The logs of one test's attempts, cut to fit one limit together.

use std::borrow::Cow;

use super::log::last_step_offset;
use crate::TestRecord;
use crate::attempts::heading_line;
use crate::text::{printable, shorten};

/// Never empty. The first is the log that the diagnosis explains.
pub(super) struct ShownLogs<'a>(Vec<ShownLog<'a>>);

struct ShownLog<'a> {
    heading: Option<&'a str>,
    text: Cow<'a, str>,
    /// The byte at which the failing step begins.
    focus: usize,
}

impl TestRecord {
    /// About 4 KiB of its logs, from the step that failed.
    pub fn short_log(&self) -> String {
        ShownLogs::of(self).joined(4 << 10)
    }
}

impl<'a> ShownLogs<'a> {
    pub fn of(test: &'a TestRecord) -> ShownLogs<'a> {
        let logs = test.failure_logs().into_iter().map(|log| {
            let text = printable(log.text);
            ShownLog {
                heading: log.heading,
                focus: last_step_offset(&text),
                text,
            }
        });
        ShownLogs(logs.collect())
    }

    pub fn explained(&self) -> &str {
        &self.0[0].text
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|log| log.text.len()).sum()
    }

    /// In about `limit` bytes, of which the explained log may always take two thirds.
    pub fn joined(&self, limit: usize) -> String {
        let others = &self.0[1..];
        let others_size: usize = others.iter().map(|log| log.text.len()).sum();
        let first_limit = limit - others_size.min(limit / 3);
        let room = limit - self.explained().len().min(first_limit);
        let other_limit = if others_size <= room {
            room
        } else {
            room / others.len()
        };

        let mut joined = String::new();
        for (index, log) in self.0.iter().enumerate() {
            let heading = log.heading.map(heading_line).unwrap_or_default();
            let (heading, limit) = match index {
                0 => (heading.trim_start(), first_limit),
                _ => (&*heading, other_limit),
            };
            joined += heading;
            joined += &shorten(&log.text, log.focus, limit);
        }
        joined
    }
}
