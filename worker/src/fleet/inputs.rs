//! Fetching and laying out the inputs of a batch of tasks, in a few round trips for all of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use floodlit_inputs::State;
use floodlit_proto::grpc::fleet::Task;
use floodlit_proto::grpc::{Cache, Status, describe};
use floodlit_proto::{Digest, InputSet, Message as _};
use tokio::task::block_in_place;

use super::resources::Resources;
use crate::sandbox::{Holder, LayoutError, Root};

const MAX_SET_BYTES: i64 = 64 << 20;
/// A larger blob goes straight to disk.
const IN_MEMORY_BYTES: i64 = 4 << 20;
/// Fetched before any is laid out, unless the store is small.
const ROUND_BYTES: u64 = 128 << 20;

/// Why a task gets no outcome.
#[derive(Clone, Debug)]
pub(super) enum TaskError {
    /// The coordinator lacks some of its blobs.
    MissingBlobs,
    Refused(String),
    /// This worker's own.
    Fault(String),
    /// Another run in the container has one of its folders.
    Taken(Holder),
}

impl From<LayoutError> for TaskError {
    fn from(error: LayoutError) -> TaskError {
        match error {
            LayoutError::Refused(text) => TaskError::Refused(text),
            LayoutError::Fault(text) => TaskError::Fault(text),
        }
    }
}

impl From<std::io::Error> for TaskError {
    fn from(error: std::io::Error) -> TaskError {
        TaskError::Fault(error.to_string())
    }
}

impl From<Status> for TaskError {
    fn from(status: Status) -> TaskError {
        TaskError::Fault(format!("cannot fetch inputs: {}", describe(&status)))
    }
}

pub(super) struct Inputs {
    worker: Arc<Resources>,
    cache: Cache,
    /// Sets that are in the root.
    laid: HashSet<Digest>,
}

impl Inputs {
    pub fn new(worker: Arc<Resources>, cache: Cache) -> Inputs {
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
    ) -> Result<(), TaskError> {
        for digest in self.wanted(task).cloned().collect::<Vec<_>>() {
            match prefetched.get(&digest) {
                Some(set) => self.lay_out_set(root, set).await?,
                None => self.fetch_and_lay_out(root, &digest).await?,
            }
            self.laid.insert(digest);
        }
        if let Some(own) = &task.inputs {
            self.lay_out_set(root, own).await?;
        }
        let in_the_way = task.job.as_ref().map(|job| root.claim_folders(job));
        (in_the_way.transpose()?.flatten()).map_or(Ok(()), |it| Err(TaskError::Taken(it)))
    }

    /// The task's sets that are still to be laid out.
    pub fn wanted<'a>(&self, task: &'a Task) -> impl Iterator<Item = &'a Digest> {
        (task.input_sets.iter()).filter(|digest| task.restore_inputs || !self.laid.contains(digest))
    }

    async fn fetch_and_lay_out(&self, root: &Root, digest: &Digest) -> Result<(), TaskError> {
        if digest.size_bytes > MAX_SET_BYTES {
            return Err(TaskError::Refused(
                "an input set is larger than 64 MiB".to_owned(),
            ));
        }
        self.fetch(vec![digest.clone()]).await?;
        let set = self.read_set(digest)?.ok_or(TaskError::MissingBlobs)?;
        self.lay_out_set(root, &set).await
    }

    fn read_set(&self, digest: &Digest) -> Result<Option<InputSet>, TaskError> {
        let encoded = block_in_place(|| self.worker.blobs.read(digest))?;
        let set = encoded.map(|it| InputSet::decode(&it[..])).transpose();
        set.map_err(|error| TaskError::Refused(format!("an input set is malformed: {error}")))
    }

    /// In rounds, since the set may be larger than the store.
    async fn lay_out_set(&self, root: &Root, set: &InputSet) -> Result<(), TaskError> {
        if let Some(holder) = block_in_place(|| root.claim(set))? {
            return Err(TaskError::Taken(holder));
        }
        let blobs = &self.worker.blobs;
        let (mut fewest, mut idle_rounds) = (usize::MAX, 0);
        loop {
            let lacking =
                block_in_place(|| root.lay_out(set, |digest, file| blobs.copy_to(digest, file)))?;
            if lacking.is_empty() {
                return Ok(());
            }
            idle_rounds = if lacking.len() < fewest {
                0
            } else {
                idle_rounds + 1
            };
            fewest = fewest.min(lacking.len());
            if idle_rounds == 3 {
                let text = "blobs are dropped before they are used; raise --max-size";
                return Err(TaskError::Fault(text.to_owned()));
            }
            if !self.fetch(lacking).await? {
                return Err(TaskError::MissingBlobs);
            }
        }
    }

    /// Stores one round's worth of those that are not stored. Returns whether the coordinator had
    /// all of them.
    async fn fetch(&self, digests: Vec<Digest>) -> Result<bool, TaskError> {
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
        let mut had_all = small.iter().all(|digest| found.contains_key(digest));
        for digest in large {
            let _alone = self.worker.fetching.lock().await;
            if !blobs.contains(&digest) {
                let staged = blobs.stage(&digest)?;
                match self.cache.read_to_file(&digest, &staged).await? {
                    true => blobs.adopt(&digest, staged)?,
                    false => had_all = false,
                }
            }
        }
        Ok(had_all)
    }
}

fn small_files<'a>(sets: impl Iterator<Item = &'a InputSet>) -> Vec<Digest> {
    sets.flat_map(|set| &set.inputs)
        .filter_map(|input| match State::from(input) {
            State::Content { hash, size, .. } => Some(Digest::from_hash(&hash, size)),
            _ => None,
        })
        .filter(|it| (0..=IN_MEMORY_BYTES).contains(&it.size_bytes))
        .collect()
}
