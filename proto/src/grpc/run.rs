//! The client's end of `Fleet.Run`.

use std::time::Duration;

use futures_util::stream;
use prost::Message as _;
use tokio::sync::mpsc;
use tonic::Status;

use super::fleet::fleet_client::FleetClient;
use super::fleet::{
    FromClient, OpenRun, RunOpened, Task, TaskResult, ToClient, Version, from_client, to_client,
};
use super::{Connection, MAX_MESSAGE_BYTES, SharedSet, SharedSets, Unpacked, pack};

/// Sends without blocking, from any thread. Dropping every clone ends the run. If the call has
/// broken, what is sent is lost, and [`RunResults::next`] says so.
#[derive(Clone)]
pub struct RunSender(mpsc::UnboundedSender<FromClient>);

impl RunSender {
    /// Fails only for a task that is too large to send.
    pub fn submit(&self, task: Task) -> Result<(), Status> {
        // Leaves room for the fields that the coordinator puts around it.
        if task.encoded_len() > MAX_MESSAGE_BYTES - 1024 {
            return Err(Status::invalid_argument("the task is larger than 16 MiB"));
        }
        self.send(from_client::Kind::Task(task));
        Ok(())
    }

    /// Says that a test which this worker failed has passed elsewhere, on the same inputs.
    pub fn refute(&self, worker: &str) {
        self.send(from_client::Kind::RefutedWorker(worker.to_owned()));
    }

    fn send(&self, kind: from_client::Kind) {
        self.0.send(FromClient { kind: Some(kind) }).ok();
    }
}

pub struct RunResults {
    pub opened: RunOpened,
    messages: Unpacked<ToClient>,
    shared: SharedSets,
}

impl RunResults {
    /// Waits for results, each with its observation's `shared` set. Safe to cancel. After an error
    /// the run is gone: open another, and submit what is unfinished.
    pub async fn next(&mut self) -> Result<Vec<(TaskResult, Option<SharedSet>)>, Status> {
        let mut results = Vec::new();
        for message in self.messages.next().await?.ok_or_else(ended)? {
            if let Some(to_client::Kind::Result(mut result)) = message.kind {
                let shared = self.shared.detach(&mut result)?;
                results.push((result, shared));
            }
        }
        Ok(results)
    }
}

/// Fills in `open.version`.
pub async fn open_run(
    connection: Connection,
    mut open: OpenRun,
) -> Result<(RunSender, RunResults), Status> {
    let (sender, mut outgoing) = mpsc::unbounded_channel();
    let sender = RunSender(sender);
    open.version = Some(Version::current());
    sender.send(from_client::Kind::Open(open));
    let packets = pack(stream::poll_fn(move |context| outgoing.poll_recv(context)));
    let mut client = FleetClient::new(connection).max_decoding_message_size(2 * MAX_MESSAGE_BYTES);
    let opening = async {
        let mut messages = Unpacked::<ToClient>::new(client.run(packets).await?.into_inner())?;
        let first = messages
            .next()
            .await?
            .and_then(|mut batch| batch.pop()?.kind);
        let Some(to_client::Kind::Opened(opened)) = first else {
            return Err(ended());
        };
        Version::check(opened.version.as_ref())?;
        Ok(RunResults {
            opened,
            messages,
            shared: SharedSets::default(),
        })
    };
    let results = (tokio::time::timeout(Duration::from_secs(30), opening).await)
        .map_err(|_| Status::deadline_exceeded("the coordinator did not answer in 30 s"))??;
    Ok((sender, results))
}

fn ended() -> Status {
    Status::unavailable("the coordinator ended the run")
}
