//! A worker of the fleet.
//!
//! A [`Worker`] keeps a `session` with the coordinator. Each run that it has leases of gets a
//! `run`: `inputs` fetches and lays out its files, and a `host` process runs its jobs among them.

mod host;
mod inputs;
mod run;
mod session;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, io};

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::grpc::{Backoff, Code, Target, describe, is_transient};
use floodlit_store::Blobs;
use tokio::sync::{Mutex, Semaphore, watch};
use tracing::{info, warn};

use crate::sandbox::{Root, remove_tree};
use host::Host;
use session::Session;

pub struct Options {
    pub coordinator: Target,
    pub name: String,
    /// Beside `os` and `arch`.
    pub platform: BTreeMap<String, String>,
    pub slots: NonZeroUsize,
    pub work_dir: PathBuf,
    pub blobs_limit_bytes: u64,
    /// A program and its first arguments. Given a root, a user, a group and a number of slots
    /// as four more, it calls [`crate::sandbox::host`].
    pub host_command: (PathBuf, Vec<OsString>),
}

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
    options: Options,
    blobs: Blobs,
    runs_folder: PathBuf,
    roots_made: AtomicU64,
    slots: Arc<Semaphore>,
    /// Held while fetching a large blob, so that two runs fetch it once.
    fetching: Mutex<()>,
}

impl Worker {
    /// Opens the work folder, and checks that sandboxes can be made here.
    pub async fn new(options: Options) -> Result<Worker, Error> {
        let open = || {
            let blobs = Blobs::open(&options.work_dir.join("blobs"), options.blobs_limit_bytes)?;
            let runs_folder = fs::canonicalize(&options.work_dir)?.join("floodlit-runs");
            if runs_folder.exists() {
                remove_tree(&runs_folder)?;
            }
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(false).create(&runs_folder)?;
            Ok((blobs, runs_folder))
        };
        let (blobs, runs_folder) =
            open().map_err(|error| Error::WorkDir(options.work_dir.clone(), error))?;
        let worker = Worker {
            slots: Arc::new(Semaphore::new(options.slots.get())),
            options,
            blobs,
            runs_folder,
            roots_made: AtomicU64::new(0),
            fetching: Mutex::new(()),
        };
        let root = worker.new_root().map_err(Error::Sandbox)?;
        let host = Host::start(&worker.options, &root, Identity::default()).await;
        host.map_err(Error::Sandbox)?.stop().await;
        Ok(worker)
    }

    /// Works until `drain` is true and the running tests have ended, connecting again for as long
    /// as it takes. Needs tokio's multi-threaded runtime.
    pub async fn serve(self, mut drain: watch::Receiver<bool>) -> Result<(), Error> {
        let worker = Arc::new(self);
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
                    match session.work(drain.clone()).await {
                        Ok(()) => return Ok(()),
                        Err(status) => describe(&status),
                    }
                }
                // The name is taken until the coordinator notices that its last holder is gone.
                Err(status) if is_transient(&status) || status.code() == Code::AlreadyExists => {
                    describe(&status)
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

    fn new_root(&self) -> io::Result<Root> {
        let number = self.roots_made.fetch_add(1, Ordering::Relaxed);
        Root::create(&self.runs_folder.join(number.to_string()))
    }
}
