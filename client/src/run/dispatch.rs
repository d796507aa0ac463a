//! The thread that owns a run: feeds the queue, shows results, and decides when to stop.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError};
use floodlit_proto::text;
use floodlit_report::console::Display;

use super::early::Early;
use super::ledger::{Ending, Ledger};
use super::slot::{Done, Progress, Shared, Task};

/// The most tests that are queued or under way. It keeps memory flat, and can still feed a fleet.
const WINDOW: usize = 16_384;

/// Results that may wait for a slow terminal before the slots do.
const BACKLOG: usize = 256;

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(50);

/// How long cancelled slots get to end.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher<'a> {
    run: &'a Arc<Shared>,
    results: Receiver<Done>,
    slots: Vec<JoinHandle<()>>,
    /// They reach the queue from their early slot.
    started_early: HashSet<usize>,
    next_to_submit: usize,
}

impl<'a> Dispatcher<'a> {
    pub fn start(run: &'a Arc<Shared>, early: &Arc<Early>, slots: usize) -> io::Result<Self> {
        let (sender, results) = channel::bounded(BACKLOG);
        let mut dispatcher = Dispatcher {
            run,
            results,
            slots: Vec::new(),
            started_early: adopt(run, early),
            next_to_submit: 0,
        };
        for slot in 0..slots.min(run.selection.len()) {
            let (run, early, sender) = (Arc::clone(run), Arc::clone(early), sender.clone());
            let spawned = thread::Builder::new().name("slot".into()).spawn(move || {
                early.wait_until_at_most(slots - 1 - slot);
                run.run_slot(slot as u32, &sender);
            });
            match spawned {
                Ok(thread) => dispatcher.slots.push(thread),
                Err(error) if slot == 0 => return Err(error),
                Err(_) => break,
            }
        }
        Ok(dispatcher)
    }

    pub fn collect(
        &mut self,
        ledger: &mut Ledger,
        display: &mut Display,
        interrupted: &AtomicBool,
    ) -> Ending {
        let settings = &self.run.settings;
        let began = Instant::now();
        (0..WINDOW).for_each(|_| self.submit_next());
        while !ledger.is_complete() {
            let received = self.results.recv_timeout(TICK);
            self.show_warnings(display);
            let stop = if interrupted.load(Ordering::SeqCst) {
                Some(Ending::Interrupted)
            } else {
                let is_late = |limit| began.elapsed() > limit;
                settings
                    .max_time
                    .is_some_and(is_late)
                    .then_some(Ending::MaxTime)
            };
            if let Some(ending) = stop {
                self.run.stopping.store(true, Ordering::SeqCst);
                for done in received.into_iter().chain(self.results.try_iter()) {
                    self.show(done, ledger, display);
                }
                return ending;
            }
            match received {
                Ok(done) => self.show(done, ledger, display),
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Ending::LostTests,
            }
            if Some(ledger.failures) == settings.max_failures {
                return Ending::MaxFailures;
            }
            self.submit_next();
        }
        Ending::Complete
    }

    /// Cancels what still runs. A slot that does not end in time is left to the process's exit.
    pub fn stop(self) {
        self.run.stopping.store(true, Ordering::SeqCst);
        self.run.queue.close();
        self.run.local.cancel.cancel();
        self.run.selection.discovery.pool.stop();
        let deadline = Instant::now() + GRACE;
        loop {
            match self.results.recv_deadline(deadline) {
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => return,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        for slot in self.slots {
            let _already_reported = slot.join();
        }
    }

    fn show(&self, done: Done, ledger: &mut Ledger, display: &mut Display) {
        let expected = self.run.selection.chosen[done.position].expected_seconds();
        display.update(&done.record, expected);
        ledger.enter(done, self.run.settings.reports_passes);
    }

    fn show_warnings(&self, display: &mut Display) {
        let backend = (self.run.backend.iter()).filter(|_| self.run.settings.shows_warnings);
        for warning in backend.flat_map(|it| it.take_warnings()) {
            display.note(&format!("floodlit: warning: {}", text::display(&warning)));
        }
    }

    fn submit_next(&mut self) {
        let mut positions = self.next_to_submit..self.run.selection.len();
        if let Some(position) = positions.find(|it| !self.started_early.contains(it)) {
            let (group, progress) = (self.run.test(position).parallelism_group(), None);
            (self.run.queue).submit(Task { position, progress }, group, false);
        }
        self.next_to_submit = positions.start;
    }
}

/// Has each test that started early join the queue when it ends. Returns their positions.
fn adopt(run: &Shared, early: &Early) -> HashSet<usize> {
    let started = early.close();
    if started.is_empty() {
        return HashSet::new();
    }
    let numbered = started.iter().enumerate();
    let mut numbers: HashMap<_, _> = numbered
        .map(|(number, test)| ((test.suite().id, test.path()), number))
        .collect();
    let mut adopted = HashMap::new();
    for (position, test) in run.selection.tests().enumerate() {
        if let Some(number) = numbers.remove(&(test.suite().id, test.path())) {
            let group = test.parallelism_group().map(str::to_owned);
            adopted.insert(number, (position, group));
        }
    }
    let positions = adopted.values().map(|&(position, _)| position).collect();
    let queue = Arc::clone(&run.queue);
    early.hand_over(move |number, pass| {
        if let Some(&(position, ref group)) = adopted.get(&number) {
            let progress = pass.map(|pass| Box::new(Progress::PassedEarly(pass)));
            queue.submit(Task { position, progress }, group.as_deref(), true);
        }
    });
    positions
}
