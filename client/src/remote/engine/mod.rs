//! Running attempts on an outside engine, through the Remote Execution API.
//!
//! Attempts are cut into `batches`. Each becomes an `action`, which is executed until its `response`
//! has results. `floodlit_worker::batch` is the other end.

mod action;
mod batches;
mod response;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use floodlit_proto::grpc::batch::Step;
use floodlit_proto::grpc::{
    Backoff, Cache, Code, Execution, Target, Unanswered, describe, is_transient, retry_delay,
};
use futures_util::future::{BoxFuture, try_join_all};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::{sleep, timeout};

use super::attempt::{RemoteAttempt, RemoteExecutor, RemoteOutcome};
use super::options::{Error, Modes, Options};
use super::problems::Problems;
use super::uploads::{Uploads, is_unsendable};
use crate::Selection;
use action::{Inputs, Program};
use batches::QueuedAttempt;
use response::Response;

/// Each action holds a stream, and servers commonly allow 100 on a socket.
const SOCKETS: usize = 8;
const ACTIONS_AT_ONCE: usize = SOCKETS * 64;
/// Batches are cut when attempts have stopped coming for this long, or have kept coming for that.
const LULL: Duration = Duration::from_millis(50);
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
/// A batch that is not full waits for earlier such ones: this long for one, and four times as long
/// for each more. Otherwise a trickle of tests would cost a slow engine an action each.
const HOLD: Duration = Duration::from_secs(2);
/// An action gives its remaining tests back once it has run for this many times its due.
const OVERRUN: f64 = 2.0;
/// Those are then taken to be so many times longer.
const UNDERESTIMATE: f64 = 4.0;
/// Of an action that fails, though the engine is there and has room.
const TRIES: usize = 4;
/// BuildBox's properties for the user of an action, who is otherwise root.
const ORDINARY_USER: [(&str, &str); 2] = [("unixGID", "1000"), ("unixUID", "1000")];

pub(super) struct Engine {
    url: String,
    platform: BTreeMap<String, String>,
    patience: Duration,
    batch_seconds: f64,
    program: Program,
    cache: Cache,
    uploads: Uploads,
    sockets: Vec<Execution>,
    executed: AtomicUsize,
    turns: Semaphore,
    /// An action runs one test at a time, so it takes one place in each of its tests' groups.
    groups: BTreeMap<String, Semaphore>,
    queue: mpsc::UnboundedSender<QueuedAttempt>,
    /// Why actions cannot run as the engine's default user.
    root_failure: OnceLock<String>,
    /// An action has got as far as its own sandbox.
    has_worked: AtomicBool,
    problems: Arc<Problems>,
}

/// Why a try gave no results.
enum ActionFailure {
    /// It may pass within the run's patience, though no sooner than this.
    Busy(String, Duration),
    Failed(String),
    /// Some of the files cannot be sent.
    Unsendable(String),
    Fatal(String),
}

impl Engine {
    /// An engine that is down ends the run at the first test that needs it, so that there are reports.
    pub async fn open(
        (target, batch_seconds, modes): (&Target, f64, Modes),
        options: &Options,
        selection: &Selection,
        problems: Arc<Problems>,
    ) -> Result<Arc<dyn RemoteExecutor>, Error> {
        let service = format!("the executor at {target}");
        let sockets = try_join_all((0..SOCKETS).map(|_| target.connect()));
        let opened = tokio::try_join!(options.open_storage(target), sockets);
        let (cache, sockets) = match opened.map_err(|status| Error::of(&service, target, &status)) {
            Err(Error::Unreachable(fault)) => {
                return Ok(Arc::new(UnreachableEngine { fault, problems }));
            }
            opened => opened?,
        };
        let abilities = cache.capabilities().execution_capabilities.as_ref();
        if !abilities.is_some_and(|it| it.exec_enabled) {
            return Err(Error::Refused(format!(
                "{target} does not execute actions; check --remote-instance, or use --remote-cache"
            )));
        }
        let program = Program::of_this_process(modes.uses_container).map_err(|error| {
            Error::Refused(format!("cannot send floodlit to {service}: {error}"))
        })?;

        let run = fastrand::u128(..);
        let execution = |socket| Execution::new(socket, &options.instance, run, options.patience);
        let groups = selection.discovery().parallelism_groups.iter();
        let places = |limit: u32| Semaphore::new(limit.max(1) as usize);
        let (queue, arrivals) = mpsc::unbounded_channel();
        let engine = Arc::new(Engine {
            url: target.to_string(),
            platform: options.platform.clone(),
            patience: options.patience,
            batch_seconds,
            program,
            uploads: Uploads::new(cache.clone()),
            cache,
            sockets: sockets.into_iter().map(execution).collect(),
            executed: AtomicUsize::new(0),
            turns: Semaphore::new(ACTIONS_AT_ONCE),
            groups: (groups.map(|(name, limit)| (name.clone(), places(*limit)))).collect(),
            queue,
            root_failure: OnceLock::new(),
            has_worked: AtomicBool::new(false),
            problems,
        });
        tokio::spawn(Arc::clone(&engine).dispatch(arrivals));
        Ok(engine)
    }

    async fn dispatch(self: Arc<Self>, mut arrivals: mpsc::UnboundedReceiver<QueuedAttempt>) {
        let start = |batch| tokio::spawn(Arc::clone(&self).run_batch(batch));
        let mut waiting = Vec::new();
        let (mut small, mut last_sent) = (Vec::<JoinHandle<()>>::new(), Instant::now());
        while !waiting.is_empty() || arrivals.recv_many(&mut waiting, 1).await > 0 {
            let gathering = async {
                while let Ok(Some(test)) = timeout(LULL, arrivals.recv()).await {
                    waiting.push(test);
                }
            };
            timeout(LONGEST_GATHERING, gathering).await.ok();
            let full;
            (full, waiting) = block_in_place(|| batches::cut(waiting, self.batch_seconds));
            full.into_iter().for_each(|batch| drop(start(batch)));
            small.retain(|task| !task.is_finished());
            let hold = |more: usize| HOLD.saturating_mul(4_u32.saturating_pow(more as u32));
            let is_free =
                (small.len().checked_sub(1)).is_none_or(|more| last_sent.elapsed() > hold(more));
            if is_free && !waiting.is_empty() {
                small.push(start(std::mem::take(&mut waiting)));
                last_sent = Instant::now();
            }
        }
    }

    async fn run_batch(self: Arc<Self>, tests: Vec<QueuedAttempt>) {
        // In one order, so that no two batches wait for each other.
        let names: BTreeSet<_> = tests.iter().flat_map(|it| &it.remote.group).collect();
        let groups: Vec<_> = names.iter().flat_map(|it| self.groups.get(*it)).collect();
        let mut places = Vec::new();
        for limit in groups.into_iter().chain([&self.turns]) {
            places.push(limit.acquire().await);
        }

        if self.problems.is_abandoned() {
            return;
        }
        let seconds = self.batch_seconds * OVERRUN;
        let inputs = block_in_place(|| Inputs::of(&tests, &self.program, seconds));
        let (mut backoff, mut failures) = (Backoff::new(self.patience), 0);
        let cause = loop {
            let (epoch, began) = (self.uploads.epoch(), Instant::now());
            let (cause, counts, delay) = match self.execute(&inputs).await {
                Ok(response) => return self.deliver(tests, response),
                Err(ActionFailure::Busy(cause, delay)) => (cause, false, delay),
                Err(ActionFailure::Failed(cause)) => (cause, true, Duration::ZERO),
                Err(ActionFailure::Unsendable(cause)) => {
                    return self.requeue_sendable(tests, &cause).await;
                }
                Err(ActionFailure::Fatal(cause)) => return self.give_up(&cause).await,
            };
            tracing::debug!(tests = tests.len(), cause, "an action gave no results");
            // Engines differ in how they say that a blob is gone.
            self.uploads.doubt(epoch);
            backoff.excuse(began.elapsed());
            failures += usize::from(counts);
            match failures < TRIES && backoff.wait_at_least(delay).await {
                true => {}
                false if counts && self.has_worked.load(Relaxed) => break cause,
                false => return self.give_up(&cause).await,
            }
        };
        self.problems.warn(format!("tests ran here: {cause}"));
    }

    /// The response has results.
    async fn execute(&self, inputs: &Inputs) -> Result<Response, ActionFailure> {
        let mut platform = self.platform.clone();
        let root_failure = self.root_failure.get();
        for (name, value) in ORDINARY_USER.iter().filter(|_| root_failure.is_some()) {
            (platform.entry(name.to_string())).or_insert_with(|| value.to_string());
        }
        let (action, blobs) = inputs.action(platform);
        (self.uploads.send(blobs).await).map_err(|status| match is_unsendable(&status) {
            true => ActionFailure::Unsendable(describe(&status)),
            false => ActionFailure::Fatal(describe(&status)),
        })?;

        let socket = &self.sockets[self.executed.fetch_add(1, Relaxed) % SOCKETS];
        let began = Instant::now();
        let response = tokio::select! {
            response = socket.execute(&action) => response.map_err(classify)?,
            never = self.warn_if_idle() => match never {},
        };
        let response = Response::read(response, &self.cache).await;
        let response = response.map_err(|status| ActionFailure::Fatal(describe(&status)))?;
        let (tests, seconds) = (
            response.results.as_ref().map(BTreeMap::len),
            began.elapsed(),
        );
        tracing::debug!(action.hash, tests, ?seconds, "an action ended");

        if response.results.is_some() || response.exit_code == Step::LayingOut as i32 {
            self.has_worked.store(true, Relaxed);
        }
        if response.was_turned_away() {
            let delay = response.failure.as_ref().map(retry_delay);
            Err(ActionFailure::Busy(
                response.cause(),
                delay.unwrap_or_default(),
            ))
        } else if response.results.is_some() {
            Ok(response)
        } else if response.exit_code == Step::EnteringAsRoot as i32 && root_failure.is_none() {
            self.root_failure.get_or_init(|| response.cause());
            Err(ActionFailure::Busy(response.cause(), Duration::ZERO))
        } else {
            Err(ActionFailure::Failed(response.cause()))
        }
    }

    /// An engine may queue an action for ever, and that looks the same as being busy.
    async fn warn_if_idle(&self) -> Infallible {
        sleep(self.patience).await;
        if !self.has_worked.load(Relaxed) {
            let (url, seconds) = (&self.url, self.patience.as_secs());
            self.problems.warn(format!(
                "still waiting for the executor at {url}, which has finished no action in \
                 {seconds} s; check that it has machines which suit --remote-platform"
            ));
        }
        std::future::pending().await
    }

    fn deliver(&self, tests: Vec<QueuedAttempt>, mut response: Response) {
        let mut results = response.results.take().unwrap_or_default();
        // Each action settles a test, so that none goes round for ever.
        let has_any = results.keys().any(|id| *id < tests.len() as u64);
        let was_cut_off = response.failure.is_some() || !has_any;
        let mut unanswered = Vec::new();
        for (id, test) in (0..).zip(tests) {
            match results.remove(&id) {
                Some(ran) => drop(test.answer.send(ran)),
                None => unanswered.push(test),
            }
        }
        let mut tests = unanswered.into_iter();
        if was_cut_off && let Some(test) = tests.next() {
            let (name, cause) = (&test.remote.job.name, response.cause());
            self.problems.warn(format!("{name} ran here: {cause}"));
        }
        for mut test in tests {
            test.seconds *= if was_cut_off { 1.0 } else { UNDERESTIMATE };
            self.queue.send(test).ok();
        }
    }

    /// Queues again the tests whose files can be sent, unless the fault is with none of them.
    async fn requeue_sendable(&self, tests: Vec<QueuedAttempt>, cause: &str) {
        self.problems.warn(format!("tests ran here: {cause}"));
        let (count, mut sound) = (tests.len(), Vec::new());
        for test in tests {
            let blobs = test.bundles().flat_map(|it| it.contents()).collect();
            if self.uploads.send(blobs).await.is_ok() {
                sound.push(test);
            }
        }
        if sound.len() < count {
            sound.into_iter().for_each(|it| drop(self.queue.send(it)));
        }
    }

    async fn give_up(&self, cause: &str) {
        let mut fault = format!("cannot go on with the executor at {}: {cause}", self.url);
        if let Some(first) = self.root_failure.get()
            && !self.has_worked.load(Relaxed)
        {
            fault += &format!(" (that was with unixUID set; without it, {first})");
        }
        self.problems.give_up(fault).await
    }
}

impl RemoteExecutor for Engine {
    fn run(&self, remote: RemoteAttempt) -> BoxFuture<'_, Option<RemoteOutcome>> {
        let (answer, ran) = oneshot::channel();
        self.queue.send(QueuedAttempt::new(remote, answer)).ok();
        Box::pin(async { ran.await.ok() })
    }
}

fn classify(unanswered: Unanswered) -> ActionFailure {
    match unanswered {
        Unanswered::Gone(status) => ActionFailure::Fatal(describe(&status)),
        Unanswered::Failed(status) => match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                ActionFailure::Fatal(describe(&status))
            }
            _ if is_transient(&status) => {
                ActionFailure::Busy(describe(&status), retry_delay(&status))
            }
            _ => ActionFailure::Failed(describe(&status)),
        },
    }
}

/// An engine that could not be reached when the run began.
struct UnreachableEngine {
    fault: String,
    problems: Arc<Problems>,
}

impl RemoteExecutor for UnreachableEngine {
    fn run(&self, _: RemoteAttempt) -> BoxFuture<'_, Option<RemoteOutcome>> {
        Box::pin(async {
            self.problems.give_up(self.fault.clone()).await;
            None
        })
    }
}
