//! Which shortcuts a run is too short for.
//!
//! A warm parent of a large tool, and the trial of a FileCheck that loads a large library, take about
//! as long to prepare as a dozen RUN lines gain from them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use floodlit_inputs::State;
use floodlit_proto::Attempt;

use crate::job::{Attempted, PlannedJob};

const FEWEST_LINES: usize = 16;
const LARGE_TOOL_BYTES: u64 = 32 << 20;

pub(super) struct ShortRun {
    tests: usize,
    has_large_tools: AtomicBool,
}

impl ShortRun {
    pub fn new(tests: usize) -> ShortRun {
        ShortRun {
            tests,
            has_large_tools: AtomicBool::new(false),
        }
    }

    pub fn learn_from(&self, ended: &Attempted) {
        let mut facts = ended.evidence.iter().flat_map(|it| it.facts());
        let is_large = |state: &State| match state {
            State::Content { size, .. } | State::Stamped { size, .. } => *size >= LARGE_TOOL_BYTES,
            _ => false,
        };
        if self.tests < FEWEST_LINES && facts.any(|it| is_large(&it.state)) {
            self.has_large_tools.store(true, SeqCst);
        }
    }

    /// The job's attempt, without what would not pay if all tests were like it.
    pub fn attempt(&self, job: &PlannedJob) -> Attempt {
        let mut attempt = job.attempt;
        let is_short = self.tests * job.job.lines.len().max(1) < FEWEST_LINES;
        if let Some(shortcuts) = &mut attempt.shortcuts
            && is_short
            && self.has_large_tools.load(SeqCst)
        {
            (shortcuts.warm, shortcuts.checker) = (false, false);
        }
        attempt
    }
}
