//! The order in which a run's tests go to its slots. Those that entered no changed code go last.

use std::collections::VecDeque;
use std::ops::Range;

use floodlit_report::{Code, TestRecord};

/// The most tests that are queued or under way. It keeps memory flat, and can still feed a fleet.
const WINDOW: usize = 16_384;

/// How the tests went that a new build of a program can have affected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AffectedTests {
    /// They ran, and had not been put off.
    pub ran: usize,
    pub failed: usize,
    /// The tests that entered no changed code, and run after those.
    pub following: usize,
}

pub(super) struct Feed {
    unsubmitted: Range<usize>,
    deferred: VecDeque<usize>,
    under_way: usize,
    /// The tests that have been neither decided nor put off.
    open: usize,
    affected: AffectedTests,
}

impl Feed {
    pub fn new(tests: usize) -> Feed {
        Feed {
            unsubmitted: 0..tests,
            deferred: VecDeque::new(),
            under_way: 0,
            open: tests,
            affected: AffectedTests::default(),
        }
    }

    /// The position of a test to submit now.
    pub fn next(&mut self) -> Option<usize> {
        let next = (self.under_way < WINDOW).then(|| {
            self.unsubmitted
                .next()
                .or_else(|| self.deferred.pop_front())
        });
        next.flatten().inspect(|_| self.under_way += 1)
    }

    /// This and [`Feed::decide`] give the tally once, if some tests follow the affected ones.
    pub fn defer(&mut self, position: usize) -> Option<AffectedTests> {
        self.deferred.push_back(position);
        self.affected.following += 1;
        self.close_one()
    }

    pub fn decide(&mut self, record: &TestRecord, was_deferred: bool) -> Option<AffectedTests> {
        if was_deferred {
            self.under_way -= 1;
            return None;
        }
        self.affected.ran += usize::from(!record.cached && record.code != Code::UNSUPPORTED);
        self.affected.failed += usize::from(record.code.is_failure);
        self.close_one()
    }

    fn close_one(&mut self) -> Option<AffectedTests> {
        (self.under_way, self.open) = (self.under_way - 1, self.open - 1);
        (self.open == 0 && self.affected.following > 0).then_some(self.affected)
    }
}
