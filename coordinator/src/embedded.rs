//! The scheduler, driven by threads of one process.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::{Condvar, Mutex};

pub use crate::scheduler::Lease;
use crate::scheduler::{Command, Order, RunId, RunSpec, Scheduler, TaskSpec, WorkerId, WorkerSpec};

/// Hands out tasks in the order submitted, within the limits of slots and parallelism groups.
pub struct Queue<T> {
    /// `None` once closed.
    state: Mutex<Option<State<T>>>,
    changed: Condvar,
}

struct State<T> {
    /// Holds keys of `tasks`, so that a task need not be `Clone`.
    scheduler: Scheduler<u64>,
    run: RunId,
    worker: WorkerId,
    tasks: BTreeMap<u64, T>,
    submitted: u64,
    leased: VecDeque<(Lease, T)>,
}

impl<T: Send> Queue<T> {
    pub fn new(slots: usize, groups: &BTreeMap<String, u32>) -> Queue<T> {
        let mut scheduler = Scheduler::default();
        let run = scheduler.open_run(RunSpec {
            order: Order::Submitted,
            groups: groups.clone(),
            ..RunSpec::default()
        });
        let worker = scheduler.add_worker(WorkerSpec {
            slots,
            ..WorkerSpec::default()
        });
        let state = State {
            scheduler,
            run,
            worker,
            tasks: BTreeMap::new(),
            submitted: 0,
            leased: VecDeque::new(),
        };
        Queue {
            state: Mutex::new(Some(state)),
            changed: Condvar::new(),
        }
    }

    /// An urgent task goes ahead of the rest.
    pub fn submit(&self, task: T, group: Option<&str>, urgent: bool) {
        if let Some(state) = &mut *self.state.lock() {
            let spec = TaskSpec {
                group: group.map(str::to_owned),
                urgent,
                ..TaskSpec::default()
            };
            state.submitted += 1;
            state.tasks.insert(state.submitted, task);
            state.scheduler.submit(state.run, spec, state.submitted);
            self.changed.notify_one();
        }
    }

    /// Waits for a task. `None` once the queue is closed.
    pub fn take(&self) -> Option<(Lease, T)> {
        let mut guard = self.state.lock();
        loop {
            let state = guard.as_mut()?;
            for command in state.scheduler.commands() {
                if let Command::Start { lease, payload, .. } = command {
                    let task = state.tasks.remove(&payload);
                    state.leased.extend(task.map(|task| (lease, task)));
                }
            }
            if let Some(next) = state.leased.pop_front() {
                if !state.leased.is_empty() {
                    self.changed.notify_one();
                }
                return Some(next);
            }
            self.changed.wait(&mut guard);
        }
    }

    pub fn finish(&self, lease: Lease) {
        if let Some(state) = &mut *self.state.lock() {
            state.scheduler.finish(state.worker, lease);
            self.changed.notify_one();
        }
    }

    /// Drops what is queued, and wakes every taker.
    pub fn close(&self) {
        let _dropped_unlocked = self.state.lock().take();
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn keeps_order_but_for_urgent_tasks_and_full_groups() {
        let queue = Queue::new(3, &BTreeMap::from([("gpu".to_owned(), 1)]));
        queue.submit("first on the gpu", Some("gpu"), false);
        queue.submit("second on the gpu", Some("gpu"), false);
        queue.submit("free", None, false);
        queue.submit("urgent", None, true);
        let taken = [(); 3].map(|()| queue.take().unwrap());
        assert_eq!(taken.map(|it| it.1), ["urgent", "first on the gpu", "free"]);
        queue.finish(taken[1].0);
        assert_eq!(queue.take().unwrap().1, "second on the gpu");
    }

    #[test]
    fn threads_take_each_task_once_and_end_on_close() {
        let queue = Queue::new(4, &BTreeMap::new());
        let (sender, results) = std::sync::mpsc::channel();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while let Some((lease, task)) = queue.take() {
                        queue.finish(lease);
                        sender.send(task).unwrap();
                    }
                });
            }
            (0..1000).for_each(|task| queue.submit(task, None, false));
            let mut seen: Vec<i32> = results.iter().take(1000).collect();
            queue.close();
            seen.sort();
            assert_eq!(seen, Vec::from_iter(0..1000));
        });
    }
}
