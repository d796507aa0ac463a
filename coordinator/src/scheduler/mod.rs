//! The one scheduler: a state machine with no I/O and no clock.
//!
//! Each method of [`Scheduler`] is an event. After a batch of them, [`Scheduler::commands`] says
//! what to do. Every task leaves exactly once: from [`Scheduler::finish`], in a
//! [`Command::GiveUp`], or with its run.
//!
//! An event costs the logarithm of the number of tasks. Runs, workers and lanes are few, and are
//! scanned.

mod dispatch;
mod run;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use run::{Lane, Place, Run, TaskId};
pub use types::*;

/// A task is suspect once this many workers were lost while holding it. The next loss is its last.
const LOSSES_TO_SUSPECT: u8 = 2;
/// A fault adds this to a worker's blame and a result takes one off, so rare faults are forgiven.
const BLAME_PER_FAULT: u32 = 100;
const BLAME_TO_SET_ASIDE: u32 = 400;
const SET_ASIDE_FOR: Duration = Duration::from_secs(600);

struct Task<T> {
    payload: T,
    run: RunId,
    expected: Duration,
    lane: Arc<Lane>,
    place: Place,
    losses: u8,
    /// Two for a straggler.
    leases: Vec<Lease>,
}

struct Held {
    task: TaskId,
    worker: WorkerId,
    /// When it becomes a straggler.
    due: Option<Duration>,
}

struct Worker {
    spec: WorkerSpec,
    running: BTreeSet<Lease>,
    waiting: BTreeSet<Lease>,
    holds_suspect: bool,
    draining: bool,
    finished: u64,
    blame: u32,
}

impl Worker {
    fn leases(&self) -> impl Iterator<Item = Lease> {
        self.running.iter().chain(&self.waiting).copied()
    }

    fn lease_count(&self) -> usize {
        self.running.len() + self.waiting.len()
    }
}

pub struct Scheduler<T> {
    now: Duration,
    next_id: u64,
    runs: BTreeMap<RunId, Run>,
    tasks: BTreeMap<TaskId, Task<T>>,
    workers: BTreeMap<WorkerId, Worker>,
    leases: BTreeMap<Lease, Held>,
    /// Leases that have not started, and may move to an idle worker.
    movable: BTreeSet<Lease>,
    /// Started leases that may be repeated, by when.
    repeatable: BTreeSet<(Duration, Lease)>,
    /// Until when, by name, so that connecting again does not end it.
    set_aside: BTreeMap<String, Duration>,
    /// Workers that may be able to take more since the last dispatch.
    changed: BTreeSet<WorkerId>,
    all_changed: bool,
    commands: Vec<Command<T>>,
}

impl<T> Default for Scheduler<T> {
    fn default() -> Self {
        Scheduler {
            now: Duration::ZERO,
            next_id: 0,
            runs: BTreeMap::new(),
            tasks: BTreeMap::new(),
            workers: BTreeMap::new(),
            leases: BTreeMap::new(),
            movable: BTreeSet::new(),
            repeatable: BTreeSet::new(),
            set_aside: BTreeMap::new(),
            changed: BTreeSet::new(),
            all_changed: false,
            commands: Vec::new(),
        }
    }
}

impl<T: Clone> Scheduler<T> {
    pub fn open_run(&mut self, spec: RunSpec) -> RunId {
        let id = RunId(self.new_id());
        self.runs.insert(id, Run::new(spec));
        id
    }

    /// Drops the run's tasks and cancels its leases.
    pub fn close_run(&mut self, id: RunId) {
        let of_run = |(lease, held): (&Lease, &Held)| {
            (self.tasks[&held.task].run == id).then_some((*lease, held.task))
        };
        let leased: Vec<_> = self.leases.iter().filter_map(of_run).collect();
        for (lease, _) in &leased {
            self.cancel(*lease);
        }
        let Some(run) = self.runs.remove(&id) else {
            return;
        };
        let queued = run.lanes.values().flatten().map(|place| place.task);
        for task in queued.chain(leased.iter().map(|(_, task)| *task)) {
            self.tasks.remove(&task);
        }
    }

    /// A task of a run that is not open is dropped.
    pub fn submit(&mut self, run_id: RunId, spec: TaskSpec, payload: T) {
        let id = self.new_id();
        let Some(run) = self.runs.get_mut(&run_id) else {
            return;
        };
        let place = run.place(id, spec.expected, spec.urgent);
        let lane = Lane {
            group: spec.group.filter(|name| run.spec.groups.contains_key(name)),
            avoid: spec.avoid,
            only: spec.only,
            suspect: false,
        };
        let task = Task {
            payload,
            run: run_id,
            expected: spec.expected,
            lane: run.push(lane, place),
            place,
            losses: 0,
            leases: Vec::new(),
        };
        self.tasks.insert(id, task);
        self.all_changed = true;
    }

    pub fn add_worker(&mut self, mut spec: WorkerSpec) -> WorkerId {
        let id = WorkerId(self.new_id());
        spec.slots = spec.slots.max(1);
        let worker = Worker {
            spec,
            running: BTreeSet::new(),
            waiting: BTreeSet::new(),
            holds_suspect: false,
            draining: false,
            finished: 0,
            blame: 0,
        };
        self.workers.insert(id, worker);
        self.changed.insert(id);
        id
    }

    /// The worker gets no more leases, and loses those that it has not started.
    pub fn drain_worker(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.get_mut(&id) else {
            return;
        };
        worker.draining = true;
        let waiting: Vec<_> = worker.waiting.iter().copied().collect();
        self.take_back(waiting);
        self.changed.insert(id);
    }

    /// The worker left, died or fell silent. Its tasks go to others.
    pub fn remove_worker(&mut self, id: WorkerId) {
        for lease in self.leases_of(id) {
            let Some(task_id) = self.release(lease) else {
                continue;
            };
            let Some(task) = self.tasks.get_mut(&task_id) else {
                continue;
            };
            task.losses = task.losses.saturating_add(1);
            if task.losses > LOSSES_TO_SUSPECT && task.leases.is_empty() {
                self.give_up(task_id, Reason::Poison);
            } else {
                self.requeue(task_id, None);
            }
        }
        self.workers.remove(&id);
    }

    /// The worker has a result. Returns its task, unless the lease is void or another worker's.
    pub fn finish(&mut self, worker: WorkerId, lease: Lease) -> Option<(RunId, T)> {
        self.leases.get(&lease).filter(|it| it.worker == worker)?;
        let id = self.release(lease)?;
        for twin in self.tasks.get(&id)?.leases.clone() {
            self.cancel(twin);
        }
        let task = self.tasks.remove(&id)?;
        self.runs.get_mut(&task.run)?.finished += 1;
        let worker = self.workers.get_mut(&worker)?;
        worker.finished += 1;
        worker.blame = worker.blame.saturating_sub(1);
        Some((task.run, task.payload))
    }

    /// The worker cannot run the task, by a fault of its own such as a full disk.
    pub fn decline(&mut self, worker: WorkerId, lease: Lease) {
        if self.leases.get(&lease).is_none_or(|it| it.worker != worker) {
            return;
        }
        let name = self.workers[&worker].spec.name.clone();
        if let Some(task) = self.release(lease) {
            self.requeue(task, Some(name));
        }
        self.blame(worker);
    }

    /// A test that the worker of this name failed has passed elsewhere.
    pub fn refute(&mut self, name: &str) {
        let mut workers = self.workers.iter();
        if let Some((&id, _)) = workers.find(|(_, worker)| worker.spec.name == name) {
            self.blame(id);
        }
    }

    /// Time has passed. `now` counts from any fixed moment.
    pub fn tick(&mut self, now: Duration) {
        self.now = now;
        self.set_aside.retain(|_, until| *until > now);
        self.give_up_unplaceable();
        self.all_changed = true;
    }

    /// What to do about the events so far, in order.
    pub fn commands(&mut self) -> Vec<Command<T>> {
        self.dispatch();
        mem::take(&mut self.commands)
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerView<'_>> {
        self.workers.iter().map(|(&id, worker)| WorkerView {
            id,
            spec: &worker.spec,
            standing: self.standing(worker),
            leases: worker.lease_count(),
            finished: worker.finished,
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = RunView> {
        self.runs.iter().map(|(&id, run)| RunView {
            id,
            queued: run.queued(),
            leases: run.leases,
            finished: run.finished,
        })
    }

    fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    fn standing(&self, worker: &Worker) -> Standing {
        if worker.draining {
            Standing::Draining
        } else if self.set_aside.contains_key(&worker.spec.name) {
            Standing::SetAside
        } else {
            Standing::Active
        }
    }

    /// Last first, so that releasing them in turn starts none.
    fn leases_of(&self, worker: WorkerId) -> Vec<Lease> {
        let worker = self.workers.get(&worker);
        let mut leases: Vec<_> = worker.into_iter().flat_map(Worker::leases).collect();
        leases.reverse();
        leases
    }

    fn blame(&mut self, id: WorkerId) {
        let Some(worker) = self.workers.get_mut(&id) else {
            return;
        };
        if self.set_aside.contains_key(&worker.spec.name) {
            return;
        }
        worker.blame += BLAME_PER_FAULT;
        if worker.blame > BLAME_TO_SET_ASIDE {
            worker.blame = 0;
            let name = worker.spec.name.clone();
            self.set_aside
                .insert(name.clone(), self.now + SET_ASIDE_FOR);
            self.commands.push(Command::SetAside { name });
            self.take_back(self.leases_of(id));
        }
    }

    fn take_back(&mut self, leases: Vec<Lease>) {
        for lease in leases {
            if let Some(task) = self.cancel(lease) {
                self.requeue(task, None);
            }
        }
    }

    fn cancel(&mut self, lease: Lease) -> Option<TaskId> {
        let worker = self.leases.get(&lease)?.worker;
        self.commands.push(Command::Cancel { worker, lease });
        self.release(lease)
    }

    /// Forgets a lease. Its task is then in no queue.
    fn release(&mut self, lease: Lease) -> Option<TaskId> {
        let held = self.leases.remove(&lease)?;
        self.movable.remove(&lease);
        if let Some(due) = held.due {
            self.repeatable.remove(&(due, lease));
        }
        let task = self.tasks.get_mut(&held.task)?;
        task.leases.retain(|other| *other != lease);
        self.runs.get_mut(&task.run)?.uncount_lease(&task.lane);
        self.all_changed |= task.lane.group.is_some();
        self.changed.insert(held.worker);

        let worker = self.workers.get_mut(&held.worker)?;
        worker.holds_suspect &= !task.lane.suspect;
        worker.waiting.remove(&lease);
        if worker.running.remove(&lease)
            && let Some(next) = worker.waiting.pop_first()
        {
            worker.running.insert(next);
            self.note_started(next);
        }
        Some(held.task)
    }

    /// Queues a task again, unless another worker still has it.
    fn requeue(&mut self, id: TaskId, avoid: Option<String>) {
        if let Some(task) = self.tasks.get_mut(&id)
            && task.leases.is_empty()
            && let Some(run) = self.runs.get_mut(&task.run)
        {
            let mut lane = Lane::clone(&task.lane);
            lane.suspect = task.losses >= LOSSES_TO_SUSPECT;
            lane.avoid.extend(avoid);
            lane.avoid.sort();
            task.lane = run.push(lane, task.place);
            self.all_changed = true;
        }
    }

    fn give_up(&mut self, id: TaskId, reason: Reason) {
        if let Some(Task { run, payload, .. }) = self.tasks.remove(&id) {
            self.commands.push(Command::GiveUp {
                run,
                payload,
                reason,
            });
        }
    }

    /// Gives up tasks that avoid every suitable worker, and those of runs that waited long enough
    /// for any.
    fn give_up_unplaceable(&mut self) {
        let active: Vec<&Worker> = (self.workers.values())
            .filter(|worker| self.standing(worker) == Standing::Active)
            .collect();
        let mut unplaceable = Vec::new();
        for run in self.runs.values_mut() {
            let suitable = active.iter().filter(|worker| run.spec.suits(&worker.spec));
            let names: Vec<&String> = suitable.map(|worker| &worker.spec.name).collect();
            if names.is_empty() {
                let waited = self.now - *run.unsuited_since.get_or_insert(self.now);
                if run.spec.patience.is_none_or(|patience| waited < patience) {
                    continue;
                }
            } else {
                run.unsuited_since = None;
            }
            run.lanes.retain(|lane, queue| {
                let placeable = names.iter().any(|name| lane.admits(name));
                if !placeable {
                    unplaceable.extend(queue.iter().map(|place| place.task));
                }
                placeable
            });
        }
        for task in unplaceable {
            self.give_up(task, Reason::NoWorker);
        }
    }
}
