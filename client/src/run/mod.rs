//! One run.
//!
//! The calling thread [`feed`]s the tests of the [`plan`] to the [`slots`], emits an [`Event`] for each
//! result, keeps it in the [`ledger`], and decides when to stop. On a slot, the [`driver`] takes a
//! test through its [`lifecycle`].

mod driver;
mod expected_failures;
mod feed;
mod formats;
mod ledger;
mod lifecycle;
#[cfg(test)]
mod lifecycle_tests;
mod plan;
mod recording;
mod records;
mod short_run;
mod slots;
mod streak;
mod uncached;
mod unwritten;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, TryRecvError};
use floodlit_proto::text;
use floodlit_report::console::RunningTest;
use floodlit_report::{Note, OtherAttempt, TestRecord};
use floodlit_worker::Executor;

use crate::DEFAULT_MAX_BYTES;
use crate::job::Backends;
use driver::{Driver, Progress};
pub use feed::AffectedTests;
use feed::Feed;
use ledger::Ledger;
pub use ledger::{Ending, Finished, Tally};
pub use plan::{RunPlan, Settings};
use slots::{Slots, Update};

/// Results that may wait for a slow listener before the slots do.
const BACKLOG: usize = 256;
/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(50);
/// How often the listener hears which tests are running.
const RUNNING_EVERY: Duration = Duration::from_millis(200);
/// How long cancelled slots get to end.
const GRACE: Duration = Duration::from_secs(1);
/// A run that is killed loses about this much of what it learned.
const FLUSH_EVERY: Duration = Duration::from_millis(500);

/// What a run tells its listener, on the thread that called it.
#[non_exhaustive]
pub enum Event<'a> {
    Started {
        selected: usize,
        discovered: usize,
        /// Tests that can run at once, here and elsewhere.
        workers: usize,
        expected_seconds: f64,
    },
    /// The tests that are running, the longest first. It comes several times a second.
    Running(&'a [RunningTest]),
    /// It comes exactly once for each test that gets a verdict.
    Decided {
        record: &'a TestRecord,
        expected_seconds: f64,
    },
    /// It comes before `Decided` for a test that a cache answered, with the time that it once took.
    Cached {
        record: &'a TestRecord,
        seconds: f64,
    },
    /// It comes before `Decided`, once for each of the test's attempts that did not decide.
    Attempted(&'a OtherAttempt),
    /// It comes before `Decided` for a test that both passed and failed in this run.
    Flaky(&'a TestRecord),
    /// Each test that can have been affected is decided, and others are still to run.
    AffectedDecided(AffectedTests),
    /// Something went wrong with a service, and changed no verdict.
    Warning(&'a str),
    /// No further test will be decided.
    Ended(Ending),
    /// It follows `Ended`, and names the running tests that an early end left without a verdict.
    Stopped(&'a [RunningTest]),
    /// It follows `Ended`, and belongs in the reports.
    Noted(&'a Note),
    /// It follows `Ended`, and says in one line how many tests could not be cached, and why.
    Uncached(&'a str),
    /// It follows `Ended`, and says why the run stopped itself.
    ServiceFailed(&'a str),
}

pub(crate) fn execute(
    plan: RunPlan,
    executor: &Arc<Executor>,
    backends: Backends,
    stop: &Arc<AtomicBool>,
    listener: &mut dyn FnMut(Event),
) -> io::Result<Finished> {
    let began = Instant::now();
    let driver = Arc::new(Driver::new(
        plan,
        Arc::clone(executor),
        &backends,
        Arc::clone(stop),
    ));
    let (plan, selection) = (&driver.plan, &driver.plan.selection);
    let remote_slots = backends.runner.as_ref().map_or(0, |it| it.slots());
    let mut run = Run {
        driver: &driver,
        slots: Slots::new(Arc::clone(&driver)),
        feed: Feed::new(selection.len()),
        ledger: Ledger::new(plan),
        workers: (plan.settings.workers.saturating_add(remote_slots)).min(selection.len()),
        backends,
        listener,
    };
    run.emit_warnings();
    (run.listener)(Event::Started {
        selected: selection.len(),
        discovered: selection.discovery.tests.len(),
        workers: run.workers,
        expected_seconds: selection
            .chosen
            .iter()
            .map(|it| it.expected_seconds())
            .sum(),
    });
    let (sender, results) = channel::bounded(BACKLOG);
    let threads = run.slots.start(sender)?;
    let (ending, stopped) = while_flushing(&driver, || {
        let ending = run.collect(&results, stop);
        let stopped = run.running_tests();
        if run.stop(&results) {
            threads.into_iter().for_each(|it| _ = it.join());
        }
        (ending, stopped)
    });
    (run.listener)(Event::Ended(ending));
    if !stopped.is_empty() {
        (run.listener)(Event::Stopped(&stopped));
    }
    // Only a team's cache is worth keeping the exit waiting for a hash.
    driver.write_results(&|| !plan.shares_passes() || stop.load(SeqCst));
    let finished = (run.ledger).close(&driver.records, ending, began.elapsed().as_secs_f64());
    notes(&driver, &finished).for_each(|note| (run.listener)(Event::Noted(&note)));
    // A run that can cache nothing was asked for, or has said so at its start.
    let can_cache =
        !plan.settings.plain && plan.store.results.is_some() && plan.unobservable.is_none();
    if let Some(line) = driver
        .uncached
        .describe()
        .filter(|_| can_cache && ending != Ending::Interrupted)
    {
        (run.listener)(Event::Uncached(&line));
    }
    let limits = (selection.rules.iter()).filter_map(|rules| rules.config.cache.max_bytes);
    plan.store.tidy(limits.max().unwrap_or(DEFAULT_MAX_BYTES));
    Ok(finished)
}

fn notes(driver: &Driver, finished: &Finished) -> impl Iterator<Item = Note> {
    let stamps = driver.judge.used_stamps();
    let were_used = !stamps.is_empty() && finished.records.iter().any(TestRecord::is_by_function);
    let stamps = were_used.then(|| {
        Note::new(
            "Passes stand although these version stamps changed:",
            &stamps,
        )
    });
    let is_covered =
        finished.ending == Ending::Complete && driver.plan.selection.covers_changed_code;
    stamps.into_iter().chain(
        is_covered
            .then(|| driver.coverage.note(&driver.judge))
            .flatten(),
    )
}

struct Run<'a> {
    driver: &'a Driver,
    slots: Arc<Slots>,
    feed: Feed,
    ledger: Ledger<'a>,
    /// Tests that can run at once, here and elsewhere.
    workers: usize,
    backends: Backends,
    listener: &'a mut dyn FnMut(Event),
}

impl Run<'_> {
    fn collect(&mut self, results: &Receiver<Update>, stop: &AtomicBool) -> Ending {
        let (began, plan) = (Instant::now(), &self.driver.plan);
        let mut last_told = began;
        while !self.ledger.is_complete() {
            if last_told.elapsed() >= RUNNING_EVERY {
                last_told = Instant::now();
                let running = self.running_tests();
                (self.listener)(Event::Running(&running));
            }
            std::iter::from_fn(|| self.feed.next()).for_each(|it| self.slots.submit(it));
            let received = results.recv_timeout(TICK);
            self.emit_warnings();
            let is_late = (plan.settings.max_time).is_some_and(|limit| began.elapsed() > limit);
            let interrupted = stop.load(SeqCst).then_some(Ending::Interrupted);
            if let Some(ending) = interrupted.or(is_late.then_some(Ending::MaxTime)) {
                self.driver.cancel.cancel();
                (received.into_iter().chain(results.try_iter())).for_each(|it| self.report(it));
                return ending;
            }
            match received {
                Ok(update) => self.report(update),
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Ending::LostTests,
            }
            if Some(self.ledger.failures) == plan.settings.max_failures {
                return Ending::MaxFailures;
            }
        }
        Ending::Complete
    }

    fn running_tests(&self) -> Vec<RunningTest> {
        let name = |position| self.driver.plan.test(position).full_name();
        let running = self.slots.running(self.workers).into_iter();
        let named = |(position, time)| RunningTest::new(&text::display(&name(position)), time);
        running.map(named).collect()
    }

    /// Cancels what still runs. Returns whether the slots ended in time; the others are left to the
    /// process's exit.
    fn stop(&self, results: &Receiver<Update>) -> bool {
        self.driver.cancel.cancel();
        self.slots.close();
        self.driver.plan.selection.discovery.pool.stop();
        let deadline = Instant::now() + GRACE;
        loop {
            if let Err(error) = results.recv_deadline(deadline) {
                return error.is_disconnected();
            }
        }
    }

    fn report(&mut self, (position, progress): Update) {
        let affected = match progress {
            Progress::Deferred => self.feed.defer(position),
            Progress::Concluded(conclusion) => {
                if let Some(seconds) = conclusion.usual_seconds {
                    let record = &conclusion.record;
                    (self.listener)(Event::Cached { record, seconds });
                }
                if conclusion.is_flaky() {
                    (self.listener)(Event::Flaky(&conclusion.record));
                }
                for attempt in &conclusion.other_attempts {
                    (self.listener)(Event::Attempted(attempt));
                }
                (self.listener)(Event::Decided {
                    record: &conclusion.record,
                    expected_seconds: self.driver.plan.selection.chosen[position]
                        .expected_seconds(),
                });
                let affected = self
                    .feed
                    .decide(&conclusion.record, self.driver.was_deferred(position));
                self.ledger.enter(position, *conclusion);
                affected
            }
        };
        affected.inspect(|it| (self.listener)(Event::AffectedDecided(*it)));
    }

    fn emit_warnings(&mut self) {
        let is_wanted = self.driver.plan.settings.shows_warnings;
        let take = self.backends.take_warnings.iter().filter(|_| is_wanted);
        (take.flat_map(|take| take())).for_each(|it| (self.listener)(Event::Warning(&it)));
    }
}

/// Writes to the store in batches while `work` runs, on a thread that no test waits for.
fn while_flushing<T>(driver: &Driver, work: impl FnOnce() -> T) -> T {
    let (working, work_ended) = channel::bounded::<()>(0);
    thread::scope(|scope| {
        let flush = move || {
            let has_ended = || work_ended.try_recv() == Err(TryRecvError::Disconnected);
            let is_shared = driver.plan.shares_passes();
            driver.prepare_to_write();
            while work_ended.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
                driver.plan.store.flush();
                driver.write_results(&|| has_ended() && !is_shared);
            }
        };
        // Without the thread, everything is written at the end.
        let _ = thread::Builder::new().spawn_scoped(scope, flush);
        let _working = working;
        work()
    })
}
