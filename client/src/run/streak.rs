//! What the tests of a run learn from each other: whether the build is broken.
//!
//! Each failure with shortcuts costs a second, plain attempt. When most tests fail, that would double
//! the run. So on this machine tests then start with the plain attempt, and no verdict is at risk.
//! This machine cannot do a whole fleet's work, so a fleet's failures are then only sampled.

use floodlit_proto::Verdict;

/// After this many confirmed failures in a row, the build is broken, and not the shortcuts.
const CONVINCING_FAILURES: u32 = 20;
/// The same for timeouts, which need not come in a row, since each costs so much.
const CONVINCING_TIMEOUTS: u32 = 3;
/// From then on, one remote failure in so many is still confirmed.
const SAMPLED_ONE_IN: u32 = 10;
/// The tests that start plainly after the first timeout. Each timeout that still takes two attempts
/// makes the next stretch four times as long, so only a few ever do.
const FIRST_STRETCH: u32 = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Streak {
    failures_in_a_row: u32,
    timeouts: u32,
    unconfirmed: u32,
    stretch: u32,
    left_of_stretch: u32,
}

impl Streak {
    pub fn note_pass(&mut self) {
        self.failures_in_a_row = 0;
    }

    /// A plain attempt has confirmed a failure.
    pub fn note_failure(&mut self) {
        self.failures_in_a_row += 1;
    }

    /// A plain attempt has timed out.
    pub fn note_timeout(&mut self) {
        self.timeouts += 1;
        if self.left_of_stretch == 0 {
            self.stretch = self.stretch.saturating_mul(4).max(FIRST_STRETCH);
        }
        self.left_of_stretch = self.stretch;
    }

    /// A test timed out with shortcuts, and passed plainly.
    pub fn note_false_timeout(&mut self) {
        self.timeouts = 0;
    }

    /// Whether the next test that runs on this machine is to start with the plain attempt.
    pub fn skips_shortcuts(&mut self) -> bool {
        let is_in_stretch = self.left_of_stretch > 0;
        self.left_of_stretch -= u32::from(is_in_stretch);
        is_in_stretch || self.failures_in_a_row >= CONVINCING_FAILURES
    }

    /// Whether this failure on another machine is to be confirmed.
    pub fn confirms_remote(&mut self, verdict: Verdict) -> bool {
        let is_convinced = match verdict {
            Verdict::Timeout => self.timeouts >= CONVINCING_TIMEOUTS,
            _ => self.failures_in_a_row >= CONVINCING_FAILURES,
        };
        self.unconfirmed += u32::from(is_convinced);
        !is_convinced || self.unconfirmed.is_multiple_of(SAMPLED_ONE_IN)
    }
}
