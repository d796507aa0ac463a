//! The parent's end of a sandbox's process. Tests can reach that process, so it is not trusted.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::{Message, Outcome};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process::{ChildStdin, Command};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_stream::StreamExt as _;
use tokio_util::codec::FramedRead;

use super::messages::{JobRequest, JobResponse, codec, frame};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(20);

/// `None` once the process has ended.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Outcome>>>>;

/// Dropping it kills the process, and every test in it.
pub(super) struct SandboxProcess {
    requests: mpsc::UnboundedSender<JobRequest>,
    waiting: Arc<Waiting>,
    /// Sending stops the process, and the channel closes when it has stopped.
    stop: watch::Sender<()>,
}

impl SandboxProcess {
    pub async fn start(command: &[OsString], identity: Identity) -> io::Result<SandboxProcess> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut child = Command::new(program)
            .args(arguments)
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
        send(&mut input, &identity).await.ok();
        let responses = FramedRead::new(output, codec());
        let mut responses = responses.map_while(|it| JobResponse::decode(it.ok()?).ok());
        if timeout(START_TIMEOUT, responses.next()).await?.is_none() {
            return Err(io::Error::other(complaint.await?));
        }

        let (requests, mut queued) = mpsc::unbounded_channel();
        let (stop, mut stopped) = watch::channel(());
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let process = SandboxProcess {
            requests,
            waiting: waiting.clone(),
            stop,
        };
        tokio::spawn(async move {
            let write = async {
                while let Some(request) = queued.recv().await
                    && send(&mut input, &request).await.is_ok()
                {}
            };
            let read = async {
                while let Some(JobResponse { id, outcome }) = responses.next().await {
                    let waiter = waiting.lock().as_mut().and_then(|it| it.remove(&id));
                    waiter.and_then(|it| it.send(outcome?).ok());
                }
            };
            tokio::select! {
                () = write => {}
                () = read => {}
                _ = stopped.changed() => {}
            }
            waiting.lock().take();
            // At the end of its input it ends its tests, which in a container nothing else would.
            drop(input);
            timeout(EXIT_TIMEOUT, child.wait()).await.ok();
            child.kill().await.ok();
            // The pipe closes when the processes inside have ended.
            if let Ok(Ok(complaint)) = timeout(CANCEL_TIMEOUT, complaint).await
                && !complaint.is_empty()
            {
                tracing::warn!(complaint, "a sandbox complained");
            }
            drop(stopped);
        });
        Ok(process)
    }

    pub fn is_alive(&self) -> bool {
        self.waiting.lock().is_some()
    }

    /// `None` if the process ended. After `cancelled` it still waits, for the job to stop.
    pub async fn run(&self, request: JobRequest, cancelled: impl Future) -> Option<Outcome> {
        let id = request.id;
        let (waiter, mut outcome) = oneshot::channel();
        self.waiting.lock().as_mut()?.insert(id, waiter);
        self.requests.send(request).ok()?;
        tokio::select! {
            outcome = &mut outcome => return outcome.ok(),
            _ = cancelled => {}
        }
        self.requests
            .send(JobRequest {
                id,
                ..JobRequest::default()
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

async fn send(input: &mut ChildStdin, message: &impl Message) -> io::Result<()> {
    input.write_all(&frame(message)?).await
}
