//! Running tests on other machines.
//!
//! The `runner` sends a job to our `fleet` or to an outside `engine`, with the `bundle`s of files
//! that `shipping` guesses it needs. It has the validator compare what the test met there with this
//! machine's files, and corrects the guess until they agree. A test for which they never do runs
//! here. Where reads cannot be observed, whole `folders` are shipped. The `reporter` tells a
//! coordinator the verdicts.

mod attempt;
mod baseline;
mod bundle;
mod engine;
mod fleet;
mod folders;
pub(crate) mod gather;
pub(crate) mod options;
mod privacy;
pub(crate) mod problems;
pub(crate) mod programs;
mod reporter;
mod runner;
mod shipping;
mod tools;
mod unobserved;
pub(crate) mod uploads;
mod windows_imports;
mod windows_paths;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use floodlit_store::Key;
use tokio::runtime::{self, Runtime};

use crate::cache::team::TeamCache;
#[allow(deprecated)]
pub use crate::compat::Remote;
use crate::job::{Backends, PassStore};
use crate::{Selection, Store};
use attempt::RemoteExecutor;
use engine::Engine;
use fleet::Fleet;
pub use options::{Error, Modes, Options, Service};
use problems::Problems;
pub use reporter::{PendingReport, RunReporter};
use runner::ShippingRunner;

/// They only move messages. Files are read on other threads.
const NETWORK_THREADS: usize = 2;

/// A run's connections. Dropping it ends the run on the other side.
pub(crate) struct Services {
    pub backends: Backends,
    pub runtime: Runtime,
    team_cache: Option<Arc<TeamCache>>,
    problems: Arc<Problems>,
}

/// What went wrong on the way.
pub struct Aftermath {
    /// Why the run was stopped.
    pub fault: Option<String>,
    pub warnings: Vec<String>,
}

impl Services {
    /// Sets `stop` if the run cannot go on. A cache that cannot be used only costs a warning.
    pub fn connect(
        (options, modes): (&Options, Modes),
        store: &Arc<Store>,
        selection: &Selection,
        stop: &Arc<AtomicBool>,
    ) -> Result<Services, Error> {
        let runtime = start_runtime()?;
        let problems = Arc::new(Problems::new(Arc::clone(stop), modes.falls_back));
        let executor = open_executor((options, modes), selection, Arc::clone(&problems));
        let team_cache = open_team_cache(options, Arc::clone(&problems));
        let team_cache = async {
            store.results.as_ref()?;
            team_cache.await
        };
        let (executor, team_cache) = runtime.block_on(async { tokio::join!(executor, team_cache) });
        let executor = match executor {
            Err(Error::Unreachable(fault)) if modes.falls_back => {
                // The service's cache is down with it, which needs no warning of its own.
                if options.has_cache_in_service() {
                    problems.take_warnings();
                }
                problems.abandon(&fault);
                None
            }
            opened => opened?,
        };
        let runner = |executor| {
            let runtime = runtime.handle().clone();
            ShippingRunner::new(executor, runtime, store, selection, Arc::clone(&problems))
        };
        let reported = Arc::clone(&problems);
        let backends = Backends {
            team_cache: team_cache.clone().map(|it| Arc::new(it) as _),
            runner: executor.map(|it| Arc::new(runner(it)) as _),
            take_warnings: Some(Arc::new(move || reported.take_warnings())),
        };
        Ok(Services {
            backends,
            runtime,
            team_cache,
            problems,
        })
    }

    /// Reaches the team's cache, and starts no run.
    pub fn of_cache_only(options: &Options, stop: &Arc<AtomicBool>) -> Result<Services, Error> {
        let (runtime, problems) = (
            start_runtime()?,
            Arc::new(Problems::new(Arc::clone(stop), false)),
        );
        let team_cache = runtime.block_on(open_team_cache(options, Arc::clone(&problems)));
        let backends = Backends {
            team_cache: team_cache.clone().map(|it| Arc::new(it) as _),
            ..Backends::default()
        };
        Ok(Services {
            backends,
            runtime,
            team_cache,
            problems,
        })
    }

    /// Waits for the passes that are still being stored, unless the run was stopped.
    pub fn finish(self) -> Aftermath {
        if let Some(team_cache) = self.team_cache.filter(|_| !self.problems.is_stopped()) {
            self.runtime.block_on(team_cache.wait_for_writes());
        }
        self.runtime.shutdown_background();
        Aftermath {
            fault: self.problems.fault(),
            warnings: self.problems.take_warnings(),
        }
    }
}

/// Ends the team's passes under `keys`, after a run that did not use its cache. Returns warnings.
pub(crate) fn forget(options: &Options, keys: &[Key], stop: &Arc<AtomicBool>) -> Vec<String> {
    if keys.is_empty() || options.read_only || stop.load(SeqCst) {
        return Vec::new();
    }
    match Services::of_cache_only(options, stop) {
        Ok(services) => {
            if let Some(cache) = &services.team_cache {
                keys.iter().for_each(|key| cache.forget(key));
            }
            services.finish().warnings
        }
        Err(error) => vec![error.to_string()],
    }
}

async fn open_team_cache(options: &Options, problems: Arc<Problems>) -> Option<Arc<TeamCache>> {
    let target = options.cache.as_ref()?;
    let storage = options.open_storage(target).await;
    TeamCache::new(target, storage, options, problems).map(Arc::new)
}

fn start_runtime() -> io::Result<Runtime> {
    let mut builder = runtime::Builder::new_multi_thread();
    builder.worker_threads(NETWORK_THREADS).enable_all().build()
}

async fn open_executor(
    (options, modes): (&Options, Modes),
    selection: &Selection,
    problems: Arc<Problems>,
) -> Result<Option<Arc<dyn RemoteExecutor>>, Error> {
    Ok(match &options.service {
        None => None,
        Some(Service::Coordinator(target)) => {
            Some(Fleet::open(target, options, selection, problems).await?)
        }
        Some(Service::Engine {
            target,
            batch_seconds,
        }) => Some(
            Engine::open(
                (target, *batch_seconds, modes),
                options,
                selection,
                problems,
            )
            .await?,
        ),
    })
}
