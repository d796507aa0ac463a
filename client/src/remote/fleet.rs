//! Running attempts on a coordinator's workers, across its restarts.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::env::consts;
use std::sync::Arc;
use std::time::{Duration, Instant};

use floodlit_proto::Job;
use floodlit_proto::grpc::fleet::{Disposition, Identity, OpenRun, Task, TaskResult};
use floodlit_proto::grpc::{
    Backoff, Code, RunResults, RunSender, SharedSet, Status, Target, describe, is_transient,
    open_run,
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::attempt::{RemoteAttempt, RemoteExecutor, RemoteOutcome};
use super::options::{Error, Options};
use super::problems::Problems;
use super::uploads::{Uploads, is_unsendable};
use crate::Selection;
use crate::job::Placement;

/// A test's own inputs go inside its task up to this many, and as a blob beyond.
const MOST_INLINE: usize = 256;
/// For one attempt. A store that loses them more often is too small.
const UPLOAD_TRIES: usize = 4;
/// A call that lasted this long was no failed attempt to reconnect.
const STEADY: Duration = Duration::from_secs(10);

type Waiter = oneshot::Sender<(TaskResult, Option<SharedSet>)>;

pub(super) struct Fleet {
    target: Target,
    open: OpenRun,
    patience: Duration,
    uploads: Uploads,
    problems: Arc<Problems>,
    state: Mutex<State>,
    /// When the run began.
    slots: usize,
    /// There were workers when the run began, and each announced that it observes.
    all_observe: bool,
}

struct State {
    sender: RunSender,
    unfinished: BTreeMap<u64, (Arc<RemoteAttempt>, Waiter)>,
    submitted: u64,
}

impl Fleet {
    pub async fn open(
        target: &Target,
        options: &Options,
        selection: &Selection,
        problems: Arc<Problems>,
    ) -> Result<Arc<Fleet>, Error> {
        let (open, patience) = (opening(options, selection), options.patience);
        // On two sockets, so that results do not wait behind uploads.
        let run = async { open_run(target.connect().await?, open.clone()).await };
        let ((sender, results), cache) = tokio::try_join!(run, options.open_storage(target))
            .map_err(|status| {
                Error::of(&format!("the coordinator at {target}"), target, &status)
            })?;
        if results.opened.workers == 0 {
            let seconds = patience.as_secs();
            problems.warn(format!(
                "no worker of {target} suits this run; tests wait {seconds} s for one, and then run here"
            ));
        }
        let fleet = Arc::new(Fleet {
            target: target.clone(),
            open,
            patience,
            uploads: Uploads::new(cache),
            problems,
            state: Mutex::new(State {
                sender,
                unfinished: BTreeMap::new(),
                submitted: 0,
            }),
            slots: results.opened.slots as usize,
            all_observe: results.opened.observing_workers >= results.opened.workers.max(1),
        });
        tokio::spawn(Arc::clone(&fleet).follow(results));
        Ok(fleet)
    }

    async fn upload_and_run(&self, mut remote: RemoteAttempt) -> Option<RemoteOutcome> {
        if !is_inline(&remote) {
            remote.shared.push(Arc::clone(&remote.own));
        }
        let remote = Arc::new(remote);
        let mut why = "the coordinator keeps losing their files; raise its --max-size".to_owned();
        for _ in 0..UPLOAD_TRIES {
            let epoch = self.uploads.epoch();
            let inline = is_inline(&remote).then_some(&*remote.own);
            match self.uploads.send_bundles(&remote.shared, inline).await {
                Ok(()) => {}
                Err(status) if is_unsendable(&status) => {
                    why = describe(&status);
                    break;
                }
                Err(status) => {
                    self.give_up(&status).await;
                    return None;
                }
            }
            let (result, shared) = self.submit(&remote).await.ok()?;
            match result.disposition() {
                Disposition::Ran => {
                    return Some(RemoteOutcome {
                        outcome: result.outcome?,
                        shared,
                        worker: result.worker,
                    });
                }
                Disposition::MissingBlobs => self.uploads.doubt(epoch),
                Disposition::NoWorker => {
                    if matches!(remote.placement, Placement::First | Placement::Anywhere) {
                        let target = &self.target;
                        let text = format!("tests ran here, since no worker of {target} took them");
                        self.problems.warn(text);
                    }
                    return None;
                }
                Disposition::Poison => {
                    let name = &remote.job.name;
                    (self.problems).warn(format!(
                        "{name} ran here: three workers were lost while they had it"
                    ));
                    return None;
                }
                Disposition::Refused => {
                    why = result.detail;
                    break;
                }
            }
        }
        tracing::debug!(test = remote.job.name, why, "it runs here");
        (self.problems).warn(format!("tests ran here: {why}"));
        None
    }

    fn submit(
        &self,
        remote: &Arc<RemoteAttempt>,
    ) -> oneshot::Receiver<(TaskResult, Option<SharedSet>)> {
        let (waiter, result) = oneshot::channel();
        let mut state = self.state.lock();
        state.submitted += 1;
        let id = state.submitted;
        if !self.problems.is_abandoned() && state.sender.submit(task(id, remote)).is_ok() {
            state.unfinished.insert(id, (Arc::clone(remote), waiter));
        }
        result
    }

    async fn follow(self: Arc<Self>, mut results: RunResults) {
        let mut backoff = Backoff::new(self.patience);
        loop {
            let began = Instant::now();
            let Err(mut status) = self.receive(&mut results).await;
            if began.elapsed() > STEADY.min(self.patience) {
                backoff = Backoff::new(self.patience);
            }
            results = loop {
                if !is_transient(&status) || !backoff.wait().await {
                    return self.give_up(&status).await;
                }
                match self.open_again().await {
                    Ok(results) => break results,
                    Err(again) => status = again,
                }
            };
        }
    }

    async fn receive(&self, results: &mut RunResults) -> Result<Infallible, Status> {
        loop {
            for (result, shared) in results.next().await? {
                let waiting = self.state.lock().unfinished.remove(&result.id);
                waiting.and_then(|(_, waiter)| waiter.send((result, shared)).ok());
            }
        }
    }

    async fn open_again(&self) -> Result<RunResults, Status> {
        let (sender, results) = open_run(self.target.connect().await?, self.open.clone()).await?;
        let mut state = self.state.lock();
        for (id, (remote, _)) in &state.unfinished {
            sender.submit(task(*id, remote))?;
        }
        state.sender = sender;
        Ok(results)
    }

    async fn give_up(&self, status: &Status) {
        let (target, cause) = (&self.target, describe(status));
        let fault = format!("cannot go on with the coordinator at {target}: {cause}");
        // The run was let in, so its token has been replaced since. That need not cost the run.
        match status.code() {
            Code::Unauthenticated => self.problems.abandon(&fault),
            _ => self.problems.give_up(fault).await,
        }
        self.state.lock().unfinished.clear();
    }
}

impl RemoteExecutor for Fleet {
    fn run(&self, remote: RemoteAttempt) -> BoxFuture<'_, Option<RemoteOutcome>> {
        Box::pin(self.upload_and_run(remote))
    }

    fn slots(&self) -> usize {
        self.slots
    }

    fn observes(&self) -> bool {
        cfg!(target_os = "linux") || self.all_observe
    }

    fn can_choose_worker(&self) -> bool {
        true
    }

    fn refute(&self, worker: &str) {
        self.state.lock().sender.refute(worker);
    }
}

fn opening(options: &Options, selection: &Selection) -> OpenRun {
    let discovery = selection.discovery();
    let built_in = [("os", consts::OS), ("arch", consts::ARCH)];
    let built_in = built_in.map(|(name, value)| (name.to_owned(), value.to_owned()));
    OpenRun {
        label: super::reporter::label(selection),
        platform: built_in
            .into_iter()
            .chain(options.platform.clone())
            .collect(),
        groups: discovery.parallelism_groups.clone(),
        patience_seconds: options.patience.as_secs() as u32,
        identity: Some(Identity::of_this_process()),
        ..OpenRun::default()
    }
}

fn is_inline(remote: &RemoteAttempt) -> bool {
    remote.own.files.len() <= MOST_INLINE
}

fn task(id: u64, remote: &RemoteAttempt) -> Task {
    let sets = remote.shared.iter().filter(|it| !it.files.is_empty());
    let (only_worker, avoid_workers) = match remote.placement.clone() {
        Placement::First | Placement::Anywhere => (String::new(), Vec::new()),
        Placement::Only(worker) => (worker, Vec::new()),
        Placement::Avoid(worker) => (String::new(), vec![worker]),
    };
    Task {
        id,
        job: Some(Job::clone(&remote.job)),
        attempt: Some(remote.attempt),
        expected_milliseconds: (remote.expected_seconds * 1000.0) as u32,
        input_sets: sets.map(|bundle| bundle.digest.clone()).collect(),
        inputs: is_inline(remote).then(|| remote.own.to_set()),
        restore_inputs: remote.is_repeat,
        group: remote.group.clone().unwrap_or_default(),
        urgent: remote.is_repeat,
        avoid_workers,
        only_worker,
        whole_paths: remote.whole_paths.clone(),
    }
}
