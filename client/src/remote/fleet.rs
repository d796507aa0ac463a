//! Running errands on a coordinator's workers, across its restarts.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::env::consts;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use floodlit_proto::Job;
use floodlit_proto::grpc::fleet::{Disposition, OpenRun, Task, TaskResult};
use floodlit_proto::grpc::{
    Backoff, RunResults, RunSender, SharedSet, Status, Target, describe, is_transient, open_run,
};
use floodlit_worker::sandbox;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::errand::{Errand, Farm, Placement, Ran, Trouble};
use super::uploads::{Uploads, is_unsendable};
use super::{Error, Options, lock, open_storage};
use crate::Selection;

/// A test's own inputs go inside its task up to this many, and as a blob beyond.
const MOST_INLINE: usize = 256;
/// For one errand. A store that loses them more often is too small.
const UPLOAD_TRIES: usize = 4;
/// A call that lasted this long was no failed attempt to reconnect.
const STEADY: Duration = Duration::from_secs(10);

type Waiter = oneshot::Sender<(TaskResult, Option<SharedSet>)>;

pub(super) struct Fleet {
    target: Target,
    open: OpenRun,
    patience: Duration,
    uploads: Uploads,
    trouble: Arc<Trouble>,
    state: Mutex<State>,
    /// When the run began.
    slots: usize,
}

struct State {
    sender: RunSender,
    unfinished: BTreeMap<u64, (Arc<Errand>, Waiter)>,
    submitted: u64,
}

impl Fleet {
    pub async fn open(
        target: &Target,
        options: &Options,
        selection: &Selection,
        trouble: Arc<Trouble>,
    ) -> Result<Arc<Fleet>, Error> {
        let (open, patience) = (opening(options, selection), options.patience);
        // On two sockets, so that results do not wait behind uploads.
        let run = async { open_run(target.connect().await?, open.clone()).await };
        let ((sender, results), cache) = tokio::try_join!(run, open_storage(target, options))
            .map_err(|status| Error::of(&format!("the coordinator at {target}"), &status))?;
        if results.opened.workers == 0 {
            let seconds = patience.as_secs();
            trouble.warn(format!(
                "no worker of {target} suits this run; tests wait {seconds} s for one, and then run here"
            ));
        }
        let fleet = Arc::new(Fleet {
            target: target.clone(),
            open,
            patience,
            uploads: Uploads::new(cache),
            trouble,
            state: Mutex::new(State {
                sender,
                unfinished: BTreeMap::new(),
                submitted: 0,
            }),
            slots: results.opened.slots as usize,
        });
        tokio::spawn(Arc::clone(&fleet).follow(results));
        Ok(fleet)
    }

    async fn see_through(&self, mut errand: Errand) -> Option<Ran> {
        if !is_inline(&errand) {
            errand.shared.push(Arc::clone(&errand.own));
        }
        let errand = Arc::new(errand);
        let mut why = "the coordinator keeps losing their files; raise its --max-size".to_owned();
        for _ in 0..UPLOAD_TRIES {
            let epoch = self.uploads.epoch();
            let inline = is_inline(&errand).then_some(&*errand.own);
            match self.uploads.send_parcels(&errand.shared, inline).await {
                Ok(()) => {}
                Err(status) if is_unsendable(&status) => {
                    why = describe(&status);
                    break;
                }
                Err(status) => return self.give_up(&status).await,
            }
            let (result, shared) = self.submit(&errand).await.ok()?;
            match result.disposition() {
                Disposition::Ran => {
                    return Some(Ran {
                        outcome: result.outcome?,
                        shared,
                        worker: result.worker,
                    });
                }
                Disposition::MissingBlobs => self.uploads.doubt(epoch),
                Disposition::NoWorker => {
                    if matches!(errand.placement, Placement::Anywhere) {
                        let target = &self.target;
                        let text = format!("tests ran here, since no worker of {target} took them");
                        self.trouble.warn(text);
                    }
                    return None;
                }
                Disposition::Poison => {
                    let name = &errand.job.name;
                    (self.trouble).warn(format!(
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
        tracing::debug!(test = errand.job.name, why, "it runs here");
        (self.trouble).warn(format!("tests ran here: {why}"));
        None
    }

    fn submit(&self, errand: &Arc<Errand>) -> oneshot::Receiver<(TaskResult, Option<SharedSet>)> {
        let (waiter, result) = oneshot::channel();
        let mut state = lock(&self.state);
        state.submitted += 1;
        let id = state.submitted;
        if state.sender.submit(task(id, errand)).is_ok() {
            state.unfinished.insert(id, (Arc::clone(errand), waiter));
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
                let waiting = lock(&self.state).unfinished.remove(&result.id);
                waiting.and_then(|(_, waiter)| waiter.send((result, shared)).ok());
            }
        }
    }

    async fn open_again(&self) -> Result<RunResults, Status> {
        let (sender, results) = open_run(self.target.connect().await?, self.open.clone()).await?;
        let mut state = lock(&self.state);
        for (id, (errand, _)) in &state.unfinished {
            sender.submit(task(*id, errand))?;
        }
        state.sender = sender;
        Ok(results)
    }

    async fn give_up<T>(&self, status: &Status) -> T {
        let (target, cause) = (&self.target, describe(status));
        let fault = format!("cannot go on with the coordinator at {target}: {cause}");
        self.trouble.give_up(fault).await
    }
}

impl Farm for Fleet {
    fn run(&self, errand: Errand) -> BoxFuture<'_, Option<Ran>> {
        Box::pin(self.see_through(errand))
    }

    fn slots(&self) -> usize {
        self.slots
    }

    fn places_errands(&self) -> bool {
        true
    }

    fn refute(&self, worker: &str) {
        lock(&self.state).sender.refute(worker);
    }
}

fn opening(options: &Options, selection: &Selection) -> OpenRun {
    let discovery = selection.discovery();
    let suite = discovery.suites.first().map_or("", |suite| &suite.name);
    let suite: String = suite
        .chars()
        .filter(|it| !it.is_control())
        .take(40)
        .collect();
    let built_in = [("os", consts::OS), ("arch", consts::ARCH)];
    let built_in = built_in.map(|(name, value)| (name.to_owned(), value.to_owned()));
    OpenRun {
        label: format!("{} tests of {suite}", selection.len()),
        platform: built_in
            .into_iter()
            .chain(options.platform.clone())
            .collect(),
        groups: discovery.parallelism_groups.clone(),
        patience_seconds: options.patience.as_secs() as u32,
        identity: Some(sandbox::identity()),
        ..OpenRun::default()
    }
}

fn is_inline(errand: &Errand) -> bool {
    errand.own.set.inputs.len() <= MOST_INLINE
}

fn task(id: u64, errand: &Errand) -> Task {
    let sets = errand.shared.iter().filter(|it| !it.set.inputs.is_empty());
    let (only_worker, avoid_workers) = match errand.placement.clone() {
        Placement::Anywhere => (String::new(), Vec::new()),
        Placement::Only(worker) => (worker, Vec::new()),
        Placement::Avoid(worker) => (String::new(), vec![worker]),
    };
    Task {
        id,
        job: Some(Job::clone(&errand.job)),
        attempt: Some(errand.attempt),
        expected_milliseconds: (errand.expected_seconds * 1000.0) as u32,
        input_sets: sets.map(|parcel| parcel.digest.clone()).collect(),
        inputs: is_inline(errand).then(|| errand.own.set.clone()),
        restore_inputs: errand.is_repeat,
        group: errand.group.clone().unwrap_or_default(),
        urgent: errand.is_repeat,
        avoid_workers,
        only_worker,
        whole_paths: errand.whole_paths.clone(),
    }
}
