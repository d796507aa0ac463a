//! One run's queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::types::{Order, RunSpec};

pub(super) type TaskId = u64;

/// What limits where and when a task may run. Tasks that agree on it share a queue, so that
/// finding work never walks past tasks that cannot be taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub group: Option<String>,
    pub avoid: Vec<String>,
    pub only: Option<String>,
    /// The task may be what kills workers. A worker holds one such at a time.
    pub suspect: bool,
}

impl Lane {
    pub fn admits(&self, worker: &String) -> bool {
        !self.avoid.contains(worker) && self.only.as_ref().is_none_or(|only| only == worker)
    }
}

/// The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    rank: u64,
    pub task: TaskId,
}

pub(super) struct Run {
    pub spec: RunSpec,
    pub lanes: BTreeMap<Arc<Lane>, BTreeSet<Place>>,
    /// Leases of each group.
    busy: BTreeMap<String, u32>,
    pub leases: usize,
    pub finished: u64,
    /// Breaks ties between runs.
    pub last_served: u64,
    pub unsuited_since: Option<Duration>,
}

impl Run {
    pub fn new(spec: RunSpec) -> Run {
        Run {
            spec,
            lanes: BTreeMap::new(),
            busy: BTreeMap::new(),
            leases: 0,
            finished: 0,
            last_served: 0,
            unsuited_since: None,
        }
    }

    pub fn place(&self, task: TaskId, expected: Duration, urgent: bool) -> Place {
        let rank = match self.spec.order {
            _ if urgent => 0,
            Order::Submitted => 1,
            Order::LongestFirst => u64::MAX - expected.as_micros().min(1 << 62) as u64,
        };
        Place { rank, task }
    }

    /// Returns the copy of `lane` that its tasks share.
    pub fn push(&mut self, lane: Lane, place: Place) -> Arc<Lane> {
        let lane = match self.lanes.get_key_value(&lane) {
            Some((shared, _)) => shared.clone(),
            None => Arc::new(lane),
        };
        self.lanes.entry(lane.clone()).or_default().insert(place);
        lane
    }

    pub fn remove(&mut self, lane: &Lane, place: Place) {
        if let Some(queue) = self.lanes.get_mut(lane) {
            queue.remove(&place);
            if queue.is_empty() {
                self.lanes.remove(lane);
            }
        }
    }

    pub fn queued(&self) -> usize {
        self.lanes.values().map(BTreeSet::len).sum()
    }

    /// The first task in the lanes that `open` accepts and whose group has room.
    pub fn next(&self, open: impl Fn(&Lane) -> bool) -> Option<Place> {
        self.lanes
            .iter()
            .filter(|(lane, _)| open(lane) && self.has_room(lane))
            .filter_map(|(_, queue)| queue.first().copied())
            .min()
    }

    fn has_room(&self, lane: &Lane) -> bool {
        lane.group.as_ref().is_none_or(|group| {
            let limit = self.spec.groups.get(group).map_or(u32::MAX, |n| *n.max(&1));
            self.busy.get(group).is_none_or(|busy| *busy < limit)
        })
    }

    pub fn count_lease(&mut self, lane: &Lane) {
        self.leases += 1;
        if let Some(group) = &lane.group {
            *self.busy.entry(group.clone()).or_default() += 1;
        }
    }

    pub fn uncount_lease(&mut self, lane: &Lane) {
        self.leases -= 1;
        if let Some(busy) = lane.group.as_ref().and_then(|name| self.busy.get_mut(name)) {
            *busy -= 1;
        }
    }
}
