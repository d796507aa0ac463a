//! Submitted tasks, checked and kept small.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use floodlit_proto::grpc::fleet::Task;
use floodlit_proto::{Digest, Message as _};
use tonic::Status;

use crate::scheduler::TaskSpec;

/// Across all runs.
const QUEUE_BYTES: usize = 2 << 30;
/// About what the scheduler and [`Queued`] need for a task.
const TASK_OVERHEAD_BYTES: usize = 400;
const MAX_INPUT_SETS: usize = 1024;
const MAX_AVOIDED: usize = 64;
const ENVIRONMENTS_REMEMBERED: usize = 256;

/// A count of bytes held, with a limit.
#[derive(Clone, Default)]
pub(super) struct Budget(Arc<AtomicUsize>);

/// Gives its bytes back when dropped.
pub(super) struct Charge(Budget, usize);

impl Budget {
    pub fn charge(&self, bytes: usize, limit: usize) -> Option<Charge> {
        let before = self.0.fetch_add(bytes, Ordering::Relaxed);
        let charge = Charge(self.clone(), bytes);
        (before + bytes <= limit).then_some(charge)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

type Environment = BTreeMap<String, String>;

pub(super) struct Queued {
    pub id: u64,
    pub name: Box<str>,
    /// Most of a job, and the same for most jobs.
    environment: Arc<Environment>,
    /// The encoded task, without the above.
    rest: Box<[u8]>,
    _charge: Charge,
}

impl Queued {
    pub fn task(&self) -> Task {
        let mut task = Task::decode(&self.rest[..]).unwrap_or_default();
        let job = task.job.get_or_insert_default();
        job.name = self.name.to_string();
        job.env = Environment::clone(&self.environment);
        task
    }
}

/// Why a task cannot be run by any worker.
pub(super) fn fault(task: &Task) -> Option<&'static str> {
    if task.job.is_none() {
        Some("the task has no job")
    } else if task.input_sets.len() > MAX_INPUT_SETS {
        Some("the task has more than 1,024 input sets")
    } else if !task.input_sets.iter().all(Digest::is_well_formed) {
        Some("an input set's digest is malformed")
    } else if task.avoid_workers.len() > MAX_AVOIDED {
        Some("the task avoids more than 64 workers")
    } else {
        None
    }
}

/// Compacts the tasks of one run.
pub(super) struct Intake {
    budget: Budget,
    environments: HashSet<Arc<Environment>>,
}

impl Intake {
    pub fn new(budget: Budget) -> Intake {
        Intake {
            budget,
            environments: HashSet::new(),
        }
    }

    pub fn take(&mut self, mut task: Task) -> Result<(TaskSpec, Arc<Queued>), Status> {
        let mut bytes = task.encoded_len() + TASK_OVERHEAD_BYTES;
        let job = task.job.get_or_insert_default();
        let (name, environment) = (std::mem::take(&mut job.name), std::mem::take(&mut job.env));
        let environment = if let Some(known) = self.environments.get(&environment) {
            bytes -= environment
                .iter()
                .map(|(name, value)| name.len() + value.len())
                .sum::<usize>();
            known.clone()
        } else {
            if self.environments.len() == ENVIRONMENTS_REMEMBERED {
                self.environments.clear();
            }
            let environment = Arc::new(environment);
            self.environments.insert(environment.clone());
            environment
        };
        let charge = (self.budget.charge(bytes, QUEUE_BYTES)).ok_or_else(|| {
            Status::resource_exhausted("the coordinator's queue of 2 GiB is full")
        })?;
        let spec = TaskSpec {
            expected: Duration::from_millis(task.expected_milliseconds.into()),
            group: Some(std::mem::take(&mut task.group)).filter(|name| !name.is_empty()),
            urgent: task.urgent,
            avoid: std::mem::take(&mut task.avoid_workers),
            only: Some(std::mem::take(&mut task.only_worker)).filter(|name| !name.is_empty()),
        };
        let queued = Queued {
            id: task.id,
            name: name.into(),
            environment,
            rest: task.encode_to_vec().into(),
            _charge: charge,
        };
        Ok((spec, Arc::new(queued)))
    }
}
