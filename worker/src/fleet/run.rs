//! One run's leases on this worker, from assignment to outcome.

use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::grpc::fleet::{Identity, Task};
use floodlit_proto::grpc::{Cache, MAX_MESSAGE_BYTES};
use floodlit_proto::{Message as _, Outcome, text};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument as _, debug, info_span};

use super::inputs::{Inputs, TaskError};
use super::resources::Resources;
use crate::sandbox::{Relocation, Sandbox, SandboxError};

/// How often a job is run while inputs keep arriving under it.
const TRIES: usize = 3;
/// The stamp of a newer file is not trusted, so a tool that new would never be warmed.
const SETTLING: Duration = Duration::from_millis(25);
/// Of each end of a log.
const OUTPUT_KEPT_BYTES: usize = 4 << 20;

pub(super) struct Leased {
    pub lease: u64,
    pub task: Task,
    /// Closes when the lease is cancelled.
    pub wanted: watch::Receiver<()>,
}

impl Leased {
    fn is_wanted(&self) -> bool {
        self.wanted.has_changed().is_ok()
    }
}

pub(super) type Finished = (u64, Result<Outcome, TaskError>);

pub(super) struct Run {
    pub worker: Arc<Resources>,
    pub id: u64,
    pub identity: Identity,
    pub cache: Cache,
    pub finished: mpsc::UnboundedSender<Finished>,
}

impl Run {
    /// Ends, and removes the run's files, when `leases` closes.
    pub async fn work(self, mut leases: mpsc::UnboundedReceiver<Leased>) {
        let sandbox = match self.worker.new_sandbox(self.identity) {
            Ok(sandbox) => Arc::new(sandbox),
            Err(error) => {
                let fault = TaskError::Fault(format!("cannot make a folder for the run: {error}"));
                while let Some(leased) = leases.recv().await {
                    self.finished.send((leased.lease, Err(fault.clone()))).ok();
                }
                return;
            }
        };
        let mut inputs = Inputs::new(self.worker.clone(), self.cache.clone());
        let run = Arc::new(self);
        let (ready, startable) = mpsc::unbounded_channel();
        let starter = tokio::spawn(run.clone().start_in_order(sandbox.clone(), startable));
        let mut batch = Vec::new();
        while leases.recv_many(&mut batch, 1024).await > 0 {
            batch.retain(Leased::is_wanted);
            let tasks: Vec<_> = batch.iter().map(|leased| &leased.task).collect();
            let sets = inputs.prefetch(&tasks).await;
            for leased in batch.drain(..).filter(Leased::is_wanted) {
                let brings_tools = inputs.wanted(&leased.task).next().is_some();
                match inputs.lay_out(&sandbox.root, &leased.task, &sets).await {
                    Ok(()) => {
                        let not_before = brings_tools.then(|| Instant::now() + SETTLING);
                        ready.send((leased, not_before)).ok();
                    }
                    Err(error) => drop(run.finished.send((leased.lease, Err(error)))),
                }
            }
        }
        drop(ready);
        starter.await.ok();
        sandbox.stop().await;
        block_in_place(|| drop(sandbox));
    }

    async fn start_in_order(
        self: Arc<Self>,
        sandbox: Arc<Sandbox>,
        mut startable: mpsc::UnboundedReceiver<(Leased, Option<Instant>)>,
    ) {
        let mut running = JoinSet::new();
        while let Some((mut leased, not_before)) = startable.recv().await {
            if let Some(moment) = not_before.filter(|it| *it > Instant::now()) {
                sleep_until(moment).await;
            }
            let slot = tokio::select! {
                biased;
                _ = leased.wanted.changed() => continue,
                slot = self.worker.slots.acquire_arc() => slot,
            };
            let name = leased.task.job.as_ref().map(|job| &job.name);
            let span = info_span!("test", run = self.id, test = name);
            let (run, sandbox) = (self.clone(), sandbox.clone());
            let execute = async move {
                let lease = leased.lease;
                let result = run_task(&sandbox, leased).await;
                drop(slot);
                run.finished.send((lease, result)).ok();
            };
            running.spawn(execute.instrument(span));
            while running.try_join_next().is_some() {}
        }
        while running.join_next().await.is_some() {}
    }
}

async fn run_task(sandbox: &Sandbox, mut leased: Leased) -> Result<Outcome, TaskError> {
    let mut job = leased.task.job.take().unwrap_or_default();
    let relocate = || {
        Relocation::new(
            &text::from_os(sandbox.root.path()),
            &leased.task.whole_paths,
        )
    };
    let relocation = cfg!(windows).then(relocate).transpose();
    let relocation = relocation.map_err(|error| TaskError::Refused(error.to_string()))?;
    relocation.iter().for_each(|it| it.rewrite(&mut job));
    let attempt = leased.task.attempt.unwrap_or_default();
    let mut tries = 0;
    loop {
        tries += 1;
        let ran = sandbox.run(leased.lease, job.clone(), attempt, leased.wanted.changed());
        let (mut outcome, is_disturbed) = match ran.await {
            Ok(ran) => ran,
            Err(SandboxError::Unusable(error)) => return Err(error.into()),
            Err(error) => return Ok(aborted(&error.to_string())),
        };
        if is_disturbed && tries < TRIES && leased.is_wanted() {
            debug!("inputs arrived while it ran; running it again");
            continue;
        }
        if let Some(observation) = &mut outcome.observation {
            observation.incomplete |= is_disturbed;
        }
        if let Some(relocation) = &relocation {
            outcome.output = relocation.restore(&outcome.output);
        }
        debug!(verdict = outcome.verdict().as_str_name(), "ran");
        return Ok(fit_message(outcome));
    }
}

fn aborted(why: &str) -> Outcome {
    Outcome {
        output: why.to_owned(),
        ..Outcome::default()
    }
}

fn fit_message(mut outcome: Outcome) -> Outcome {
    let log = &mut outcome.output;
    if log.len() > 2 * OUTPUT_KEPT_BYTES {
        let boundary = |from: usize| {
            (from..)
                .find(|at| log.is_char_boundary(*at))
                .unwrap_or(from)
        };
        let middle = boundary(OUTPUT_KEPT_BYTES)..boundary(log.len() - OUTPUT_KEPT_BYTES);
        let note = format!("\n[{} bytes were left out by the worker]\n", middle.len());
        log.replace_range(middle, &note);
    }
    match outcome.encoded_len() < MAX_MESSAGE_BYTES - 4096 {
        true => outcome,
        false => aborted("the test's outcome is larger than 16 MiB"),
    }
}
