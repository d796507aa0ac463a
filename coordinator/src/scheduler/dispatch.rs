//! Choosing what each worker gets next.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use super::run::{Lane, TaskId};
use super::{Command, Held, Lease, Scheduler, Standing, Worker, WorkerId};

/// A longer task waits for a free slot: a round trip costs it little, and being held behind
/// another long one would lengthen the run.
const LONGEST_HELD_AHEAD: Duration = Duration::from_secs(2);
/// A straggler has run this much longer than twice its expected time.
const STRAGGLER_GRACE: Duration = Duration::from_secs(3);
/// Leases that an idle worker looks through for one to take over.
const CANDIDATES: usize = 64;

impl Worker {
    fn has_free_slot(&self) -> bool {
        self.running.len() < self.spec.slots
    }

    fn accepts(&self, lane: &Lane) -> bool {
        !(lane.suspect && self.holds_suspect) && lane.admits(&self.spec.name)
    }

    /// Leases per thousand slots, unless it can hold no more.
    fn load(&self) -> Option<usize> {
        let count = self.lease_count();
        (count < self.spec.slots + self.spec.ahead).then(|| count * 1000 / self.spec.slots)
    }
}

impl<T: Clone> Scheduler<T> {
    /// Feeds the least loaded worker first, so that every free slot is filled before any worker
    /// holds tasks ahead.
    pub(super) fn dispatch(&mut self) {
        while self.all_changed || !self.changed.is_empty() {
            let changed = mem::take(&mut self.changed);
            for id in &changed {
                let worker = self.workers.get(id);
                if worker.is_some_and(|it| it.draining && it.lease_count() == 0) {
                    self.workers.remove(id);
                    self.commands.push(Command::Drained { worker: *id });
                }
            }
            let hungry = |id: &WorkerId| {
                let worker = self.workers.get(id)?;
                (self.standing(worker) == Standing::Active).then_some((worker.load()?, *id))
            };
            let mut hungry: BTreeSet<_> = match self.all_changed {
                true => self.workers.keys().filter_map(hungry).collect(),
                false => changed.iter().filter_map(hungry).collect(),
            };
            self.all_changed = false;
            while let Some((_, id)) = hungry.pop_first() {
                if self.feed(id).is_some()
                    && let Some(load) = self.workers[&id].load()
                {
                    hungry.insert((load, id));
                }
            }
        }
    }

    fn feed(&mut self, id: WorkerId) -> Option<()> {
        let worker = &self.workers[&id];
        let task = if let Some(task_id) = self.next_queued(worker) {
            let task = &self.tasks[&task_id];
            if !worker.has_free_slot() && task.expected > LONGEST_HELD_AHEAD {
                return None;
            }
            self.runs.get_mut(&task.run)?.remove(&task.lane, task.place);
            task_id
        } else if !worker.has_free_slot() {
            return None;
        } else if let Some(lease) = self.first_to_take(id, self.movable.iter().rev().copied()) {
            self.cancel(lease)?
        } else {
            let overdue = self.repeatable.range(..(self.now, Lease(0)));
            let lease = self.first_to_take(id, overdue.map(|(_, lease)| *lease))?;
            let held = self.leases.get_mut(&lease)?;
            self.repeatable.remove(&(held.due.take()?, lease));
            held.task
        };
        self.lease(id, task)
    }

    /// From the run that holds the fewest leases.
    fn next_queued(&self, worker: &Worker) -> Option<TaskId> {
        let suited = self
            .runs
            .values()
            .filter(|run| run.spec.suits(&worker.spec));
        let offers = suited.filter_map(|run| {
            let place = run.next(|lane| worker.accepts(lane))?;
            Some((run.leases, run.last_served, place.task))
        });
        offers.min().map(|(_, _, task)| task)
    }

    fn first_to_take(&self, id: WorkerId, leases: impl Iterator<Item = Lease>) -> Option<Lease> {
        let worker = &self.workers[&id];
        leases.take(CANDIDATES).find(|lease| {
            let held = &self.leases[lease];
            let task = &self.tasks[&held.task];
            held.worker != id
                && worker.accepts(&task.lane)
                && self.runs[&task.run].spec.suits(&worker.spec)
        })
    }

    fn lease(&mut self, worker_id: WorkerId, task_id: TaskId) -> Option<()> {
        let lease = Lease(self.new_id());
        let task = self.tasks.get_mut(&task_id)?;
        task.leases.push(lease);
        let run = self.runs.get_mut(&task.run)?;
        run.count_lease(&task.lane);
        run.last_served = lease.0;
        let held = Held {
            task: task_id,
            worker: worker_id,
            due: None,
        };
        self.leases.insert(lease, held);
        self.commands.push(Command::Start {
            worker: worker_id,
            lease,
            run: task.run,
            payload: task.payload.clone(),
        });

        let worker = self.workers.get_mut(&worker_id)?;
        worker.holds_suspect |= task.lane.suspect;
        if worker.has_free_slot() {
            worker.running.insert(lease);
            self.note_started(lease);
        } else {
            worker.waiting.insert(lease);
            // It may have started by the time that it is cancelled, which a group's limit forbids.
            if task.lane.group.is_none() {
                self.movable.insert(lease);
            }
        }
        Some(())
    }

    pub(super) fn note_started(&mut self, lease: Lease) {
        self.movable.remove(&lease);
        let Some(held) = self.leases.get_mut(&lease) else {
            return;
        };
        let task = &self.tasks[&held.task];
        let may_repeat = task.leases.len() == 1 && task.lane.group.is_none() && !task.lane.suspect;
        if may_repeat && self.runs[&task.run].spec.repeat_stragglers {
            let due = (self.now + STRAGGLER_GRACE).saturating_add(task.expected.saturating_mul(2));
            held.due = Some(due);
            self.repeatable.insert((due, lease));
        }
    }
}
