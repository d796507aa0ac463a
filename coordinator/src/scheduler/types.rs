//! What goes into the scheduler, and what comes out.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u64);

/// One worker's right to run one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lease(pub u64);

/// Properties by name. A worker suits a run when it has every property that the run names.
pub type Platform = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    LongestFirst,
    Submitted,
}

#[derive(Clone, Debug, Default)]
pub struct RunSpec {
    pub order: Order,
    pub platform: Platform,
    /// How many tasks of each parallelism group may be leased at once.
    pub groups: BTreeMap<String, u32>,
    /// Whether a task that is long overdue may run a second time, on an idle worker.
    pub repeat_stragglers: bool,
    /// How long tasks wait while no worker suits the run. `None` is for ever.
    pub patience: Option<Duration>,
}

impl RunSpec {
    pub fn suits(&self, worker: &WorkerSpec) -> bool {
        let mut wanted = self.platform.iter();
        wanted.all(|(name, value)| worker.platform.get(name) == Some(value))
    }
}

#[derive(Clone, Debug, Default)]
pub struct TaskSpec {
    pub expected: Duration,
    /// A name that the run gives no limit for limits nothing.
    pub group: Option<String>,
    /// Goes ahead of the run's other tasks.
    pub urgent: bool,
    /// Names of workers that must not get it.
    pub avoid: Vec<String>,
    /// The name of the one worker that may get it.
    pub only: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct WorkerSpec {
    pub name: String,
    pub platform: Platform,
    pub slots: usize,
    /// Leases that it holds beyond its slots. It starts them in the order given.
    pub ahead: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command<T> {
    Start {
        worker: WorkerId,
        lease: Lease,
        run: RunId,
        payload: T,
    },
    /// The lease is void, and its result will be ignored.
    Cancel { worker: WorkerId, lease: Lease },
    /// The task leaves the scheduler without a result.
    GiveUp {
        run: RunId,
        payload: T,
        reason: Reason,
    },
    /// The worker gets no tasks for a while.
    SetAside { name: String },
    /// A draining worker holds no more leases.
    Drained { worker: WorkerId },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Too many workers were lost while they held it.
    Poison,
    /// No worker suits it.
    NoWorker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Active,
    Draining,
    SetAside,
}

#[derive(Clone, Copy, Debug)]
pub struct WorkerView<'a> {
    pub id: WorkerId,
    pub spec: &'a WorkerSpec,
    pub standing: Standing,
    pub leases: usize,
    pub finished: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct RunView {
    pub id: RunId,
    pub queued: usize,
    pub leases: usize,
    pub finished: u64,
}
