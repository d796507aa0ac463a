//! Running tasks in a root, for a worker of the fleet or for an engine's action.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::{Attempt, Job, Observation, Outcome};
use tokio::sync::Mutex;

use super::changes::Moment;
use super::messages::JobRequest;
use super::process::SandboxProcess;
use super::root::{Root, facts, folders_of};

/// Why a job has no outcome.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    #[error("the worker's sandbox ended while the test ran")]
    Ended,
    #[error("the test may have filled the worker's disk")]
    FilledDisk,
    #[error(
        "the worker's container has no folder {0}, and its user may not make it; \
         add the folder above the clients' files to the image, for that user"
    )]
    NoFolder(String),
    #[error(
        "{0} belongs to the worker's container, and tests would change it; take it out of the \
         image, or name it with --writable"
    )]
    NotGiven(String),
    /// The machine's own fault, whatever the job.
    #[error(transparent)]
    Unusable(#[from] io::Error),
}

/// A root, and the process inside it, which is started again whenever it has ended.
pub(crate) struct Sandbox {
    /// With the moment at which it was started.
    process: Mutex<Option<(Arc<SandboxProcess>, Moment)>>,
    /// It calls [`serve`](super::serve) for the root.
    command: Vec<OsString>,
    identity: Identity,
    pub root: Root,
}

impl Sandbox {
    pub fn new(root: Root, command: Vec<OsString>, identity: Identity) -> Sandbox {
        let process = Mutex::default();
        Sandbox {
            process,
            command,
            identity,
            root,
        }
    }

    /// Starts the process now, to learn whether this machine allows it.
    pub async fn start(&self) -> io::Result<()> {
        self.process().await.map(drop)
    }

    /// Also returns whether inputs arrived under the job, which makes its observation untrue.
    pub async fn run(
        &self,
        id: u64,
        job: Job,
        attempt: Attempt,
        cancelled: impl Future,
    ) -> Result<(Outcome, bool), SandboxError> {
        let folders = folders_of(&job);
        self.root.check_folders(&folders)?;
        let ((process, since), started) = (self.process().await?, self.root.now());
        let clock = Instant::now();
        let request = JobRequest {
            id,
            job: Some(job),
            attempt: Some(attempt),
            hashed: self.root.take_hashed(),
        };
        let outcome = process.run(request, cancelled).await;
        self.root.check_folders(&folders)?;
        let mut outcome = outcome.ok_or(SandboxError::Ended)?;
        // The tool may have removed what filled the disk.
        if outcome.output.contains("No space left on device") {
            return Err(SandboxError::FilledDisk);
        }
        let seen = outcome.observation.as_ref();
        let mut is_disturbed = seen.is_some_and(|it| self.root.disturbed(it, started));
        if let Some((tenant, seen)) = self.root.tenant().zip(seen) {
            is_disturbed |= tenant.met_others(facts(seen), clock);
            outcome.image_paths = tenant.image_paths(facts(seen));
        }
        let outdates = |it: &Observation| self.root.outdates(it, since);
        let is_outdated = !is_disturbed && seen.is_some_and(outdates);
        if is_outdated {
            // Its warm tools would go on seeing the files as they were. It ends with its last test.
            (self.process.lock().await).take_if(|current| Arc::ptr_eq(&current.0, &process));
        }
        Ok((outcome, is_disturbed || is_outdated))
    }

    pub async fn stop(&self) {
        if let Some((process, _)) = self.process.lock().await.take() {
            process.stop().await;
        }
    }

    async fn process(&self) -> io::Result<(Arc<SandboxProcess>, Moment)> {
        let mut current = self.process.lock().await;
        match &*current {
            Some(last) if last.0.is_alive() => return Ok(last.clone()),
            Some(last) => last.0.stop().await,
            None => {}
        }
        let since = self.root.now();
        let process = SandboxProcess::start(&self.command, self.identity).await?;
        Ok(current.insert((Arc::new(process), since)).clone())
    }
}
