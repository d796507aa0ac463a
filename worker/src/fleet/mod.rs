//! A worker of the fleet.
//!
//! A [`Worker`] keeps a `session` with the coordinator. Each run that it has leases of gets a
//! `run`: `inputs` fetches and lays out its files, and a sandbox runs its jobs among them.

mod inputs;
mod resources;
mod run;
mod session;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::grpc::{Backoff, Code, describe, is_transient};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::sandbox::{Container, hide_memory};
pub use resources::Options;
use resources::Resources;
use session::Session;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {0}: {1}")]
    WorkDir(PathBuf, io::Error),
    #[error("cannot make a sandbox for tests: {0}")]
    Sandbox(io::Error),
    #[error("{coordinator} refused this worker: {cause}")]
    Refused { coordinator: String, cause: String },
}

pub struct Worker {
    resources: Arc<Resources>,
    has_joined: watch::Sender<bool>,
}

impl Worker {
    /// Opens the work folder, and checks that sandboxes can be made here.
    pub async fn new(options: Options) -> Result<Worker, Error> {
        Worker::open(options, None).await
    }

    /// A worker that makes no namespace, since its container is the sandbox. It puts the clients'
    /// files in folders that the image lacks, and in the `writable` ones.
    pub async fn in_container(options: Options, writable: &[PathBuf]) -> Result<Worker, Error> {
        let container = hide_memory().and_then(|()| Container::open(writable, false));
        Worker::open(options, Some(container.map_err(Error::Sandbox)?)).await
    }

    async fn open(options: Options, container: Option<Arc<Container>>) -> Result<Worker, Error> {
        let work_dir = options.work_dir.clone();
        let resources = Resources::open(options, container);
        let resources = resources.map_err(|it| Error::WorkDir(work_dir, it))?;
        let sandbox = resources
            .new_sandbox(Identity::default())
            .map_err(Error::Sandbox)?;
        sandbox.start().await.map_err(Error::Sandbox)?;
        sandbox.stop().await;
        Ok(Worker {
            resources: Arc::new(resources),
            has_joined: watch::Sender::new(false),
        })
    }

    /// True for as long as it is connected to the coordinator.
    pub fn has_joined(&self) -> watch::Receiver<bool> {
        self.has_joined.subscribe()
    }

    /// Works until `drain` is true and the running tests have ended, connecting again for as long
    /// as it takes. Needs tokio's multi-threaded runtime.
    pub async fn serve(self, mut drain: watch::Receiver<bool>) -> Result<(), Error> {
        let worker = self.resources;
        let coordinator = worker.options.coordinator.to_string();
        let mut backoff = Backoff::new(Duration::MAX);
        let mut last_cause = String::new();
        loop {
            let joining = tokio::select! {
                joining = Session::join(worker.clone()) => joining,
                _ = drain.wait_for(|drain| *drain) => return Ok(()),
            };
            let cause = match joining {
                Ok(session) => {
                    info!(coordinator, name = worker.options.name, "joined");
                    backoff = Backoff::new(Duration::MAX);
                    last_cause.clear();
                    self.has_joined.send_replace(true);
                    let ended = session.work(drain.clone()).await;
                    self.has_joined.send_replace(false);
                    match ended {
                        Ok(()) => return Ok(()),
                        Err(status) => describe(&status),
                    }
                }
                // The name is taken until the coordinator notices that its last holder is gone.
                Err(status) if is_transient(&status) || status.code() == Code::AlreadyExists => {
                    worker.options.coordinator.describe_first_failure(&status)
                }
                Err(status) => {
                    let cause = describe(&status);
                    return Err(Error::Refused { coordinator, cause });
                }
            };
            if cause != last_cause {
                warn!(coordinator, cause, "not connected; trying again");
                last_cause = cause;
            }
            tokio::select! {
                _ = backoff.wait() => {}
                _ = drain.wait_for(|drain| *drain) => return Ok(()),
            }
        }
    }
}
