//! The Fleet service: each call's messages become events for the hub.

use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::Message;
use floodlit_proto::grpc::fleet::fleet_server::Fleet;
use floodlit_proto::grpc::fleet::{
    Assignment, Disposition, FleetStatus, FromClient, FromWorker, Joined, Packet, Signal,
    StatusRequest, TaskResult, ToClient, ToWorker, Version, from_client, from_worker, to_client,
    to_worker,
};
use floodlit_proto::grpc::{SharedSets, Unpacked, describe, pack};
use floodlit_store::Blobs;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, future};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};
use tracing::{info, warn};

use super::access::{Right, require, revocation};
use super::hub::{ForClient, ForWorker, Hub};
use super::tasks::{self, Intake};
use crate::scheduler::{Lease, Order, Platform, RunId, RunSpec, WorkerId, WorkerSpec};

const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_GREETING_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 200;
const MAX_SLOTS: u32 = 4096;
const MAX_AHEAD: u32 = 16 * MAX_SLOTS;

type Packets = BoxStream<'static, Result<Packet, Status>>;

pub(super) struct Service {
    pub hub: Arc<Hub>,
    pub blobs: Blobs,
    pub worker_timeout: Duration,
}

#[tonic::async_trait]
impl Fleet for Service {
    type RunStream = Packets;
    type WorkStream = Packets;

    async fn run(&self, request: Request<Streaming<Packet>>) -> Result<Response<Packets>, Status> {
        require(&request, &[Right::Submit])?;
        // A refutation affects other people's runs, as a cached result does.
        let trusted = require(&request, &[Right::Write]).is_ok();
        let revoked = revocation(&request);
        let (first, incoming) = Incoming::<FromClient>::greet(request.into_inner()).await?;
        let Some(from_client::Kind::Open(open)) = first.kind else {
            return Err(out_of_place());
        };
        Version::check(open.version.as_ref())?;
        check_names(with_properties(&open.label, &open.platform))?;
        let spec = RunSpec {
            order: Order::LongestFirst,
            platform: open.platform,
            groups: open.groups,
            repeat_stragglers: true,
            patience: (open.patience_seconds > 0)
                .then(|| Duration::from_secs(open.patience_seconds.into())),
        };
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let hub = self.hub.clone();
        let opened = hub.update(|state| state.open_run(spec, open.label, open.identity, outbox))?;
        let run = RunId(opened.run);
        tokio::spawn(async move {
            let error = tokio::select! {
                ended = follow_client(&hub, run, trusted, incoming) => ended.err(),
                status = revoked => Some(status),
            };
            // A client that has its results just exits, which breaks the connection.
            let error = error.filter(|it| std::error::Error::source(it).is_none());
            hub.update(|state| state.close_run(run, error.map(plain)));
        });

        let mut sets = SharedSets::default();
        let message = |kind| ToClient { kind: Some(kind) };
        let convert = move |ForClient {
                                mut result, shared, ..
                            }| {
            if let Some(shared) = shared {
                sets.attach(&mut result, &shared);
            }
            message(to_client::Kind::Result(result))
        };
        Ok(respond(
            message(to_client::Kind::Opened(opened)),
            outgoing,
            convert,
        ))
    }

    async fn work(&self, request: Request<Streaming<Packet>>) -> Result<Response<Packets>, Status> {
        require(&request, &[Right::Work])?;
        let revoked = revocation(&request);
        let (first, incoming) = Incoming::<FromWorker>::greet(request.into_inner()).await?;
        let Some(from_worker::Kind::Join(join)) = first.kind else {
            return Err(out_of_place());
        };
        Version::check(join.version.as_ref())?;
        check_names(with_properties(&join.name, &join.platform))?;
        if join.name.is_empty() || !(1..=MAX_SLOTS).contains(&join.slots) {
            return Err(Status::invalid_argument(
                "a worker needs a name, and 1 to 4,096 slots",
            ));
        }
        let spec = WorkerSpec {
            name: join.name.clone(),
            platform: join.platform,
            slots: join.slots as usize,
            ahead: join.ahead.min(MAX_AHEAD) as usize,
        };
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let (hub, silence) = (self.hub.clone(), self.worker_timeout);
        let worker = hub.update(|state| state.add_worker(spec, outbox))?;
        tokio::spawn(async move {
            let error = tokio::select! {
                Err(error) = follow_worker(&hub, worker, &join.name, silence, incoming) => error,
                status = revoked => status,
            };
            hub.update(|state| state.lose_worker(worker, plain(error)));
        });

        let joined = Joined {
            version: Some(Version::current()),
            heartbeat_milliseconds: (silence / 4).as_millis().min(10_000) as u32,
        };
        let message = |kind| ToWorker { kind: Some(kind) };
        let convert = move |item| {
            message(match item {
                ForWorker::Assign(lease, run, identity, task) => {
                    to_worker::Kind::Assignment(Assignment {
                        lease: lease.0,
                        run: run.0,
                        identity,
                        task: Some(task.task()),
                    })
                }
                ForWorker::Cancel(lease) => to_worker::Kind::CancelLease(lease.0),
                ForWorker::EndRun(run) => to_worker::Kind::EndRun(run.0),
            })
        };
        Ok(respond(
            message(to_worker::Kind::Joined(joined)),
            outgoing,
            convert,
        ))
    }

    async fn get_status(
        &self,
        request: Request<StatusRequest>,
    ) -> Result<Response<FleetStatus>, Status> {
        Version::check(request.get_ref().version.as_ref())?;
        Ok(Response::new(FleetStatus {
            stored_bytes: self.blobs.bytes(),
            stored_bytes_limit: self.blobs.limit_bytes(),
            ..self.hub.update(|state| state.status())
        }))
    }
}

async fn follow_client(
    hub: &Hub,
    run: RunId,
    trusted: bool,
    mut incoming: Incoming<FromClient>,
) -> Result<(), Status> {
    let mut intake = Intake::new(hub.queue_budget.clone());
    while let Some(messages) = incoming.next().await? {
        let (mut accepted, mut refused, mut refuted) = (Vec::new(), Vec::new(), Vec::new());
        for message in messages {
            match message.kind {
                Some(from_client::Kind::Task(task)) => match tasks::fault(&task) {
                    None => accepted.push(intake.take(task)?),
                    Some(fault) => refused.push(TaskResult {
                        id: task.id,
                        disposition: Disposition::Refused.into(),
                        detail: fault.to_owned(),
                        ..TaskResult::default()
                    }),
                },
                Some(from_client::Kind::RefutedWorker(name)) => {
                    refuted.extend(trusted.then_some(name))
                }
                Some(from_client::Kind::Open(_)) | None => return Err(out_of_place()),
            }
        }
        hub.update(|state| {
            for name in refuted {
                state.refute(&name);
            }
            for (spec, task) in accepted {
                state.scheduler.submit(run, spec, task);
            }
            for result in refused {
                state.deliver(run, result, None);
            }
        });
    }
    Ok(())
}

async fn follow_worker(
    hub: &Hub,
    worker: WorkerId,
    name: &str,
    silence: Duration,
    mut incoming: Incoming<FromWorker>,
) -> Result<std::convert::Infallible, Status> {
    let mut sets = SharedSets::default();
    loop {
        let messages = (timeout(silence, incoming.next()).await)
            .map_err(|_| Status::deadline_exceeded("the worker's heartbeats stopped"))??
            .ok_or_else(|| Status::aborted("the worker left"))?;
        hub.update(|state| {
            for message in messages {
                match message.kind {
                    Some(from_worker::Kind::Result(mut result)) => {
                        let shared = sets.detach(&mut result)?;
                        state.finish(worker, result, shared);
                    }
                    Some(from_worker::Kind::Decline(decline)) => {
                        warn!(worker = name, reason = decline.reason, "task declined");
                        state.decline(worker, Lease(decline.lease), &decline.reason);
                    }
                    Some(from_worker::Kind::Signal(signal)) if signal == Signal::Drain as i32 => {
                        info!(worker = name, "worker draining");
                        state.scheduler.drain_worker(worker);
                    }
                    Some(from_worker::Kind::Signal(_)) => {}
                    Some(from_worker::Kind::Join(_)) | None => return Err(out_of_place()),
                }
            }
            Ok(())
        })?;
    }
}

/// A call's messages after the first.
struct Incoming<M> {
    early: Vec<M>,
    stream: Unpacked<M>,
}

impl<M: Message + Default> Incoming<M> {
    async fn greet(packets: Streaming<Packet>) -> Result<(M, Incoming<M>), Status> {
        let mut stream = Unpacked::<M>::new(packets)?;
        let mut early = (timeout(GREETING_TIMEOUT, stream.next()).await)
            .map_err(|_| Status::deadline_exceeded("no first message came in 30 s"))??
            .filter(|messages| !messages.is_empty())
            .ok_or_else(out_of_place)?;
        let first = early.remove(0);
        if first.encoded_len() > MAX_GREETING_BYTES {
            return Err(Status::invalid_argument("the first message is over 64 KiB"));
        }
        Ok((first, Incoming { early, stream }))
    }

    async fn next(&mut self) -> Result<Option<Vec<M>>, Status> {
        match self.early.is_empty() {
            true => self.stream.next().await,
            false => Ok(Some(std::mem::take(&mut self.early))),
        }
    }
}

/// Sends `first` and then the outbox's items, and ends with its error if it has one.
fn respond<T: Send + 'static, M: Message + 'static>(
    first: M,
    mut outbox: mpsc::UnboundedReceiver<Result<T, Status>>,
    mut convert: impl FnMut(T) -> M + Send + 'static,
) -> Response<Packets> {
    let (report_error, error) = oneshot::channel();
    let mut report_error = Some(report_error);
    let items = stream::poll_fn(move |context| {
        outbox.poll_recv(context).map(|item| match item {
            Some(Ok(item)) => Some(convert(item)),
            end => {
                let error = end.and_then(Result::err);
                report_error.take().and_then(|it| it.send(error).ok());
                None
            }
        })
    });
    let end = stream::once(error).filter_map(|error| future::ready(error.ok().flatten().map(Err)));
    let packets = pack(stream::iter([first]).chain(items));
    Response::new(packets.map(Ok).chain(end).boxed())
}

fn with_properties<'a>(
    name: &'a String,
    platform: &'a Platform,
) -> impl Iterator<Item = &'a String> {
    platform.keys().chain(platform.values()).chain([name])
}

/// Names reach logs and terminals.
pub(super) fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), Status> {
    let mut all = names.into_iter();
    if all.any(|name| name.len() > MAX_NAME_BYTES || name.contains(char::is_control)) {
        let text = "a name, label or property is over 200 bytes or has a control character";
        return Err(Status::invalid_argument(text));
    }
    Ok(())
}

fn plain(status: Status) -> Status {
    Status::new(status.code(), describe(&status))
}

fn out_of_place() -> Status {
    Status::invalid_argument("a message is empty or out of place")
}
