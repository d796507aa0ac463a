//! Runs tests with lit's own code.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};

use floodlit_proto::text;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::messages::{Message, Reply};
use super::process::{Messages, PythonProcess};
use super::result::PythonResult;
use crate::Test;

/// The test has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PoolError(String);

/// Those who wait, by request. `None` once no more answers can come.
type Waiting = Mutex<Option<HashMap<u64, Sender<Reply>>>>;

/// Its processes start when they are first needed.
#[derive(Default)]
pub struct Pool {
    process: Mutex<Option<PythonProcess>>,
    waiting: Arc<Waiting>,
    next_id: AtomicU64,
    has_updaters: bool,
    /// It is kept here because programs may build a `Discovery`, which can thus gain no field.
    pub(crate) temporary_folder: Option<PathBuf>,
}

impl Pool {
    pub(super) fn serve(
        process: PythonProcess,
        messages: Messages,
        has_updaters: bool,
    ) -> io::Result<Self> {
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let shared = waiting.clone();
        std::thread::Builder::new()
            .name("python-pool".into())
            .spawn(move || deliver(messages, &shared))?;
        Ok(Self {
            process: Mutex::new(Some(process)),
            waiting,
            has_updaters,
            ..Self::default()
        })
    }

    /// Blocks until the test has run. Any test from a Python config will do.
    pub fn run(&self, test: &Test) -> Result<PythonResult, PoolError> {
        let reply = self.ask(request_for(test)?)?;
        (reply.result).ok_or_else(|| PoolError(reply.error.unwrap_or_default()))
    }

    /// Starts a process for [observed formats](crate::format), and returns its id. It has connected
    /// to the socket at `address`. It installs `program` by the system call with the number `call`
    /// and the first of `flags` that works, and sends the listener beside those flags' index.
    pub fn start_observed(
        &self,
        address: &Path,
        call: i64,
        flags: &[u64],
        program: &[u8],
    ) -> Result<i32, PoolError> {
        let reply = self.ask(json!({
            "address": text::from_os(address),
            "filter": { "call": call, "flags": flags, "program": program },
        }))?;
        (reply.process).ok_or_else(|| PoolError(reply.error.unwrap_or_default()))
    }

    fn ask(&self, mut request: Value) -> Result<Reply, PoolError> {
        let stopped = || PoolError("the Python pool has stopped".into());
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = channel();
        self.waiting
            .lock()
            .as_mut()
            .ok_or_else(stopped)?
            .insert(id, sender);
        request["id"] = id.into();
        self.process
            .lock()
            .as_mut()
            .ok_or_else(stopped)?
            .send(&request)
            .map_err(|_| stopped())?;
        answer.recv().map_err(|_| stopped())
    }

    /// Whether `--update-tests` has anything to hand a failure to.
    pub fn has_updaters(&self) -> bool {
        self.has_updaters
    }

    /// Kills the pool with its tests' process trees. Calls of `run` return an error.
    pub fn stop(&self) {
        self.waiting.lock().take();
        self.process.lock().take();
    }
}

pub(crate) fn request_for(test: &Test) -> Result<Value, PoolError> {
    let Some(scope) = test.scope.python_id else {
        return Err(PoolError("the test's suite has no Python config".into()));
    };
    Ok(json!({
        "scope": scope,
        "path": test.path(),
        "kept": test.kept().map(|kept| kept.id),
        "group": test.parallelism_group(),
        "marks": test.marks(),
    }))
}

fn deliver(mut messages: Messages, waiting: &Waiting) {
    while let Ok(Some(Message::Reply(reply))) = messages.next() {
        if let Some(sender) = waiting
            .lock()
            .as_mut()
            .and_then(|waiting| waiting.remove(&reply.id))
        {
            let _ = sender.send(reply);
        }
    }
    waiting.lock().take();
}
