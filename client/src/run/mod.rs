//! Running a selection.
//!
//! Each [`slot`] thread does everything for the test that it takes: its plan, the cache, its
//! [`attempts`] on the [`local`] machine or a [`backend`]. One thread shows the results, in
//! [`dispatch`], and keeps them in the [`ledger`].

mod attempts;
mod backend;
mod dispatch;
mod early;
mod ledger;
pub(crate) mod local;
mod records;
mod slot;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, RecvTimeoutError};
use floodlit_coordinator::embedded::Queue;
use floodlit_lit_compat::{Discovery, LoadError, LoadOptions, Test, discover};
use floodlit_report::console::{self, Display};
use floodlit_worker::Executor;

use crate::{DEFAULT_MAX_BYTES, Memory, Selection};
pub use backend::{Answer, Backend, Offer, Reply};
use dispatch::Dispatcher;
use early::Early;
use ledger::Ledger;
pub use ledger::{Ending, Finished, Tally};
use local::Local;
use records::Records;
use slot::Shared;

/// About what a killed run loses.
const FLUSH_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub workers: usize,
    pub plain: bool,
    pub audit_percent: f64,
    pub update_tests: bool,
    pub max_failures: Option<usize>,
    pub max_time: Option<Duration>,
    /// Update lit's timing files.
    pub record_times: bool,
    /// A backend's warnings are shown as they come.
    pub shows_warnings: bool,
    /// The console shows the output of passes.
    pub shows_passes: bool,
    /// A report needs the output of passes, so it is kept until the end.
    pub reports_passes: bool,
}

/// Exists from before discovery, so that tests can start while that goes on.
pub struct Runner {
    settings: Settings,
    slots: usize,
    pub(crate) local: Arc<Local>,
    early: EarlySlots,
}

/// Dropping it ends what was started early.
struct EarlySlots {
    early: Arc<Early>,
    cancel: floodlit_worker::Cancel,
    thread: Option<JoinHandle<()>>,
}

impl Drop for EarlySlots {
    fn drop(&mut self) {
        self.early.close();
        self.cancel.cancel();
        let _already_reported = self.thread.take().map(JoinHandle::join);
    }
}

impl Runner {
    pub fn new(settings: Settings, memory: Memory) -> io::Result<Runner> {
        let slots = Executor::slots_that_fit(settings.workers).max(1);
        let local = Arc::new(Local::new(memory, slots, settings.plain)?);
        let early = EarlySlots {
            early: Arc::default(),
            cancel: local.cancel.clone(),
            thread: None,
        };
        Ok(Runner {
            settings,
            slots,
            local,
            early,
        })
    }

    pub fn memory(&self) -> &Memory {
        &self.local.memory
    }

    /// Finds the tests. If that is slow, those that `will_run` accepts start meanwhile.
    pub fn discover(
        &mut self,
        options: &LoadOptions,
        will_run: Option<&dyn Fn(&Test) -> bool>,
    ) -> Result<Discovery, LoadError> {
        // Discovery itself keeps one slot busy.
        let idle = self.slots - 1;
        // Only what a test was seen to read can show that a later config did not matter to it.
        let can_check = !self.settings.plain && self.local.blind.is_none();
        let will_run = will_run.filter(|_| idle > 0 && can_check);
        discover(options, &mut |tests| {
            let Some(will_run) = will_run.filter(|_| !tests.is_empty()) else {
                return;
            };
            let slots = &mut self.early;
            slots.early.add(tests.iter().filter(|test| will_run(test)));
            if slots.thread.is_none() {
                let (early, local) = (Arc::clone(&slots.early), Arc::clone(&self.local));
                let serve = move || early.serve(&local, idle);
                slots.thread = thread::Builder::new().spawn(serve).ok();
            }
        })
    }

    /// What the user should hear once, before `selection` runs.
    pub fn notices(&self, selection: &Selection) -> Vec<String> {
        let mut notices = Vec::new();
        if self.slots < self.settings.workers.min(selection.len()) {
            let slots = self.slots;
            notices.push(format!(
                "running {slots} tests at once, since few files may be open (see ulimit -n)"
            ));
        }
        let mut rules = selection.rules().iter();
        if let Some(reason) = &self.local.blind
            && cfg!(target_os = "linux")
            && self.memory().results().is_some()
            && rules.any(|rules| !rules.config.cache.declared_inputs)
        {
            notices.push(format!(
                "nothing is cached, since what tests read cannot be observed: {reason}"
            ));
        }
        notices
    }

    /// Shows results on stdout as they come. Stops soon after `interrupted` is set.
    pub fn run(
        self,
        selection: Selection,
        backend: Option<Arc<dyn Backend>>,
        console: &console::Options,
        interrupted: &AtomicBool,
    ) -> io::Result<Finished> {
        let began = Instant::now();
        let workers = (self.settings.workers)
            .saturating_add(backend.as_ref().map_or(0, |backend| backend.slots()));
        let mut display = Display::start(
            console,
            selection.len(),
            selection.discovery.tests.len(),
            workers.min(selection.len()),
            selection
                .chosen
                .iter()
                .map(|it| it.expected_seconds())
                .sum(),
        );
        let mut ledger = Ledger::new(selection.len());
        let run = Arc::new(Shared {
            queue: Arc::new(Queue::new(
                self.slots,
                &selection.discovery.parallelism_groups,
            )),
            records: Records::new(&selection.discovery),
            checker: self.local.checker(),
            local: self.local,
            settings: self.settings,
            selection,
            backend,
            streak: Default::default(),
            failures: Default::default(),
            stopping: Default::default(),
        });

        let mut dispatcher = Dispatcher::start(&run, &self.early.early, self.slots)?;
        let ending = flushing(&run.local.memory, || {
            let ending = dispatcher.collect(&mut ledger, &mut display, interrupted);
            dispatcher.stop();
            ending
        });
        drop(self.early);
        display.finish(ending == Ending::Interrupted);
        let elapsed = began.elapsed().as_secs_f64();

        let times = run.settings.record_times.then(|| ledger.record_times(&run));
        let mut finished = ledger.close(&run, ending, elapsed);
        finished.warnings.extend(times.into_iter().flatten());
        finished.warnings.extend(put_away(run));
        Ok(finished)
    }
}

/// Writes to the store in batches while `work` runs, on a thread that no test waits for.
fn flushing<T>(memory: &Memory, work: impl FnOnce() -> T) -> T {
    let (working, work_ended) = channel::bounded::<()>(0);
    thread::scope(|scope| {
        let flush = move || {
            while work_ended.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
                memory.flush();
            }
        };
        // Without the thread, everything is written at the end.
        let _ = thread::Builder::new().spawn_scoped(scope, flush);
        let _working = working;
        work()
    })
}

/// Ends the executor and closes the store. Returns a warning if the store had a fault.
fn put_away(run: Arc<Shared>) -> Option<String> {
    let limits = run.selection.rules.iter();
    let limits = limits.filter_map(|rules| rules.config.cache.max_bytes);
    let local = Arc::clone(&run.local);
    local.memory.tidy(limits.max().unwrap_or(DEFAULT_MAX_BYTES));
    drop(run);
    let fault = Arc::into_inner(local)?.memory.close().err();
    fault.map(|fault| fault.to_string())
}
