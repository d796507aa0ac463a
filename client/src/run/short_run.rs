//! Which shortcuts a run is too short for.
//!
//! A warm parent of a large tool, and the trial of a FileCheck that loads a large library, take about
//! as long to prepare as a dozen RUN lines gain from them.

use std::borrow::Borrow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use floodlit_inputs::{Evidence, Fact, State};
use floodlit_proto::Attempt;

use crate::job::PlannedJob;

const FEWEST_LINES: usize = 16;
const LARGE_TOOL_BYTES: u64 = 32 << 20;

pub(super) struct ShortRun {
    /// The run has at least this many. A test that has not started counts as one line.
    lines: AtomicUsize,
    has_large_tools: AtomicBool,
}

impl ShortRun {
    pub fn new(tests: usize) -> ShortRun {
        ShortRun {
            lines: AtomicUsize::new(tests),
            has_large_tools: AtomicBool::new(false),
        }
    }

    /// The evidence is not iterated once it can make no difference.
    pub fn learn_from(&self, evidence: impl IntoIterator<Item = impl Borrow<Evidence>>) {
        if self.lines.load(SeqCst) >= FEWEST_LINES || self.has_large_tools.load(SeqCst) {
            return;
        }
        let is_large = |fact: &Fact| match fact.state {
            State::Content { size, .. } | State::Stamped { size, .. } => size >= LARGE_TOOL_BYTES,
            _ => false,
        };
        if (evidence.into_iter()).any(|it| it.borrow().facts().any(is_large)) {
            self.has_large_tools.store(true, SeqCst);
        }
    }

    /// The job's attempt, without what would not pay.
    pub fn attempt(&self, job: &PlannedJob) -> Attempt {
        let mut attempt = job.attempt;
        let is_short = self.is_short_with(job.job.lines.len());
        if let Some(shortcuts) = &mut attempt.shortcuts
            && is_short
            && self.has_large_tools.load(SeqCst)
        {
            (shortcuts.warm, shortcuts.checker) = (false, false);
        }
        attempt
    }

    /// Counts the lines of a test that starts. A run never becomes short again, so what one test
    /// prepares is there for all that follow.
    fn is_short_with(&self, lines: usize) -> bool {
        let more = lines.saturating_sub(1);
        self.lines.fetch_add(more, SeqCst) + more < FEWEST_LINES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortness<const N: usize>(lines: [usize; N]) -> [bool; N] {
        let run = ShortRun::new(N);
        lines.map(|it| run.is_short_with(it))
    }

    #[test]
    fn a_run_is_short_until_it_is_known_to_have_sixteen_lines() {
        assert_eq!(shortness([1, 1, 2, 2, 1, 1, 1, 1]), [true; 8]);
        assert_eq!(shortness([7, 7, 1, 1]), [true, false, false, false]);
        assert_eq!(shortness([15]), [true]);
        assert_eq!(shortness([16]), [false]);
        assert_eq!(shortness([1; 16]), [false; 16]);
    }
}
