//! The threads that run tests: each takes a test from the queue, and polls it.

use std::cmp::Reverse;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

use crossbeam::channel::Sender;
use floodlit_coordinator::embedded::Queue;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::driver::{Driver, Progress};

/// A test's position in the selection, and what became of it.
pub(super) type Update = (usize, Progress);

struct StartedTest {
    began: Instant,
    /// It is locked for as long as a slot polls it.
    future: Mutex<Fuse<BoxFuture<'static, Option<Progress>>>>,
    /// It held a slot when the run began to stop, and will get no verdict.
    was_stopped: AtomicBool,
}

pub(super) struct Slots {
    driver: Arc<Driver>,
    queue: Arc<Queue<usize>>,
    /// The tests that have been submitted, and not yet concluded. `None` until one is first polled.
    unfinished: Mutex<FxHashMap<usize, Option<Arc<StartedTest>>>>,
    failures: AtomicUsize,
}

/// Puts a test back at the front of the queue, once another machine has answered.
struct Requeue {
    queue: Arc<Queue<usize>>,
    position: usize,
    group: Option<String>,
}

impl Wake for Requeue {
    fn wake(self: Arc<Self>) {
        (self.queue).submit(self.position, self.group.as_deref(), true);
    }
}

impl Slots {
    pub fn new(driver: Arc<Driver>) -> Arc<Slots> {
        let groups = &driver.plan.selection.discovery.parallelism_groups;
        Arc::new(Slots {
            queue: Arc::new(Queue::new(driver.plan.slots, groups)),
            unfinished: Mutex::default(),
            failures: AtomicUsize::new(0),
            driver,
        })
    }

    /// Fails only if not even one thread can be started.
    pub fn start(self: &Arc<Self>, results: Sender<Update>) -> io::Result<Vec<JoinHandle<()>>> {
        let plan = &self.driver.plan;
        let mut threads = (0..plan.slots.min(plan.selection.len())).map(|slot| {
            let (slots, results) = (Arc::clone(self), results.clone());
            let serve = move || slots.serve(slot as u32, &results);
            thread::Builder::new().name("slot".into()).spawn(serve)
        });
        let first = threads.next().transpose()?;
        Ok(Vec::from_iter(
            first.into_iter().chain(threads.map_while(Result::ok)),
        ))
    }

    pub fn submit(&self, position: usize) {
        self.unfinished.lock().insert(position, None);
        let group = self.driver.plan.test(position).parallelism_group();
        self.queue.submit(position, group, false);
    }

    /// No further test starts, and each thread ends when it is idle.
    pub fn close(&self) {
        self.queue.close();
    }

    /// The position and the time of each test that is running, the longest first. A test that waits
    /// for another machine may only be queued there, so it counts only if all such tests fit in
    /// `workers`.
    pub fn running(&self, workers: usize) -> Vec<(usize, Duration)> {
        let unfinished = self.unfinished.lock();
        let started = (unfinished.iter()).filter_map(|(&at, test)| Some((at, test.as_ref()?)));
        let all_fit = started.clone().count() <= workers;
        let mut running: Vec<_> = started
            .filter(|(_, it)| all_fit || it.future.is_locked() || it.was_stopped.load(SeqCst))
            .map(|(position, test)| (position, test.began.elapsed()))
            .collect();
        running.sort_by_key(|&(_, elapsed)| Reverse(elapsed));
        running
    }

    fn serve(&self, slot: u32, results: &Sender<Update>) {
        while let Some((lease, position)) = self.queue.take()
            && !self.driver.is_stopping()
        {
            if let Some(mut progress) = self.poll(position) {
                let mut failed = false;
                if let Progress::Concluded(conclusion) = &mut progress {
                    self.driver.records.set_slot(conclusion, slot);
                    failed = conclusion.record.code.is_failure;
                }
                if results.send((position, progress)).is_err() {
                    return;
                }
                let count_failure = || self.failures.fetch_add(1, SeqCst) + 1;
                if failed && Some(count_failure()) == self.driver.plan.settings.max_failures {
                    self.close();
                }
            }
            self.queue.finish(lease);
        }
    }

    /// `None` while the test waits for another machine, and once the run is stopping. A test that
    /// has ended gives nothing more, however often it is woken.
    fn poll(&self, position: usize) -> Option<Progress> {
        let start = || {
            let test = timed(Arc::clone(&self.driver), position);
            Arc::new(StartedTest {
                began: Instant::now(),
                future: Mutex::new(test.boxed().fuse()),
                was_stopped: AtomicBool::new(false),
            })
        };
        let test =
            Arc::clone((self.unfinished.lock().get_mut(&position)?).get_or_insert_with(start));
        let waker = Waker::from(Arc::new(Requeue {
            queue: Arc::clone(&self.queue),
            position,
            group: (self.driver.plan.test(position).parallelism_group()).map(str::to_owned),
        }));
        let mut future = test.future.lock();
        let Poll::Ready(ended) = future.poll_unpin(&mut Context::from_waker(&waker)) else {
            return None;
        };
        if self.driver.is_stopping() {
            test.was_stopped.store(true, SeqCst);
            return None;
        }
        self.unfinished.lock().remove(&position);
        ended
    }
}

/// A test whose record has no times of its own gets the time that it spent here.
async fn timed(driver: Arc<Driver>, position: usize) -> Option<Progress> {
    let began = Instant::now();
    let ended = AssertUnwindSafe(driver.run_test(position)).catch_unwind();
    let mut progress = ended.await.unwrap_or_else(|_| {
        let reason = "floodlit panicked while it handled the test";
        let test = driver.plan.test(position);
        Some(Progress::Concluded(Box::new(
            driver.records.unresolved(test, reason).into(),
        )))
    })?;
    if let Progress::Concluded(conclusion) = &mut progress
        && let record = &mut conclusion.record
        && record.elapsed.is_none()
    {
        let (elapsed, now) = (began.elapsed(), UNIX_EPOCH.elapsed().unwrap_or_default());
        record.start = Some(now.saturating_sub(elapsed).as_secs_f64());
        record.elapsed = Some(elapsed.as_secs_f64());
    }
    Some(progress)
}
