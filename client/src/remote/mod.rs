//! Running tests elsewhere, and sharing their passes.
//!
//! A [`Remote`] is a run's [`Backend`]. It asks the `team`'s cache first, and then has a `Farm`,
//! our `fleet` or an outside `engine`, run the test. `shipping` guesses the `parcel`s of files that it
//! needs, and `settle` checks what it really met against this machine's files, correcting the guess until
//! they agree. A test that is not settled so runs here.

mod engine;
mod errand;
mod fleet;
mod gather;
mod parcel;
mod privacy;
mod programs;
mod settle;
mod shipping;
mod team;
mod tools;
mod unobserved;
mod uploads;
mod whole;

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use floodlit_proto::grpc::{Cache, Status, Target, describe, is_transient};
use floodlit_proto::{Message as _, Outcome, lock};
use floodlit_store::{Key, Roots};
use floodlit_worker::sandbox;
use tokio::runtime::{self, Handle, Runtime};
use tokio::sync::{Semaphore, watch};

use crate::{Backend, Memory, Offer, Reply, Runner, Selection};
use engine::Engine;
use errand::{Farm, Trouble};
use fleet::Fleet;
use settle::Settler;
use shipping::Shipper;
use team::TeamCache;
use whole::Declarer;

/// They only move messages: files are read on [`Disk`]'s threads.
const NETWORK_THREADS: usize = 2;

/// What runs the tests.
pub enum Service {
    Coordinator(Target),
    /// A REAPI executor, and about how long each of its actions should run.
    Engine {
        target: Target,
        batch_seconds: f64,
    },
}

pub struct Options {
    /// Without one, tests run here.
    pub service: Option<Service>,
    /// A REAPI cache, for the team's passes.
    pub cache: Option<Target>,
    pub read_only: bool,
    /// REAPI's instance name.
    pub instance: String,
    /// What a machine must have to run the tests.
    pub platform: BTreeMap<String, String>,
    /// How long a service may be away, or without a worker.
    pub patience: Duration,
}

impl Options {
    /// A pass elsewhere says nothing of this machine's processor or kernel, so its key names the
    /// platform in their place.
    pub fn choose_keys(&self, memory: &Memory) {
        if self.service.is_some() {
            let mut user = sandbox::identity();
            // Of the ids, only whether it is root counts.
            (user.user_id, user.group_id) = (user.user_id.min(1), 0);
            let (user, platform) = (user.encode_to_vec(), &self.platform);
            memory.key_by_platform(&format!("{OS} {ARCH} {user:?} {platform:?}"));
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It may work later.
    #[error("{0}")]
    Unreachable(String),
    /// The flags, the token or the release must change.
    #[error("{0}")]
    Refused(String),
    #[error("cannot start talking to other machines: {0}")]
    Runtime(#[from] io::Error),
}

impl Error {
    /// `service` is such as "the coordinator at URL".
    fn of(service: &str, status: &Status) -> Error {
        let cause = describe(status);
        match is_transient(status) {
            true => Error::Unreachable(format!(
                "cannot reach {service}: {cause}; check the URL, and that it is running"
            )),
            false => Error::Refused(format!("{service} refused this run: {cause}")),
        }
    }
}

/// A run's connections. Dropping it ends the run on the other side.
pub struct Remote {
    runtime: Runtime,
    router: Arc<Router>,
    patience: Duration,
}

/// What went wrong on the way.
pub struct Aftermath {
    /// Why the run was stopped.
    pub fault: Option<String>,
    pub warnings: Vec<String>,
}

struct Router {
    runtime: Handle,
    team: Option<Arc<TeamCache>>,
    settler: Option<Arc<Settler>>,
    trouble: Arc<Trouble>,
    /// Each write to the team's cache holds a receiver.
    writes: watch::Sender<()>,
}

impl Remote {
    /// Sets `stop` if the run cannot go on. A cache that cannot be used only costs a warning.
    pub fn connect(
        options: &Options,
        runner: &Runner,
        selection: &Selection,
        stop: Arc<AtomicBool>,
    ) -> Result<Remote, Error> {
        options.choose_keys(runner.memory());
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(NETWORK_THREADS)
            .enable_all()
            .build()?;
        let (trouble, disk) = (Arc::new(Trouble::new(stop)), Disk::new());
        let farm = open_farm(options, selection, &trouble);
        let team = open_team_cache(options, runner, &disk, &trouble);
        let (farm, team) = runtime.block_on(async { tokio::join!(farm, team) });
        let settler = farm?.map(|farm| {
            let suites = selection.discovery().suites.iter();
            let roots = suites.flat_map(|it| [it.source_root.clone(), it.exec_root.clone()]);
            let files = runner.memory().files();
            let shipper = Shipper::new(Arc::clone(files), roots);
            let declarer = Declarer::new(Arc::clone(files), selection, Arc::clone(&trouble));
            Settler::new(farm, shipper, declarer, Arc::downgrade(&runner.local), disk)
        });
        let router = Arc::new(Router {
            runtime: runtime.handle().clone(),
            team,
            settler,
            trouble,
            writes: watch::Sender::new(()),
        });
        Ok(Remote {
            runtime,
            router,
            patience: options.patience,
        })
    }

    pub fn backend(&self) -> Arc<dyn Backend> {
        self.router.clone()
    }

    /// Takes the warnings so far.
    pub fn warnings(&self) -> Vec<String> {
        self.router.take_warnings()
    }

    /// Waits for the passes that are still being stored, unless the run was stopped.
    pub fn finish(self) -> Aftermath {
        let trouble = &self.router.trouble;
        if !trouble.is_stopped() {
            let written =
                async { tokio::time::timeout(self.patience, self.router.writes.closed()).await };
            if self.runtime.block_on(written).is_err() {
                let text = "some passes were not stored in the team's cache in time";
                trouble.warn(text.to_owned());
            }
        }
        self.runtime.shutdown_background();
        Aftermath {
            fault: trouble.fault(),
            warnings: trouble.take_warnings(),
        }
    }
}

async fn open_farm(
    options: &Options,
    selection: &Selection,
    trouble: &Arc<Trouble>,
) -> Result<Option<Arc<dyn Farm>>, Error> {
    let trouble = Arc::clone(trouble);
    Ok(match &options.service {
        None => None,
        Some(Service::Coordinator(target)) => {
            Some(Fleet::open(target, options, selection, trouble).await?)
        }
        Some(Service::Engine {
            target,
            batch_seconds,
        }) => Some(Engine::open((target, *batch_seconds), options, selection, trouble).await?),
    })
}

async fn open_team_cache(
    options: &Options,
    runner: &Runner,
    disk: &Disk,
    trouble: &Arc<Trouble>,
) -> Option<Arc<TeamCache>> {
    runner.memory().results()?;
    let target = options.cache.as_ref()?;
    let url = target.to_string();
    let cache = open_storage(target, options).await;
    let cache = (cache.inspect_err(|status| trouble.warn(team::unusable(&url, status)))).ok()?;
    let team = TeamCache::new(
        (url, cache, options.patience),
        runner.local.checker(),
        disk.clone(),
        Arc::clone(trouble),
    );
    team.may_write.fetch_and(!options.read_only, Relaxed);
    Some(Arc::new(team))
}

/// On a socket of its own.
async fn open_storage(target: &Target, options: &Options) -> Result<Cache, Status> {
    Cache::new(target.connect().await?, &options.instance, options.patience).await
}

impl Backend for Router {
    fn offer(&self, offer: Offer, reply: Reply) {
        let team = self.team.clone().zip(offer.key);
        let settler = self.settler.clone().filter(|_| offer.may_run_elsewhere);
        if team.is_none() && settler.is_none() {
            return;
        }
        self.runtime.spawn(async move {
            if let Some((team, key)) = team
                && let Some(answer) = team.find(&key, &offer.roots).await
            {
                reply.answer(answer);
            } else if let Some(settler) = settler
                // Boxed, so that a test which waits for the cache holds little memory.
                && let Some(answer) = Box::pin(settler.settle(&offer)).await
            {
                reply.answer(answer);
            }
        });
    }

    fn passed(&self, key: &Key, roots: &Roots, outcome: &Outcome) {
        let team = self.team.clone().filter(|it| it.may_write.load(Relaxed));
        if let Some(write) = team.and_then(|team| team.add(key, roots, outcome)) {
            let pending = self.writes.subscribe();
            self.runtime.spawn(async move {
                write.await;
                drop(pending);
            });
        }
    }

    fn slots(&self) -> usize {
        self.settler.as_ref().map_or(0, |it| it.farm.slots())
    }

    fn take_warnings(&self) -> Vec<String> {
        self.trouble.take_warnings()
    }
}

/// Threads for work on files: one for each core, first come first served.
#[derive(Clone)]
struct Disk(Arc<Semaphore>);

impl Disk {
    fn new() -> Disk {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Disk(Arc::new(Semaphore::new(cores)))
    }

    /// `None` if it panicked.
    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let _turn = self.0.acquire().await.ok()?;
        tokio::task::spawn_blocking(work).await.ok()
    }
}
