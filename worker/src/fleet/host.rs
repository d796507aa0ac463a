//! The worker's end of a sandbox's process. Tests can reach that process, so it is not trusted.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::{Attempt, Job, Message as _, Outcome, lock};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::process::{ChildStdout, Command};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::Options;
use crate::sandbox::{Moment, Reply, Request, Root, frame};

const MAX_REPLY_BYTES: u32 = 256 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(20);

/// `None` once the process has ended.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Outcome>>>>;

/// Dropping it kills the process, and every test in it.
pub(super) struct Host {
    pub started: Moment,
    requests: mpsc::UnboundedSender<Request>,
    waiting: Arc<Waiting>,
    /// Sending stops the process, and the channel closes when it has stopped.
    stop: watch::Sender<()>,
}

impl Host {
    pub async fn start(options: &Options, root: &Root, identity: Identity) -> io::Result<Host> {
        let started = root.now();
        let (program, arguments) = &options.host_command;
        let mut child = Command::new(program)
            .args(arguments)
            .arg(root.path())
            .arg(options.slots.to_string())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut input), Some(output), Some(mut errors)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let complaint = tokio::spawn(async move {
            let mut first = Vec::new();
            (&mut errors).take(4096).read_to_end(&mut first).await.ok();
            tokio::io::copy(&mut errors, &mut tokio::io::sink())
                .await
                .ok();
            String::from_utf8_lossy(&first).trim().to_owned()
        });
        // If it has ended already, it has said why.
        input.write_all(&frame(&identity)).await.ok();
        let mut output = BufReader::new(output);
        if timeout(START_TIMEOUT, read_reply(&mut output))
            .await?
            .is_err()
        {
            return Err(io::Error::other(complaint.await?));
        }

        let (requests, mut queued) = mpsc::unbounded_channel();
        let (stop, mut stopped) = watch::channel(());
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let host = Host {
            started,
            requests,
            waiting: waiting.clone(),
            stop,
        };
        tokio::spawn(async move {
            let write = async {
                while let Some(request) = queued.recv().await
                    && input.write_all(&frame(&request)).await.is_ok()
                {}
            };
            let read = async {
                while let Ok(Reply { id, outcome }) = read_reply(&mut output).await {
                    let waiter = lock(&waiting).as_mut().and_then(|it| it.remove(&id));
                    waiter.and_then(|it| it.send(outcome?).ok());
                }
            };
            tokio::select! {
                () = write => {}
                () = read => {}
                _ = stopped.changed() => {}
            }
            lock(&waiting).take();
            child.kill().await.ok();
            // The pipe closes when the processes inside have ended.
            if let Ok(Ok(complaint)) = timeout(CANCEL_TIMEOUT, complaint).await
                && !complaint.is_empty()
            {
                tracing::warn!(complaint, "a sandbox complained");
            }
            drop(stopped);
        });
        Ok(host)
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.waiting).is_some()
    }

    /// `None` if the process ended. After `cancelled` it still waits, for the job to stop.
    pub async fn run(
        &self,
        id: u64,
        job: Job,
        attempt: Attempt,
        cancelled: impl Future,
    ) -> Option<Outcome> {
        let (waiter, mut outcome) = oneshot::channel();
        lock(&self.waiting).as_mut()?.insert(id, waiter);
        let request = Request {
            id,
            job: Some(job),
            attempt: Some(attempt),
        };
        self.requests.send(request).ok()?;
        tokio::select! {
            outcome = &mut outcome => return outcome.ok(),
            _ = cancelled => {}
        }
        self.requests
            .send(Request {
                id,
                ..Request::default()
            })
            .ok()?;
        let outcome = timeout(CANCEL_TIMEOUT, outcome).await;
        if outcome.is_err() {
            self.stop().await;
        }
        outcome.ok()?.ok()
    }

    pub async fn stop(&self) {
        self.stop.send(()).ok();
        self.stop.closed().await;
    }
}

async fn read_reply(output: &mut BufReader<ChildStdout>) -> io::Result<Reply> {
    let length = output.read_u32().await?;
    if length > MAX_REPLY_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut encoded = vec![0; length as usize];
    output.read_exact(&mut encoded).await?;
    Ok(Reply::decode(&encoded[..])?)
}
