//! One call of `Fleet.Work`. Its leases and roots end with it.

use std::collections::HashMap;
use std::env::consts;
use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::grpc::fleet::fleet_client::FleetClient;
use floodlit_proto::grpc::fleet::{
    Assignment, Decline, Disposition, FromWorker, Join, Signal, TaskResult, ToWorker, Version,
    from_worker, to_worker,
};
use floodlit_proto::grpc::{
    Cache, MAX_MESSAGE_BYTES, SharedSet, SharedSets, Status, Unpacked, pack,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tracing::{info, warn};

use super::inputs::TaskError;
use super::resources::Resources;
use super::run::{Finished, Leased, Run};

/// Enough to hide a round trip of 100 ms behind tests of 10 ms.
const AHEAD_PER_SLOT: u32 = 16;
const FETCH_PATIENCE: Duration = Duration::from_secs(20);
const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Session {
    worker: Arc<Resources>,
    cache: Cache,
    heartbeat: Duration,
    outgoing: mpsc::UnboundedSender<FromWorker>,
    incoming: Unpacked<ToWorker>,
    /// Those that came with the greeting.
    early: Vec<ToWorker>,
    shared_sets: SharedSets,
    /// Dropping an entry cancels the lease, or ends the run.
    leases: HashMap<u64, watch::Sender<()>>,
    runs: HashMap<u64, mpsc::UnboundedSender<Leased>>,
    run_tasks: JoinSet<()>,
}

impl Session {
    pub async fn join(worker: Arc<Resources>) -> Result<Session, Status> {
        let options = &worker.options;
        // A socket of its own keeps large blobs from delaying heartbeats.
        let cache = Cache::new(options.coordinator.connect().await?, "", FETCH_PATIENCE).await?;
        let mut client = FleetClient::new(options.coordinator.connect().await?)
            .max_decoding_message_size(2 * MAX_MESSAGE_BYTES);
        let built_in = [("os", consts::OS), ("arch", consts::ARCH)];
        let built_in = built_in.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let slots = options.slots.get() as u32;
        let join = Join {
            version: Some(Version::current()),
            name: options.name.clone(),
            platform: options
                .platform
                .clone()
                .into_iter()
                .chain(built_in)
                .chain(worker.observes.then(|| ("observes".into(), "yes".into())))
                .collect(),
            slots,
            ahead: slots.saturating_mul(AHEAD_PER_SLOT),
        };
        let (outgoing, queued) = mpsc::unbounded_channel();
        outgoing
            .send(FromWorker {
                kind: Some(from_worker::Kind::Join(join)),
            })
            .ok();
        let greet = async {
            let response = client
                .work(pack(UnboundedReceiverStream::new(queued)))
                .await?;
            let mut incoming = Unpacked::<ToWorker>::new(response.into_inner())?;
            Ok::<_, Status>((incoming.next().await?.unwrap_or_default(), incoming))
        };
        let (early, incoming) = (timeout(JOIN_TIMEOUT, greet).await)
            .map_err(|_| Status::deadline_exceeded("the coordinator did not answer in 30 s"))??;
        let Some(to_worker::Kind::Joined(joined)) = early.first().and_then(|it| it.kind.as_ref())
        else {
            return Err(ended());
        };
        Version::check(joined.version.as_ref())?;
        Ok(Session {
            heartbeat: Duration::from_millis(joined.heartbeat_milliseconds.max(10).into()),
            worker,
            cache,
            outgoing,
            incoming,
            early,
            shared_sets: SharedSets::default(),
            leases: HashMap::new(),
            runs: HashMap::new(),
            run_tasks: JoinSet::new(),
        })
    }

    /// Succeeds only by being drained.
    pub async fn work(mut self, drain: watch::Receiver<bool>) -> Result<(), Status> {
        let ended = self.exchange(drain).await;
        self.leases.clear();
        self.runs.clear();
        let cleaned_up = async { while self.run_tasks.join_next().await.is_some() {} };
        timeout(CLEAN_UP_TIMEOUT, cleaned_up).await.ok();
        ended
    }

    async fn exchange(&mut self, mut drain: watch::Receiver<bool>) -> Result<(), Status> {
        let (finish, mut finished) = mpsc::unbounded_channel();
        let mut heartbeat = interval(self.heartbeat);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut draining = false;
        let mut messages = std::mem::take(&mut self.early);
        loop {
            for message in messages.drain(..) {
                match message.kind {
                    Some(to_worker::Kind::Assignment(assignment)) => {
                        self.accept(assignment, &finish)
                    }
                    Some(to_worker::Kind::CancelLease(lease)) => drop(self.leases.remove(&lease)),
                    Some(to_worker::Kind::EndRun(run)) => drop(self.runs.remove(&run)),
                    Some(to_worker::Kind::Joined(_)) | None => {}
                }
            }
            tokio::select! {
                next = self.incoming.next() => match next? {
                    Some(next) => messages = next,
                    None if draining => return Ok(()),
                    None => return Err(ended()),
                },
                Some(finished) = finished.recv() => self.report(finished),
                Some(joined) = self.run_tasks.join_next() => {
                    // Its leases would never be answered, so all are given up.
                    joined.map_err(|error| Status::internal(error.to_string()))?;
                }
                _ = heartbeat.tick() => self.send(from_worker::Kind::Signal(Signal::Heartbeat.into())),
                () = async { drop(drain.wait_for(|drain| *drain).await) }, if !draining => {
                    info!("draining");
                    draining = true;
                    self.send(from_worker::Kind::Signal(Signal::Drain.into()));
                }
            }
        }
    }

    fn accept(&mut self, assignment: Assignment, finished: &mpsc::UnboundedSender<Finished>) {
        let (keep, wanted) = watch::channel(());
        self.leases.insert(assignment.lease, keep);
        let run = self.runs.entry(assignment.run).or_insert_with(|| {
            let run = Run {
                worker: self.worker.clone(),
                id: assignment.run,
                identity: assignment.identity.unwrap_or_default(),
                cache: self.cache.clone(),
                finished: finished.clone(),
            };
            let (sender, leases) = mpsc::unbounded_channel();
            self.run_tasks.spawn(run.work(leases));
            sender
        });
        let (lease, task) = (assignment.lease, assignment.task.unwrap_or_default());
        run.send(Leased {
            lease,
            task,
            wanted,
        })
        .ok();
    }

    fn report(&mut self, (lease, finished): Finished) {
        if self.leases.remove(&lease).is_none() {
            return;
        }
        let mut result = TaskResult {
            id: lease,
            ..TaskResult::default()
        };
        match finished {
            Ok(mut outcome) => {
                if let Some(set) = SharedSet::take_from(&mut outcome) {
                    self.shared_sets.attach(&mut result, &set);
                }
                result.outcome = Some(outcome);
            }
            Err(TaskError::MissingBlobs) => {
                result.set_disposition(Disposition::MissingBlobs);
                result.detail = "the coordinator lacks some inputs".to_owned();
            }
            Err(TaskError::Refused(detail)) => {
                result.set_disposition(Disposition::Refused);
                result.detail = detail;
            }
            // A run waits for its turn, and reports no such error.
            Err(TaskError::Taken(_)) => result.set_disposition(Disposition::NoWorker),
            Err(TaskError::Fault(reason)) => {
                warn!(reason, "declining a task");
                return self.send(from_worker::Kind::Decline(Decline { lease, reason }));
            }
        }
        self.send(from_worker::Kind::Result(result));
    }

    /// If the call has broken, the incoming side says so.
    fn send(&self, kind: from_worker::Kind) {
        self.outgoing.send(FromWorker { kind: Some(kind) }).ok();
    }
}

fn ended() -> Status {
    Status::unavailable("the coordinator ended the call")
}
