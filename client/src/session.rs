//! What outlives a run.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use floodlit_store::StoreError;
use floodlit_worker::Executor;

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
    /// No run of the session has more than `workers` tests running on this machine.
    pub fn new(store: Store, workers: usize) -> io::Result<Session> {
        let executor = Arc::new(Executor::with_files(workers, Arc::clone(store.files()))?);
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
        RunPlan::new(store, &self.executor, selection, settings, services)
    }

    /// Stops soon after `stop` is set, and sets it itself when a service fails for good.
    pub fn run(
        &self,
        plan: RunPlan,
        stop: &Arc<AtomicBool>,
        listener: &mut dyn FnMut(Event),
    ) -> Result<Finished, RunError> {
        let connect = |options| Services::connect(options, &self.store, &plan.selection, stop);
        let services = plan.services.as_ref().map(connect).transpose()?;
        let backends = services.as_ref().map(|it| it.backends.clone());
        let backends = backends.unwrap_or_default();
        let mut finished = run::execute(plan, &self.executor, backends, stop, listener)?;
        if let Some(aftermath) = services.map(Services::finish) {
            finished.warnings.extend(aftermath.warnings);
            (aftermath.fault.iter()).for_each(|it| listener(Event::ServiceFailed(it)));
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
