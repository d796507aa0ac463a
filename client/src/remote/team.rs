//! Passes that a team shares through a REAPI action cache.
//!
//! A job's key is the salt of an action that is never executed. Its result has two output files
//! for each of a few passes, the newest first: `N.pass`, a [`SharedPass`], and `N.shared`, the
//! [`InputSet`] of the tools that it read. As outputs, they are kept as long as the result is.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use floodlit_proto::grpc::reapi::{Action, ActionResult, Command, OutputFile};
use floodlit_proto::grpc::{Cache, Code, Source, Status, describe};
use floodlit_proto::{
    Digest, InputSet, Message, Observation, Outcome, Sha256, SharedPass, Verdict,
};
use floodlit_store::{Key, Roots};
use tokio::sync::{OnceCell, Semaphore};

use super::errand::Trouble;
use super::gather::Gather;
use super::uploads::Uploads;
use super::{Disk, lock};
use crate::Checker;
use crate::memory::sets;
use crate::run::Answer;

/// Part of every action, so that another encoding has other entries.
const FORMAT: &str = "floodlit-passes-1";
const PASSES_PER_KEY: usize = 4;
const CALLS_AT_ONCE: usize = 256;
const MAX_BLOB_BYTES: i64 = 16 << 20;

/// The digests of a pass, and of its shared set.
type Entry = [Digest; 2];
type Blobs = Result<HashMap<Digest, Vec<u8>>, Status>;
type SharedCell = Arc<OnceCell<Option<Arc<InputSet>>>>;

pub(super) struct TeamCache {
    url: String,
    cache: Cache,
    pub may_write: AtomicBool,
    is_down: AtomicBool,
    /// For one lookup, or one write.
    patience: Duration,
    uploads: Uploads,
    downloads: Arc<Gather<Digest, Blobs>>,
    calls: Semaphore,
    command: (Digest, Source),
    shared_sets: Mutex<HashMap<Digest, SharedCell>>,
    /// Passes that do not stand here, and are kept beside a new one.
    others: Mutex<HashMap<Sha256, Vec<Entry>>>,
    checker: Checker,
    disk: Disk,
    trouble: Arc<Trouble>,
}

impl TeamCache {
    pub fn new(
        (url, cache, patience): (String, Cache, Duration),
        checker: Checker,
        disk: Disk,
        trouble: Arc<Trouble>,
    ) -> TeamCache {
        let abilities = cache.capabilities().cache_capabilities.as_ref();
        let update = abilities.and_then(|it| it.action_cache_update_capabilities);
        let reader = cache.clone();
        let command = Command {
            arguments: vec![FORMAT.to_owned()],
            output_paths: (0..PASSES_PER_KEY).flat_map(file_names).collect(),
            ..Command::default()
        };
        TeamCache {
            url,
            may_write: AtomicBool::new(update.is_none_or(|it| it.update_enabled)),
            is_down: AtomicBool::new(false),
            patience,
            uploads: Uploads::new(cache.clone()),
            downloads: Gather::new(move |digests: Vec<Digest>| {
                let reader = reader.clone();
                async move { reader.read(&digests).await }
            }),
            cache,
            calls: Semaphore::new(CALLS_AT_ONCE),
            command: blob(&command),
            shared_sets: Mutex::default(),
            others: Mutex::default(),
            checker,
            disk,
            trouble,
        }
    }

    /// A pass whose inputs all hold here.
    pub async fn find(self: &Arc<Self>, key: &Key, roots: &Roots) -> Option<Answer> {
        let found = self.call(self.look_up(key, roots)).await?;
        found.unwrap_or_else(|status| {
            if !self.is_down.swap(true, Relaxed) {
                self.trouble.warn(unusable(&self.url, &status));
            }
            None
        })
    }

    /// Encodes at once, and stores when the future is awaited.
    pub fn add(
        self: Arc<Self>,
        key: &Key,
        roots: &Roots,
        outcome: &Outcome,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (own, shared) = sets(outcome.observation.as_ref()?);
        let shared = blob(&roots.hide_inputs(shared));
        let pass = blob(&SharedPass {
            own: Some(roots.hide_inputs(own)),
            output: roots.hide(&outcome.output).into_owned(),
            elapsed_seconds: outcome.elapsed_seconds,
            used: outcome.used,
            key: key.digest.to_vec(),
            shared: Some(shared.0.clone()),
        });
        let key = key.digest;
        let fits = pass.0.size_bytes.max(shared.0.size_bytes) <= MAX_BLOB_BYTES;
        fits.then_some(async move {
            if let Some(Err(status)) = self.call(self.store(key, pass, shared)).await
                && self.may_write.swap(false, Relaxed)
                && !self.is_down.load(Relaxed)
            {
                self.is_down
                    .store(floodlit_proto::grpc::is_transient(&status), Relaxed);
                let (url, cause) = (&self.url, describe(&status));
                (self.trouble).warn(format!("cannot store results in {url}: {cause}"));
            }
        })
    }

    /// `None` once the cache is down.
    async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Option<Result<T, Status>> {
        let _turn = self.calls.acquire().await.ok()?;
        if self.is_down.load(Relaxed) {
            return None;
        }
        let late = |_| Err(Status::deadline_exceeded("it does not answer"));
        let answered = tokio::time::timeout(self.patience, call).await;
        Some(answered.unwrap_or_else(late))
    }

    async fn look_up(self: &Arc<Self>, key: &Key, roots: &Roots) -> Result<Option<Answer>, Status> {
        let (action, _) = self.action(key.digest);
        let result = self.cache.get_action_result(&action).await?;
        let entries = result.as_ref().map(entries).unwrap_or_default();
        let read = |[pass, shared]: &Entry| {
            let (pass, shared) = (
                self.read::<SharedPass>(pass),
                self.shared_set(shared.clone()),
            );
            async move { tokio::try_join!(pass, shared) }
        };
        let found = futures_util::future::try_join_all(entries.iter().map(read)).await?;
        let mut others = Vec::new();
        for (entry, found) in entries.into_iter().zip(found) {
            if let (Some(pass), Some(shared)) = found
                && pass.key == key.digest
                && pass.shared.as_ref() == Some(&entry[1])
            {
                let (this, roots) = (Arc::clone(self), roots.clone());
                let check = move || this.standing(pass, &shared, &roots);
                match self.disk.work(check).await.flatten() {
                    Some(answer) => return Ok(Some(answer)),
                    None => others.push(entry),
                }
            }
        }
        if !others.is_empty() && self.may_write.load(Relaxed) {
            lock(&self.others).insert(key.digest, others);
        }
        Ok(None)
    }

    fn standing(&self, pass: SharedPass, shared: &InputSet, roots: &Roots) -> Option<Answer> {
        let (own, shared) = (
            roots.show_inputs(pass.own?),
            roots.show_inputs(shared.clone()),
        );
        let holds = self.checker.shared_hold(&shared) && self.checker.own_hold(&own);
        holds.then(|| Answer {
            outcome: Outcome {
                verdict: Verdict::Pass.into(),
                output: roots.show(pass.output),
                elapsed_seconds: pass.elapsed_seconds,
                used: pass.used,
                observation: Some(Observation {
                    own: Some(own),
                    shared: Some(shared),
                    ..Observation::default()
                }),
                ..Outcome::default()
            },
            worker: "remote cache".into(),
            slot: 0,
            cached: true,
            explained: false,
        })
    }

    async fn shared_set(&self, digest: Digest) -> Result<Option<Arc<InputSet>>, Status> {
        let cell = Arc::clone(lock(&self.shared_sets).entry(digest.clone()).or_default());
        let read = || async { Ok::<_, Status>(self.read(&digest).await?.map(Arc::new)) };
        cell.get_or_try_init(read).await.cloned()
    }

    /// `None` if it is gone or damaged.
    fn read<M: Message + Default>(
        &self,
        digest: &Digest,
    ) -> impl Future<Output = Result<Option<M>, Status>> + use<M> {
        let (ticket, digest) = (self.downloads.add(digest.clone()), digest.clone());
        async move {
            match ticket.answer().await.as_deref() {
                Some(Ok(blobs)) => Ok(blobs.get(&digest).and_then(|it| M::decode(&it[..]).ok())),
                Some(Err(status)) => Err(status.clone()),
                None => Ok(None),
            }
        }
    }

    async fn store(
        &self,
        key: Sha256,
        pass: (Digest, Source),
        shared: (Digest, Source),
    ) -> Result<(), Status> {
        let action = self.action(key);
        let others = lock(&self.others).remove(&key).unwrap_or_default();
        let entries = [[pass.0.clone(), shared.0.clone()]]
            .into_iter()
            .chain(others);
        let file = |(path, digest): (String, Digest)| OutputFile {
            path,
            digest: Some(digest.into()),
            ..OutputFile::default()
        };
        let names = (0..PASSES_PER_KEY).flat_map(file_names);
        let result = ActionResult {
            output_files: names.zip(entries.flatten()).map(file).collect(),
            ..ActionResult::default()
        };
        // REAPI wants the action and its command stored before their result.
        let blobs = vec![self.command.clone(), action.clone(), pass, shared];
        let attempt = || async {
            self.uploads.send(blobs.clone()).await?;
            (self.cache.update_action_result(&action.0, result.clone())).await
        };
        let epoch = self.uploads.epoch();
        match attempt().await {
            // A blob that an earlier pass brought may have been evicted since.
            Err(status) if matches!(status.code(), Code::FailedPrecondition | Code::NotFound) => {
                self.uploads.doubt(epoch);
                attempt().await
            }
            stored => stored,
        }
    }

    fn action(&self, key: Sha256) -> (Digest, Source) {
        blob(&Action {
            command_digest: Some(self.command.0.clone().into()),
            input_root_digest: Some(Digest::of(b"").into()),
            salt: key.to_vec(),
            ..Action::default()
        })
    }
}

pub(super) fn unusable(url: &str, status: &Status) -> String {
    format!("going on without the cache at {url}: {}", describe(status))
}

pub(crate) fn blob(message: &impl Message) -> (Digest, Source) {
    let encoded = message.encode_to_vec();
    (Digest::of(&encoded), Source::Bytes(encoded.into()))
}

fn file_names(number: usize) -> [String; 2] {
    [format!("{number}.pass"), format!("{number}.shared")]
}

fn entries(result: &ActionResult) -> Vec<Entry> {
    let find = |name: String| {
        let file = result.output_files.iter().find(|file| file.path == name)?;
        let digest = Digest::from(file.digest.clone()?);
        (digest.is_well_formed() && digest.size_bytes <= MAX_BLOB_BYTES).then_some(digest)
    };
    let entry = |number| {
        let [pass, shared] = file_names(number);
        Some([find(pass)?, find(shared)?])
    };
    (0..PASSES_PER_KEY).filter_map(entry).collect()
}
