//! What outlives a run.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{env, io};

use floodlit_store::StoreError;
use floodlit_worker::Executor;

use crate::cache::deferred::FailedKeys;
use crate::remote::{self, Services};
use crate::run::{self, Event, Finished, RunPlan, Settings};
use crate::{Selection, Store};

/// Can make any number of runs, one after another. They share its stores, its hashes of files and
/// its warm tools.
pub struct Session {
    pub(crate) store: Arc<Store>,
    pub(crate) executor: Arc<Executor>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error("cannot start running tests: {0}")]
    Start(#[from] io::Error),
}

impl Session {
    /// No run of the session has more than `workers` tests running on this machine. Their
    /// temporary folders go into `temporary_folder`, which is the discovery's, or else the system's.
    pub fn new(
        store: Store,
        workers: usize,
        temporary_folder: Option<&Path>,
    ) -> io::Result<Session> {
        let folder = temporary_folder.map_or_else(env::temp_dir, Path::to_owned);
        let executor = Arc::new(Executor::in_folder(
            workers,
            // No verdict waits for the hash of a large file.
            Arc::new(store.files().waiting_at_most(Duration::ZERO)),
            Arc::clone(&store.tables),
            &folder,
        )?);
        let store = Arc::new(store);
        Ok(Session { store, executor })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Settles how each test is to run. It starts nothing, and calls no service.
    pub fn plan(
        &self,
        selection: Selection,
        settings: Settings,
        services: Option<remote::Options>,
    ) -> RunPlan {
        let store = Arc::clone(&self.store);
        RunPlan::new(
            store,
            &self.executor,
            selection,
            settings,
            services.map(Arc::new),
        )
    }

    /// Stops soon after `stop` is set, and sets it itself when a service fails for good.
    pub fn run(
        &self,
        plan: RunPlan,
        stop: &Arc<AtomicBool>,
        listener: &mut dyn FnMut(Event),
    ) -> Result<Finished, RunError> {
        let (options, is_plain) = (plan.services.clone(), plan.settings.plain);
        let connect = |options| {
            Services::connect(
                (options, plan.remote_modes),
                &self.store,
                &plan.selection,
                stop,
            )
        };
        let services = options
            .as_deref()
            .filter(|_| !is_plain)
            .map(connect)
            .transpose()?;
        let mut backends = services
            .as_ref()
            .map_or_else(Default::default, |it| it.backends.clone());
        let failed = Arc::new(FailedKeys::default());
        if options.is_some() && (is_plain || self.store.results.is_none()) {
            backends.team_cache = Some(failed.clone());
        }
        let mut finished = run::execute(plan, &self.executor, backends, stop, listener)?;
        if let Some(aftermath) = services.map(Services::finish) {
            finished.warnings.extend(aftermath.warnings);
            (aftermath.fault.iter()).for_each(|it| listener(Event::ServiceFailed(it)));
        }
        if let Some(options) = options {
            (finished.warnings).extend(remote::forget(&options, &failed.0.lock(), stop));
        }
        Ok(finished)
    }

    /// Ends the warm tools, and gives the store's first fault, which deserves a warning and no more.
    pub fn close(self) -> Result<(), StoreError> {
        drop(self.executor);
        // A slot that did not end in time may still hold the store. Each run has flushed it.
        Arc::into_inner(self.store).map_or(Ok(()), Store::close)
    }
}
