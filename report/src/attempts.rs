//! The logs of a test's attempts, which share its record's `output`.

use crate::text::one_line;
use crate::{TestRecord, Verdict};

const HEADING_START: &str = "\n=== floodlit: ";
const HEADING_END: &str = " ===\n";
const HEADING_LIMIT: usize = 200;

impl TestRecord {
    /// Adds the log of an attempt that did not decide the verdict, under a line with `heading`.
    /// `output` must already hold the deciding attempt's log.
    pub fn add_other_attempt(&mut self, heading: &str, log: &str) {
        let (output, heading) = (&self.output, one_line(heading, HEADING_LIMIT));
        self.output = format!("{output}{HEADING_START}{heading}{HEADING_END}{log}").into();
    }

    /// Whether an attempt with shortcuts failed or was aborted, and a plain attempt then passed.
    pub fn passed_only_plainly(&self) -> bool {
        self.details.as_ref().is_some_and(|d| d.flaky) && self.code.verdict() == Verdict::Passed
    }
}
