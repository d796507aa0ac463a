//! One run's leases on this worker, from assignment to outcome.

use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::grpc::fleet::{Identity, Task};
use floodlit_proto::grpc::{Cache, MAX_MESSAGE_BYTES};
use floodlit_proto::{Message as _, Outcome, text};
use tokio::sync::{MutexGuard, mpsc, watch};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument as _, debug, info_span};

use super::inputs::{Inputs, TaskError};
use super::resources::Resources;
use crate::sandbox::{Holder, Relocation, Sandbox, SandboxError};

/// How often a job is run while inputs keep arriving under it.
const TRIES: usize = 3;
/// The stamp of a newer file is not trusted, so a tool that new would never be warmed.
const SETTLING: Duration = Duration::from_millis(25);
const BATCH: usize = 1024;
/// Long enough that laying out a compiler again costs little beside it.
const TURN: Duration = Duration::from_secs(20);
/// Long enough for the client to answer a result with the next task.
const IDLE: Duration = Duration::from_millis(250);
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

/// A lease whose inputs are in place. It may not start before the moment, and the `Arc` counts it.
type Startable = (Leased, Option<Instant>, Arc<()>);

impl Run {
    /// Ends, and removes the run's files, when `leases` closes.
    pub async fn work(self, mut leases: mpsc::UnboundedReceiver<Leased>) {
        let (run, mut waiting) = (Arc::new(self), Vec::new());
        let (mut in_the_way, mut is_first) = (None::<Holder>, true);
        while !waiting.is_empty() || leases.recv_many(&mut waiting, BATCH).await > 0 {
            let place = match std::mem::take(&mut is_first) {
                true => None,
                false => Some(run.worker.turns.lock().await),
            };
            if let Some(holder) = in_the_way.take().filter(|_| !leases.is_closed()) {
                debug!(run = run.id, "waiting for folders that another run has");
                holder.ask_to_leave().await;
            }
            match run.worker.new_sandbox(run.identity) {
                Ok(sandbox) => {
                    in_the_way = run
                        .take_turn(sandbox, &mut waiting, &mut leases, place)
                        .await
                }
                Err(error) => {
                    let text = format!("cannot make a folder for the run: {error}");
                    for leased in waiting.drain(..) {
                        let fault = Err(TaskError::Fault(text.clone()));
                        run.finished.send((leased.lease, fault)).ok();
                    }
                }
            }
            if leases.is_closed() {
                return;
            }
        }
    }

    /// Runs leases until the run ends, another run needs its folders, or it needs another's, which
    /// it then returns. It gives up all its folders, so that no two runs wait for each other.
    async fn take_turn(
        self: &Arc<Self>,
        sandbox: Sandbox,
        waiting: &mut Vec<Leased>,
        leases: &mut mpsc::UnboundedReceiver<Leased>,
        mut place: Option<MutexGuard<'_, ()>>,
    ) -> Option<Holder> {
        let (sandbox, unfinished) = (Arc::new(sandbox), Arc::new(()));
        let mut inputs = Inputs::new(self.worker.clone(), self.cache.clone());
        let (ready, startable) = mpsc::unbounded_channel();
        let starter = tokio::spawn(self.clone().start_in_order(sandbox.clone(), startable));
        let in_the_way = 'turn: loop {
            waiting.retain(Leased::is_wanted);
            let tasks: Vec<_> = waiting.iter().map(|leased| &leased.task).collect();
            let sets = inputs.prefetch(&tasks).await;
            let mut batch = std::mem::take(waiting)
                .into_iter()
                .filter(Leased::is_wanted);
            while let Some(leased) = batch.next() {
                let brings_tools = inputs.wanted(&leased.task).next().is_some();
                match inputs.lay_out(&sandbox.root, &leased.task, &sets).await {
                    Ok(()) => {
                        let not_before = brings_tools.then(|| Instant::now() + SETTLING);
                        ready.send((leased, not_before, unfinished.clone())).ok();
                    }
                    Err(TaskError::Taken(holder)) => {
                        waiting.extend([leased].into_iter().chain(batch));
                        break 'turn Some(holder);
                    }
                    Err(error) => drop(self.finished.send((leased.lease, Err(error)))),
                }
            }
            place = None;
            tokio::select! {
                biased;
                () = end_of_turn(&sandbox, &unfinished) => break None,
                count = leases.recv_many(waiting, BATCH) => if count == 0 { break None },
            }
        };
        drop((ready, place));
        starter.await.ok();
        sandbox.stop().await;
        block_in_place(|| drop(sandbox));
        in_the_way
    }

    async fn start_in_order(
        self: Arc<Self>,
        sandbox: Arc<Sandbox>,
        mut startable: mpsc::UnboundedReceiver<Startable>,
    ) {
        let mut running = JoinSet::new();
        while let Some((mut leased, not_before, unfinished)) = startable.recv().await {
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
                if let Some(attempt) = leased.task.attempt.as_mut().filter(|_| cfg!(windows)) {
                    attempt.observe &= run.worker.observes;
                }
                let result = run_task(&sandbox, leased).await;
                drop((slot, unfinished));
                run.finished.send((lease, result)).ok();
            };
            running.spawn(execute.instrument(span));
            while running.try_join_next().is_some() {}
        }
        while running.join_next().await.is_some() {}
    }
}

/// Once another run waits for its folders, a turn ends when it is idle or has lasted long enough.
async fn end_of_turn(sandbox: &Sandbox, unfinished: &Arc<()>) {
    let since = sandbox.root.wanted().await;
    let mut was_idle = false;
    while since.elapsed() < TURN {
        let is_idle = Arc::strong_count(unfinished) == 1;
        if std::mem::replace(&mut was_idle, is_idle) && is_idle {
            return;
        }
        sleep(IDLE).await;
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
            Err(error @ (SandboxError::NoFolder(_) | SandboxError::NotGiven(_))) => {
                return Err(TaskError::Refused(error.to_string()));
            }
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
            (outcome.observation.iter_mut()).for_each(|it| relocation.restore_facts(it, &job));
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
