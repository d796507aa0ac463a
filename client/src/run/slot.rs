//! A slot: takes a test from the queue, and sees it through to its record.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crossbeam::channel::Sender;
use floodlit_coordinator::embedded::Queue;
use floodlit_lit_compat::{Plan, PoolError, Test, gtest};
use floodlit_report::TestRecord;

use super::Settings;
use super::attempts::{Attempts, Start};
use super::backend::{Answer, Backend};
use super::early::EarlyPass;
use super::local::Local;
use super::records::Records;
use crate::policy::{Finding, Streak};
use crate::selection::Chosen;
use crate::{Checker, Selection, SuiteRules};

/// What the slots of a run share.
pub(super) struct Shared {
    pub local: Arc<Local>,
    pub selection: Selection,
    pub settings: Settings,
    pub records: Records,
    pub queue: Arc<Queue<Task>>,
    pub backend: Option<Arc<dyn Backend>>,
    pub checker: Checker,
    pub streak: Streak,
    pub failures: AtomicUsize,
    pub stopping: AtomicBool,
}

pub(super) struct Task {
    /// In the selection.
    pub position: usize,
    pub progress: Option<Box<Progress>>,
}

#[expect(clippy::large_enum_variant, reason = "a task holds it in a box")]
pub(super) enum Progress {
    PassedEarly(EarlyPass),
    /// Back from the backend, which may have declined it.
    Returned(Box<Attempts>, Option<Answer>),
}

pub(super) struct Done {
    pub position: usize,
    pub record: TestRecord,
    /// What takes the place of a GoogleTest shard once it has been shown.
    pub unpacked: Option<Vec<TestRecord>>,
    /// How long the test takes, where that is not how long this run spent on it.
    pub usual_seconds: Option<f64>,
    pub finding: Finding,
}

/// One selected test, with all that is known of it.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub position: usize,
    pub test: &'a Test,
    pub chosen: Chosen,
    pub rules: &'a SuiteRules,
    pub slot: u32,
}

impl Subject<'_> {
    pub fn done(&self, mut record: TestRecord) -> Done {
        record.slot = self.slot;
        Done {
            position: self.position,
            record,
            unpacked: None,
            usual_seconds: None,
            finding: Finding::Nothing,
        }
    }
}

impl Shared {
    pub fn test(&self, position: usize) -> &Test {
        &self.selection.discovery.tests[self.selection.chosen[position].index]
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    pub fn run_slot(&self, slot: u32, results: &Sender<Done>) {
        while let Some((lease, task)) = self.queue.take() {
            let test = self.test(task.position);
            let subject = Subject {
                position: task.position,
                test,
                chosen: self.selection.chosen[task.position],
                rules: &self.selection.rules[test.suite().id],
                slot,
            };
            if let Some(done) = self.timed(subject, task.progress) {
                let failed = done.record.code.is_failure;
                // What fails once the run is being cancelled may only have been cut short.
                if self.is_stopping() || results.send(done).is_err() {
                    return;
                }
                let count_failure = || self.failures.fetch_add(1, Ordering::SeqCst) + 1;
                if failed && Some(count_failure()) == self.settings.max_failures {
                    self.queue.close();
                }
            }
            self.queue.finish(lease);
        }
    }

    /// `None` while the test is with the backend.
    fn timed(&self, subject: Subject, progress: Option<Box<Progress>>) -> Option<Done> {
        let (began, start) = (Instant::now(), SystemTime::now());
        let advanced = catch_unwind(AssertUnwindSafe(|| self.advance(subject, progress)));
        let mut done = advanced.unwrap_or_else(|_| {
            let reason = "floodlit panicked while it handled the test";
            Some(subject.done(self.records.unresolved(subject.test, reason)))
        })?;
        if done.record.elapsed.is_none() {
            done.record.elapsed = Some(began.elapsed().as_secs_f64());
            let since_epoch = start.duration_since(UNIX_EPOCH).unwrap_or_default();
            done.record.start = Some(since_epoch.as_secs_f64());
        }
        Some(done)
    }

    fn advance(&self, subject: Subject, progress: Option<Box<Progress>>) -> Option<Done> {
        let early = match progress.map(|progress| *progress) {
            Some(Progress::Returned(attempts, answer)) => {
                return attempts.drive(self, subject, Start::Returned(answer));
            }
            Some(Progress::PassedEarly(pass)) => Some(pass),
            None => None,
        };
        let test = subject.test;
        match test.plan() {
            Plan::Decided(decided) => Some(subject.done(self.records.decided(test, decided))),
            Plan::Python => Some(self.run_in_pool(subject).unwrap_or_else(|error| {
                subject.done(self.records.unresolved(test, &error.to_string()))
            })),
            Plan::Run {
                job,
                expect_failure,
            } => {
                let early = early.filter(|pass| pass.job == job);
                let start = early.map_or(Start::Fresh, |pass| Start::PassedEarly(pass.outcome));
                Attempts::new(self, subject, job, expect_failure).drive(self, subject, start)
            }
        }
    }

    pub fn run_in_pool(&self, subject: Subject) -> Result<Done, PoolError> {
        let test = subject.test;
        let result = self.selection.discovery.pool.run(test)?;
        let shard = (test.is_gtest_shard()).then(|| gtest::finish_python(test, &result));
        let mut done = subject.done(self.records.python(test, result));
        done.unpacked = shard.map(|shard| self.records.unpack_shard(&mut done.record, shard));
        Ok(done)
    }
}
