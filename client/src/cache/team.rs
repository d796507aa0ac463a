//! Passes that a team shares through a REAPI action cache.
//!
//! A job's key is the salt of an action that is never executed. Its result has two output files
//! for each of a few passes, the newest first: `N.pass`, a [`SharedPass`], and `N.shared`, the
//! [`InputSet`] of the tools that it read. `N.table` are the fingerprints of the programs that
//! the passes entered. As outputs, they are kept as long as the result is.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use floodlit_inputs::{Evidence, Fact};
use floodlit_proto::grpc::reapi::{Action, ActionResult, Command, OutputFile};
use floodlit_proto::grpc::{Cache, Code, Source, Status, Target, describe, is_transient};
use floodlit_proto::{Digest, InputSet, Message, Sha256, SharedBuild, SharedPass};
use floodlit_store::{Inputs, Key, Roots};
use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, Semaphore, watch};

use crate::affected::{Build, Builds, Judge};
use crate::job::{self, Attempted, Found, PassDetails, PassStore, PlannedJob};
use crate::remote::gather::Gather;
use crate::remote::options::Options;
use crate::remote::problems::Problems;
use crate::remote::uploads::{Uploads, blob};

/// Part of every action, so that another encoding has other entries.
const FORMAT: &str = "floodlit-passes-1";
const PASSES_PER_KEY: usize = 4;
const CALLS_AT_ONCE: usize = 256;
const MAX_BLOB_BYTES: i64 = 16 << 20;
const MAX_TABLE_BYTES: i64 = 128 << 20;
/// The cache may evict any further tables before the result that needs them.
const TABLES_PER_KEY: usize = 32;

/// The digests of a pass, of its shared set, and of the tables of the programs that it entered.
#[derive(Clone)]
struct Entry {
    pass: Digest,
    shared: Digest,
    tables: Vec<Digest>,
}

type Blobs = Result<HashMap<Digest, Vec<u8>>, Status>;
type SharedCell = Arc<OnceCell<Option<Arc<InputSet>>>>;

pub(crate) struct TeamCache {
    runtime: Handle,
    url: String,
    cache: Cache,
    may_write: AtomicBool,
    is_down: AtomicBool,
    /// For one lookup, or one write.
    patience: Duration,
    uploads: Uploads,
    downloads: Arc<Gather<Digest, Blobs>>,
    calls: Semaphore,
    command: (Digest, Source),
    shared_sets: Mutex<HashMap<Digest, SharedCell>>,
    fetched_builds: Mutex<HashMap<Sha256, Arc<OnceCell<Option<()>>>>>,
    /// The passes that a lookup found. They are kept beside a new one.
    others: Mutex<HashMap<Sha256, Vec<Entry>>>,
    /// Each write that is under way holds a receiver.
    writes: watch::Sender<()>,
    problems: Arc<Problems>,
}

impl PassStore for Arc<TeamCache> {
    fn find<'a>(
        &'a self,
        key: &'a Key,
        job: &'a PlannedJob,
        judge: &'a Judge,
    ) -> BoxFuture<'a, Found> {
        let passes = self.runtime.spawn(Arc::clone(self).passes(key.digest));
        let facts = |set| Fact::from_set(job.roots.show_inputs(set));
        let with_evidence = move |(mut pass, shared): (SharedPass, Arc<InputSet>)| {
            let evidence = Evidence {
                own: facts(pass.own.take()?),
                shared: facts(InputSet::clone(&shared)).into(),
                reason: None,
            };
            Some((pass, evidence))
        };
        let describe = |pass: SharedPass, evidence, _| {
            let details = PassDetails {
                failed: pass.failed,
                results: pass.results,
                output: job.roots.show(pass.output),
                seconds: pass.elapsed_seconds,
                used: pass.used.unwrap_or_default(),
                builds: Vec::new(),
            };
            let name = "remote cache".into();
            Attempted::stored(evidence, details, job::Source::TeamCache { name })
        };
        Box::pin(async move {
            let passes = passes.await.ok().flatten().into_iter().flatten();
            let passes: Vec<_> = passes.filter_map(with_evidence).collect();
            for build in passes.iter().flat_map(|(pass, _)| &pass.builds) {
                self.fetch_build(build, &judge.builds).await;
            }
            let found = Found::among(passes, job, judge, describe);
            if found.answers(job) {
                self.others.lock().remove(&key.digest);
            }
            found
        })
    }

    fn add(&self, key: &Key, _: &Roots, inputs: &Inputs, pass: &PassDetails) {
        let shared = inputs.shared.bytes();
        let shared = (Digest::of(shared), Source::Bytes(shared.to_vec().into()));
        let builds = pass
            .builds
            .iter()
            .filter(|it| it.table.bytes().len() as i64 <= MAX_TABLE_BYTES);
        let table = |build: &Build| {
            Digest::from_hash(&build.table.digest, build.table.bytes().len() as u64)
        };
        let tables: Vec<_> = builds
            .clone()
            .map(|it| (table(it), Source::Bytes(it.table.shared_bytes())))
            .collect();
        let pass = blob(&SharedPass {
            builds: builds
                .map(|it| SharedBuild {
                    sha256: it.hash.to_vec(),
                    table: Some(table(it)),
                    origin: Some(it.origin.clone()),
                })
                .collect(),
            own: InputSet::decode(inputs.own.bytes()).ok(),
            output: pass.output.clone(),
            elapsed_seconds: pass.seconds,
            used: Some(pass.used),
            failed: pass.failed,
            results: pass.results.clone(),
            key: key.digest.to_vec(),
            shared: Some(shared.0.clone()),
        });
        let fits = pass.0.size_bytes.max(shared.0.size_bytes) <= MAX_BLOB_BYTES;
        if fits {
            let (this, key) = (Arc::clone(self), key.digest);
            let others = self.others.lock().remove(&key).unwrap_or_default();
            let entry = Entry {
                pass: pass.0.clone(),
                shared: shared.0.clone(),
                tables: tables.iter().map(|it| it.0.clone()).collect(),
            };
            let (entries, blobs) = (
                [vec![entry], others].concat(),
                [vec![pass, shared], tables].concat(),
            );
            self.write(async move { this.store(key, entries, blobs).await });
        }
    }

    /// REAPI cannot delete a result, so one without passes takes its place.
    fn forget(&self, key: &Key) {
        let (this, key) = (Arc::clone(self), key.digest);
        self.others.lock().remove(&key);
        self.write(async move {
            match this.cache.get_action_result(&this.action(key).0).await? {
                Some(result) if !result.output_files.is_empty() => {
                    this.store(key, Vec::new(), Vec::new()).await
                }
                _ => Ok(()),
            }
        });
    }
}

impl TeamCache {
    /// `None`, after a warning, if the storage could not be opened. It needs a tokio runtime.
    pub fn new(
        target: &Target,
        storage: Result<Cache, Status>,
        options: &Options,
        problems: Arc<Problems>,
    ) -> Option<TeamCache> {
        let url = target.to_string();
        let cache = (storage.inspect_err(|status| problems.warn(unusable(&url, status)))).ok()?;
        let abilities = cache.capabilities().cache_capabilities.as_ref();
        let update = abilities.and_then(|it| it.action_cache_update_capabilities);
        let reader = cache.clone();
        let command = Command {
            arguments: vec![FORMAT.to_owned()],
            output_paths: output_paths(),
            ..Command::default()
        };
        Some(TeamCache {
            runtime: Handle::current(),
            url,
            may_write: AtomicBool::new(
                !options.read_only && update.is_none_or(|it| it.update_enabled),
            ),
            is_down: AtomicBool::new(false),
            patience: options.patience,
            uploads: Uploads::new(cache.clone()),
            downloads: Gather::new(move |digests: Vec<Digest>| {
                let reader = reader.clone();
                async move { reader.read(&digests).await }
            }),
            cache,
            calls: Semaphore::new(CALLS_AT_ONCE),
            command: blob(&command),
            shared_sets: Mutex::default(),
            fetched_builds: Mutex::default(),
            others: Mutex::default(),
            writes: watch::Sender::new(()),
            problems,
        })
    }

    /// Returns at once, and does nothing without the right to write.
    fn write(self: &Arc<Self>, write: impl Future<Output = Result<(), Status>> + Send + 'static) {
        if self.may_write.load(Relaxed) {
            let (this, pending) = (Arc::clone(self), self.writes.subscribe());
            self.runtime.spawn(async move {
                if let Some(Err(status)) = this.call(write).await {
                    this.stop_writing(&status);
                }
                drop(pending);
            });
        }
    }

    pub async fn wait_for_writes(&self) {
        if (tokio::time::timeout(self.patience, self.writes.closed()).await).is_err() {
            let text = "some passes were not stored in the team's cache in time";
            self.problems.warn(text.to_owned());
        }
    }

    async fn passes(self: Arc<Self>, key: Sha256) -> Option<Vec<(SharedPass, Arc<InputSet>)>> {
        let found = self.call(self.download(key)).await?;
        let give_up = |status: &Status| {
            if !self.is_down.swap(true, Relaxed) {
                self.problems.warn(unusable(&self.url, status));
            }
        };
        found.inspect_err(give_up).ok()
    }

    fn stop_writing(&self, status: &Status) {
        if self.may_write.swap(false, Relaxed) && !self.is_down.load(Relaxed) {
            self.is_down.store(is_transient(status), Relaxed);
            let (url, cause) = (&self.url, describe(status));
            (self.problems).warn(format!("cannot store results in {url}: {cause}"));
        }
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

    async fn download(&self, key: Sha256) -> Result<Vec<(SharedPass, Arc<InputSet>)>, Status> {
        let (action, _) = self.action(key);
        let result = self.cache.get_action_result(&action).await?;
        let entries = result.as_ref().map(entries).unwrap_or_default();
        let read = |Entry { pass, shared, .. }: &Entry| {
            let (pass, shared) = (
                self.read::<SharedPass>(pass),
                self.shared_set(shared.clone()),
            );
            async move { tokio::try_join!(pass, shared) }
        };
        let found = try_join_all(entries.iter().map(read)).await?;
        let sound = entries
            .into_iter()
            .zip(found)
            .filter_map(|(entry, (pass, shared))| {
                let pass =
                    pass.filter(|it| it.key == key && it.shared.as_ref() == Some(&entry.shared))?;
                let tables = pass
                    .builds
                    .iter()
                    .filter_map(|it| it.table.clone())
                    .collect();
                Some((Entry { tables, ..entry }, (pass, shared?)))
            });
        let (entries, passes): (Vec<_>, _) = sound.unzip();
        if !entries.is_empty() && self.may_write.load(Relaxed) {
            self.others.lock().insert(key, entries);
        }
        Ok(passes)
    }

    /// Downloads a program's table once, unless this machine has it.
    async fn fetch_build(self: &Arc<Self>, build: &SharedBuild, builds: &Builds) -> Option<()> {
        let (hash, origin) = (
            Sha256::try_from(&*build.sha256).ok()?,
            build.origin.clone()?,
        );
        let digest = build
            .table
            .clone()
            .filter(|it| it.is_well_formed() && it.size_bytes <= MAX_TABLE_BYTES)?;
        let cell = Arc::clone(self.fetched_builds.lock().entry(hash).or_default());
        let fetch = || async {
            builds.origin(&hash).is_none().then_some(())?;
            let this = Arc::clone(self);
            let read = async move {
                this.call(this.cache.read(&[digest]))
                    .await?
                    .ok()?
                    .into_values()
                    .next()
            };
            builds.add(hash, self.runtime.spawn(read).await.ok()??, origin);
            Some(())
        };
        *cell.get_or_init(fetch).await
    }

    async fn shared_set(&self, digest: Digest) -> Result<Option<Arc<InputSet>>, Status> {
        let cell = Arc::clone(self.shared_sets.lock().entry(digest.clone()).or_default());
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
        entries: Vec<Entry>,
        mut blobs: Vec<(Digest, Source)>,
    ) -> Result<(), Status> {
        let action = self.action(key);
        let file = |(path, digest): (String, Digest)| OutputFile {
            path,
            digest: Some(digest.into()),
            ..OutputFile::default()
        };
        let entries = &entries[..entries.len().min(PASSES_PER_KEY)];
        let passes = entries
            .iter()
            .flat_map(|it| [it.pass.clone(), it.shared.clone()]);
        let mut tables = Vec::new();
        for table in entries.iter().flat_map(|it| &it.tables) {
            tables.extend((!tables.contains(table)).then(|| table.clone()));
        }
        let files = (0..PASSES_PER_KEY).flat_map(file_names).zip(passes);
        let result = ActionResult {
            output_files: files.chain(table_names().zip(tables)).map(file).collect(),
            ..ActionResult::default()
        };
        // REAPI wants the action and its command stored before their result.
        blobs.extend([self.command.clone(), action.clone()]);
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

fn unusable(url: &str, status: &Status) -> String {
    format!("going on without the cache at {url}: {}", describe(status))
}

fn file_names(number: usize) -> [String; 2] {
    [format!("{number}.pass"), format!("{number}.shared")]
}

fn table_names() -> impl Iterator<Item = String> {
    (0..TABLES_PER_KEY).map(|number| format!("{number}.table"))
}

/// REAPI wants them sorted.
fn output_paths() -> Vec<String> {
    let mut paths: Vec<_> = (0..PASSES_PER_KEY)
        .flat_map(file_names)
        .chain(table_names())
        .collect();
    paths.sort();
    paths
}

fn entries(result: &ActionResult) -> Vec<Entry> {
    let find = |name: String| {
        let file = result.output_files.iter().find(|file| file.path == name)?;
        let digest = Digest::from(file.digest.clone()?);
        (digest.is_well_formed() && digest.size_bytes <= MAX_BLOB_BYTES).then_some(digest)
    };
    let entry = |number| {
        let [pass, shared] = file_names(number);
        Some(Entry {
            pass: find(pass)?,
            shared: find(shared)?,
            tables: Vec::new(),
        })
    };
    (0..PASSES_PER_KEY).filter_map(entry).collect()
}
