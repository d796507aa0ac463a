//! The threads that run tests: each takes a test from the queue, and polls it.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Instant, UNIX_EPOCH};

use crossbeam::channel::Sender;
use floodlit_coordinator::embedded::Queue;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::driver::{Driver, Progress};

/// A test's position in the selection, and what became of it.
pub(super) type Update = (usize, Progress);

type RunningTest = Arc<Mutex<Fuse<BoxFuture<'static, Option<Progress>>>>>;

pub(super) struct Slots {
    driver: Arc<Driver>,
    queue: Arc<Queue<usize>>,
    /// The tests that have been submitted, and not yet concluded. `None` until one is first polled.
    unfinished: Mutex<FxHashMap<usize, Option<RunningTest>>>,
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

    fn serve(&self, slot: u32, results: &Sender<Update>) {
        while let Some((lease, position)) = self.queue.take() {
            if let Some(mut progress) = self.poll(position) {
                let mut failed = false;
                if let Progress::Concluded(conclusion) = &mut progress {
                    self.driver.records.set_slot(conclusion, slot);
                    failed = conclusion.record.code.is_failure;
                }
                if self.driver.is_stopping() || results.send((position, progress)).is_err() {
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

    /// `None` while the test waits for another machine. A test that has ended gives nothing more,
    /// however often it is woken.
    fn poll(&self, position: usize) -> Option<Progress> {
        let start = || {
            let test = timed(Arc::clone(&self.driver), position);
            Arc::new(Mutex::new(test.boxed().fuse()))
        };
        let test =
            Arc::clone((self.unfinished.lock().get_mut(&position)?).get_or_insert_with(start));
        let waker = Waker::from(Arc::new(Requeue {
            queue: Arc::clone(&self.queue),
            position,
            group: (self.driver.plan.test(position).parallelism_group()).map(str::to_owned),
        }));
        let Poll::Ready(ended) = test.lock().poll_unpin(&mut Context::from_waker(&waker)) else {
            return None;
        };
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
