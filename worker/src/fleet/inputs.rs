//! Fetching and laying out the inputs of a batch of tasks, in a few round trips for all of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use floodlit_proto::grpc::fleet::Task;
use floodlit_proto::grpc::{Cache, Status, describe};
use floodlit_proto::{Digest, InputSet, Kind, Message as _};
use tokio::task::block_in_place;

use super::Worker;
use crate::sandbox::{LayoutError, Root};

const MAX_SET_BYTES: i64 = 64 << 20;
/// A larger blob goes straight to disk.
const IN_MEMORY_BYTES: i64 = 4 << 20;
/// Fetched before any is laid out, unless the store is small.
const ROUND_BYTES: u64 = 128 << 20;
const MAX_MISSING_REPORTED: usize = 10_000;

/// Why a task gets no outcome.
#[derive(Clone, Debug)]
pub(super) enum Obstacle {
    /// The coordinator lacks these.
    Missing(Vec<Digest>),
    Refused(String),
    /// This worker's own.
    Fault(String),
}

impl From<LayoutError> for Obstacle {
    fn from(error: LayoutError) -> Obstacle {
        match error {
            LayoutError::Refused(text) => Obstacle::Refused(text),
            LayoutError::Fault(text) => Obstacle::Fault(text),
        }
    }
}

impl From<std::io::Error> for Obstacle {
    fn from(error: std::io::Error) -> Obstacle {
        Obstacle::Fault(error.to_string())
    }
}

impl From<Status> for Obstacle {
    fn from(status: Status) -> Obstacle {
        Obstacle::Fault(format!("cannot fetch inputs: {}", describe(&status)))
    }
}

pub(super) struct Inputs {
    worker: Arc<Worker>,
    cache: Cache,
    /// Sets that are in the root.
    laid: HashSet<Digest>,
}

impl Inputs {
    pub fn new(worker: Arc<Worker>, cache: Cache) -> Inputs {
        Inputs {
            worker,
            cache,
            laid: HashSet::new(),
        }
    }

    /// Gets what the tasks will need, so that [`lay_out`](Inputs::lay_out) seldom waits. What
    /// fails here is tried again there, for the task that it concerns.
    pub async fn prefetch(&self, tasks: &[&Task]) -> HashMap<Digest, InputSet> {
        let mut seen = HashSet::new();
        let wanted = tasks.iter().flat_map(|task| self.wanted(task));
        let wanted: Vec<_> = wanted
            .filter(|it| it.size_bytes <= IN_MEMORY_BYTES && seen.insert(*it))
            .cloned()
            .collect();
        let own_files = small_files(tasks.iter().flat_map(|task| &task.inputs));
        self.fetch([wanted.clone(), own_files].concat()).await.ok();
        let read = |digest: Digest| Some((digest.clone(), self.read_set(&digest).ok()??));
        let sets: HashMap<_, _> = wanted.into_iter().filter_map(read).collect();
        self.fetch(small_files(sets.values())).await.ok();
        sets
    }

    pub async fn lay_out(
        &mut self,
        root: &Root,
        task: &Task,
        prefetched: &HashMap<Digest, InputSet>,
    ) -> Result<(), Obstacle> {
        let mut missing = Vec::new();
        for digest in self.wanted(task).cloned().collect::<Vec<_>>() {
            let laid = match prefetched.get(&digest) {
                Some(set) => self.lay_out_set(root, set).await,
                None => self.fetch_and_lay_out(root, &digest).await,
            };
            match laid {
                Ok(()) => drop(self.laid.insert(digest)),
                Err(Obstacle::Missing(digests)) => missing.extend(digests),
                Err(obstacle) => return Err(obstacle),
            }
        }
        if let Some(own) = &task.inputs {
            match self.lay_out_set(root, own).await {
                Err(Obstacle::Missing(digests)) => missing.extend(digests),
                laid => laid?,
            }
        }
        missing.truncate(MAX_MISSING_REPORTED);
        match missing.is_empty() {
            true => Ok(()),
            false => Err(Obstacle::Missing(missing)),
        }
    }

    /// The task's sets that are still to be laid out.
    pub fn wanted<'a>(&self, task: &'a Task) -> impl Iterator<Item = &'a Digest> {
        (task.input_sets.iter()).filter(|digest| task.restore_inputs || !self.laid.contains(digest))
    }

    async fn fetch_and_lay_out(&self, root: &Root, digest: &Digest) -> Result<(), Obstacle> {
        if digest.size_bytes > MAX_SET_BYTES {
            return Err(Obstacle::Refused(
                "an input set is larger than 64 MiB".to_owned(),
            ));
        }
        self.fetch(vec![digest.clone()]).await?;
        let set = self
            .read_set(digest)?
            .ok_or_else(|| Obstacle::Missing(vec![digest.clone()]))?;
        self.lay_out_set(root, &set).await
    }

    fn read_set(&self, digest: &Digest) -> Result<Option<InputSet>, Obstacle> {
        let encoded = block_in_place(|| self.worker.blobs.read(digest))?;
        let set = encoded.map(|it| InputSet::decode(&it[..])).transpose();
        set.map_err(|error| Obstacle::Refused(format!("an input set is malformed: {error}")))
    }

    /// In rounds, since the set may be larger than the store.
    async fn lay_out_set(&self, root: &Root, set: &InputSet) -> Result<(), Obstacle> {
        let blobs = &self.worker.blobs;
        let mut missing = HashSet::new();
        let (mut fewest, mut idle_rounds) = (usize::MAX, 0);
        loop {
            let mut lacking =
                block_in_place(|| root.lay_out(set, |digest, file| blobs.copy_to(digest, file)))?;
            if lacking.is_empty() {
                return Ok(());
            }
            lacking.retain(|digest| !missing.contains(digest));
            if lacking.is_empty() {
                return Err(Obstacle::Missing(missing.into_iter().collect()));
            }
            idle_rounds = if lacking.len() < fewest {
                0
            } else {
                idle_rounds + 1
            };
            fewest = fewest.min(lacking.len());
            if idle_rounds == 3 {
                let text = "blobs are dropped before they are used; raise --max-size";
                return Err(Obstacle::Fault(text.to_owned()));
            }
            missing.extend(self.fetch(lacking).await?);
        }
    }

    /// Stores one round's worth of those that are not stored. Returns those among them that the
    /// coordinator lacks.
    async fn fetch(&self, digests: Vec<Digest>) -> Result<Vec<Digest>, Obstacle> {
        let blobs = &self.worker.blobs;
        let round_bytes = ROUND_BYTES.min(blobs.limit_bytes() / 4);
        let (mut small, mut large, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut seen = HashSet::new();
        for digest in digests
            .iter()
            .filter(|it| seen.insert(*it) && !blobs.contains(it))
        {
            let cost = (digest.size_bytes as u64).max(4096);
            if bytes > 0 && bytes + cost > round_bytes {
                break;
            }
            bytes += cost;
            match digest.size_bytes <= IN_MEMORY_BYTES {
                true => small.push(digest.clone()),
                false => large.push(digest.clone()),
            }
        }
        let found = self.cache.read(&small).await?;
        block_in_place(|| {
            found
                .iter()
                .try_for_each(|(digest, content)| blobs.insert(digest, content))
        })?;
        let mut missing = small;
        missing.retain(|digest| !found.contains_key(digest));
        for digest in large {
            let _alone = self.worker.fetching.lock().await;
            if !blobs.contains(&digest) {
                let staged = blobs.stage(&digest)?;
                match self.cache.read_to_file(&digest, &staged).await? {
                    true => blobs.adopt(&digest, staged)?,
                    false => missing.push(digest),
                }
            }
        }
        Ok(missing)
    }
}

fn small_files<'a>(sets: impl Iterator<Item = &'a InputSet>) -> Vec<Digest> {
    sets.flat_map(|set| &set.inputs)
        .filter(|it| it.kind() == Kind::File && it.sha256.len() == 32)
        .filter(|it| it.size <= IN_MEMORY_BYTES as u64)
        .map(|it| Digest::from_hash(&it.sha256, it.size))
        .collect()
}
