//! What the tests of a run learn from each other: whether the build is broken.
//!
//! A failure with shortcuts costs a second, plain attempt, which is about what a pass with them saves.
//! So while failures lead, tests on this machine start with the plain attempt, and no verdict is at risk.
//! This machine cannot do a whole fleet's work, so a fleet's failures are then only sampled.

use std::ops::RangeInclusive;

use floodlit_proto::Verdict;

/// Tests start plainly while passes less failures come to this or less.
const PLAIN_AT: i32 = -2;
/// That count stays in this range, so that it follows the latest tests.
const LEAD: RangeInclusive<i32> = -4..=18;
/// After this many confirmed failures in a row, the build is broken, and not the shortcuts.
const CONVINCING_FAILURES: u32 = 20;
/// The same for timeouts, which need not come in a row, since each costs so much.
const CONVINCING_TIMEOUTS: u32 = 3;
/// From then on, one remote failure in so many is still confirmed.
const SAMPLED_ONE_IN: u32 = 10;
/// The tests that start plainly after the first timeout. Each timeout that still takes two attempts
/// makes the next stretch four times as long, so only a few ever do.
const FIRST_STRETCH: u32 = 8;

/// What is known of a test's failing, before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    FailedLastTime,
    Usual,
    /// It is a quick test in a small run. Having its pass cached is worth more than an attempt.
    CheapToRepeat,
}

#[derive(Clone, Copy, Debug)]
pub struct Streak {
    /// Passes less failures, among the tests that failed last time and among the others.
    lead_after_failure: i32,
    usual_lead: i32,
    failures_in_a_row: u32,
    timeouts: u32,
    unconfirmed: u32,
    stretch: u32,
    left_of_stretch: u32,
}

impl Default for Streak {
    fn default() -> Streak {
        Streak {
            lead_after_failure: *LEAD.start(),
            usual_lead: 0,
            failures_in_a_row: 0,
            timeouts: 0,
            unconfirmed: 0,
            stretch: 0,
            left_of_stretch: 0,
        }
    }
}

impl Streak {
    fn lead(&mut self, outlook: Outlook) -> Option<&mut i32> {
        match outlook {
            Outlook::FailedLastTime => Some(&mut self.lead_after_failure),
            Outlook::Usual => Some(&mut self.usual_lead),
            Outlook::CheapToRepeat => None,
        }
    }

    /// The first attempt on this machine at a test that may take shortcuts.
    pub fn note_first_attempt(&mut self, outlook: Outlook, passed: bool) {
        if let Some(lead) = self.lead(outlook) {
            *lead = (*lead + if passed { 1 } else { -1 }).clamp(*LEAD.start(), *LEAD.end());
        }
    }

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
    pub fn skips_shortcuts(&mut self, outlook: Outlook) -> bool {
        let is_in_stretch = self.left_of_stretch > 0;
        self.left_of_stretch -= u32::from(is_in_stretch);
        is_in_stretch || self.lead(outlook).is_some_and(|lead| *lead <= PLAIN_AT)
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
