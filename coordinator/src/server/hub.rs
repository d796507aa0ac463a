//! The scheduler, joined to the streams of runs and workers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use floodlit_proto::Message as _;
use floodlit_proto::grpc::SharedSet;
use floodlit_proto::grpc::fleet::{
    self, Disposition, FleetStatus, Identity, RunOpened, RunStatus, TaskResult, Version,
    WorkerStatus,
};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;
use tracing::{debug, info, warn};

use super::counters::Counters;
use super::tasks::{Budget, Charge, Queued};
use crate::scheduler::{
    Command, Lease, Reason, RunId, RunSpec, Scheduler, Standing, WorkerId, WorkerSpec,
};

const MAX_RUNS: usize = 256;
const MAX_WORKERS: usize = 10_000;
/// Of results that a client has not taken.
const BACKLOG_BYTES: usize = 256 << 20;

pub(super) struct ForClient {
    pub result: TaskResult,
    pub shared: Option<SharedSet>,
    _charge: Charge,
}

// Nearly every one is an assignment, so a box would save nothing.
#[allow(clippy::large_enum_variant)]
pub(super) enum ForWorker {
    Assign(Lease, RunId, Option<Identity>, Arc<Queued>),
    Cancel(Lease),
    EndRun(RunId),
}

/// An error ends the call.
pub(super) type Outbox<T> = UnboundedSender<Result<T, Status>>;

struct RunLink {
    label: String,
    identity: Option<Identity>,
    outbox: Outbox<ForClient>,
    backlog: Budget,
    /// Those that may have a root for it.
    workers: HashSet<WorkerId>,
}

struct WorkerLink {
    name: String,
    outbox: Outbox<ForWorker>,
    last_fault: String,
}

pub(super) struct State {
    pub scheduler: Scheduler<Arc<Queued>>,
    runs: HashMap<RunId, RunLink>,
    workers: HashMap<WorkerId, WorkerLink>,
    /// Why each worker was last set aside, by name, since that outlasts its connection.
    reasons: HashMap<String, String>,
    counters: Arc<Counters>,
}

pub(super) struct Hub {
    state: Mutex<State>,
    started: Instant,
    pub queue_budget: Budget,
}

impl Hub {
    pub fn new(counters: Arc<Counters>) -> Hub {
        let state = State {
            scheduler: Scheduler::default(),
            runs: HashMap::new(),
            workers: HashMap::new(),
            reasons: HashMap::new(),
            counters,
        };
        Hub {
            state: Mutex::new(state),
            started: Instant::now(),
            queue_budget: Budget::default(),
        }
    }

    /// Applies a batch of events, and carries out what the scheduler makes of them.
    pub fn update<R>(&self, events: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = events(&mut state);
        for command in state.scheduler.commands() {
            state.obey(command);
        }
        result
    }

    pub fn tick(&self) {
        self.update(|state| state.scheduler.tick(self.started.elapsed()));
    }
}

impl State {
    pub fn open_run(
        &mut self,
        spec: RunSpec,
        label: String,
        identity: Option<Identity>,
        outbox: Outbox<ForClient>,
    ) -> Result<RunOpened, Status> {
        if self.runs.len() >= MAX_RUNS {
            return Err(Status::resource_exhausted(
                "the coordinator has 256 runs already",
            ));
        }
        let mut opened = RunOpened {
            version: Some(Version::current()),
            ..RunOpened::default()
        };
        for worker in self.scheduler.workers() {
            if worker.standing == Standing::Active && spec.suits(worker.spec) {
                opened.workers += 1;
                opened.observing_workers +=
                    u32::from(worker.spec.platform.contains_key("observes"));
                opened.slots += worker.spec.slots as u32;
            }
        }
        let run = self.scheduler.open_run(spec);
        opened.run = run.0;
        info!(run = run.0, label, "run opened");
        let link = RunLink {
            label,
            identity,
            outbox,
            backlog: Budget::default(),
            workers: HashSet::new(),
        };
        self.runs.insert(run, link);
        Ok(opened)
    }

    pub fn close_run(&mut self, run: RunId, error: Option<Status>) {
        let Some(link) = self.runs.remove(&run) else {
            return;
        };
        self.scheduler.close_run(run);
        info!(
            run = run.0,
            cause = error.as_ref().map(Status::message),
            "run closed"
        );
        for worker in link.workers {
            self.tell(worker, ForWorker::EndRun(run));
        }
        if let Some(error) = error {
            link.outbox.send(Err(error)).ok();
        }
    }

    pub fn add_worker(
        &mut self,
        spec: WorkerSpec,
        outbox: Outbox<ForWorker>,
    ) -> Result<WorkerId, Status> {
        let name = spec.name.clone();
        if self.workers.len() >= MAX_WORKERS {
            return Err(Status::resource_exhausted(
                "the coordinator has 10,000 workers already",
            ));
        }
        if self.workers.values().any(|link| link.name == name) {
            let text = format!("a worker named '{name}' is connected; give each its own --name");
            return Err(Status::already_exists(text));
        }
        info!(worker = name, slots = spec.slots, "worker joined");
        let id = self.scheduler.add_worker(spec);
        self.workers.insert(
            id,
            WorkerLink {
                name,
                outbox,
                last_fault: String::new(),
            },
        );
        Ok(id)
    }

    pub fn lose_worker(&mut self, worker: WorkerId, error: Status) {
        if let Some(link) = self.workers.remove(&worker) {
            warn!(worker = link.name, cause = error.message(), "worker lost");
            self.counters.workers_lost.inc();
            self.scheduler.remove_worker(worker);
            link.outbox.send(Err(error)).ok();
        }
    }

    pub fn decline(&mut self, worker: WorkerId, lease: Lease, reason: &str) {
        if let Some(link) = self.workers.get_mut(&worker) {
            let reason = reason.replace(char::is_control, " ");
            link.last_fault = format!("it declined tests: {reason:.200}");
        }
        self.scheduler.decline(worker, lease);
    }

    pub fn refute(&mut self, name: &str) {
        if let Some(link) = self.workers.values_mut().find(|it| it.name == name) {
            link.last_fault = "it failed tests that pass elsewhere".to_owned();
        }
        self.scheduler.refute(name);
    }

    pub fn finish(&mut self, worker: WorkerId, mut result: TaskResult, shared: Option<SharedSet>) {
        let Some((run, task)) = self.scheduler.finish(worker, Lease(result.id)) else {
            return;
        };
        result.id = task.id;
        result.worker = self
            .workers
            .get(&worker)
            .map(|it| it.name.clone())
            .unwrap_or_default();
        let verdict = result.outcome.as_ref().map(|it| it.verdict().as_str_name());
        debug!(
            run = run.0,
            test = &*task.name,
            worker = result.worker,
            verdict,
            "result"
        );
        self.counters.results.inc();
        self.deliver(run, result, shared);
    }

    pub fn deliver(&mut self, run: RunId, result: TaskResult, shared: Option<SharedSet>) {
        let Some(link) = self.runs.get(&run) else {
            return;
        };
        let bytes = result.encoded_len() + size_of::<ForClient>();
        let Some(_charge) = link.backlog.charge(bytes, BACKLOG_BYTES) else {
            let error = Status::resource_exhausted("the client left 256 MiB of results unread");
            return self.close_run(run, Some(error));
        };
        link.outbox
            .send(Ok(ForClient {
                result,
                shared,
                _charge,
            }))
            .ok();
    }

    pub fn status(&self) -> FleetStatus {
        let workers = self.scheduler.workers().map(|worker| WorkerStatus {
            name: worker.spec.name.clone(),
            platform: worker.spec.platform.clone(),
            standing: match worker.standing {
                Standing::Active => fleet::Standing::Active,
                Standing::Draining => fleet::Standing::Draining,
                Standing::SetAside => fleet::Standing::SetAside,
            } as i32,
            slots: worker.spec.slots as u32,
            leases: worker.leases as u32,
            finished: worker.finished,
            reason: (self.reasons.get(&worker.spec.name).cloned())
                .filter(|_| worker.standing == Standing::SetAside)
                .unwrap_or_default(),
        });
        let runs = self.scheduler.runs().map(|run| RunStatus {
            run: run.id.0,
            label: self
                .runs
                .get(&run.id)
                .map(|it| it.label.clone())
                .unwrap_or_default(),
            queued: run.queued as u64,
            leased: run.leases as u64,
            finished: run.finished,
        });
        FleetStatus {
            version: Some(Version::current()),
            workers: workers.collect(),
            runs: runs.collect(),
            ..FleetStatus::default()
        }
    }

    fn obey(&mut self, command: Command<Arc<Queued>>) {
        match command {
            Command::Start {
                worker,
                lease,
                run,
                payload,
            } => {
                if let Some(link) = self.runs.get_mut(&run) {
                    link.workers.insert(worker);
                    let assign = ForWorker::Assign(lease, run, link.identity, payload);
                    self.tell(worker, assign);
                }
            }
            Command::Cancel { worker, lease } => self.tell(worker, ForWorker::Cancel(lease)),
            Command::GiveUp {
                run,
                payload,
                reason,
            } => {
                let (disposition, detail) = match reason {
                    Reason::Poison => (
                        Disposition::Poison,
                        "three workers were lost while they held it",
                    ),
                    Reason::NoWorker => (Disposition::NoWorker, "no worker can run it"),
                };
                debug!(run = run.0, test = &*payload.name, detail, "task given up");
                self.counters.given_up.inc();
                let result = TaskResult {
                    id: payload.id,
                    disposition: disposition.into(),
                    detail: detail.to_owned(),
                    ..TaskResult::default()
                };
                self.deliver(run, result, None);
            }
            Command::SetAside { name } => {
                let link = self.workers.values().find(|it| it.name == name);
                let reason = link.map(|it| it.last_fault.clone()).unwrap_or_default();
                warn!(worker = name, reason, "worker set aside for 10 minutes");
                if self.reasons.len() >= MAX_WORKERS {
                    self.reasons.clear();
                }
                self.reasons.insert(name, reason);
            }
            Command::Drained { worker } => {
                if let Some(link) = self.workers.remove(&worker) {
                    info!(worker = link.name, "worker drained");
                }
            }
        }
    }

    fn tell(&self, worker: WorkerId, message: ForWorker) {
        if let Some(link) = self.workers.get(&worker) {
            link.outbox.send(Ok(message)).ok();
        }
    }
}
