//! Runs tests with lit's own code.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use floodlit_proto::lock;
use serde::Deserialize;
use serde_json::json;

use super::messages::Message;
use super::process::{Messages, Process};
use crate::Test;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct ResultCode {
    pub name: String,
    pub label: String,
    pub is_failure: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PythonMetric {
    pub name: String,
    /// For the console.
    pub text: String,
    pub value: serde_json::Value,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PythonResult {
    /// With expected failures taken into account.
    pub code: ResultCode,
    pub output: String,
    pub elapsed: f64,
    /// Seconds since the Unix epoch.
    pub start: f64,
    pub attempts: u32,
    pub max_attempts: u32,
    pub updater_outputs: Vec<Option<String>>,
    pub missing_features: Vec<String>,
    pub metrics: Vec<PythonMetric>,
    pub micro_results: Vec<(String, PythonResult)>,
}

/// The test has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PoolError(String);

type Answer = Result<PythonResult, PoolError>;
/// Those who wait, by request. `None` once no more answers can come.
type Waiting = Mutex<Option<HashMap<u64, Sender<Answer>>>>;

/// Its processes start when they are first needed.
#[derive(Default)]
pub struct Pool {
    process: Mutex<Option<Process>>,
    waiting: Arc<Waiting>,
    next_id: AtomicU64,
    has_updaters: bool,
}

impl Pool {
    pub(super) fn serve(
        process: Process,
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
        let Some(scope) = test.scope.host_id else {
            return Err(PoolError("the test's suite has no Python config".into()));
        };
        let stopped = || PoolError("the Python pool has stopped".into());
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = channel();
        lock(&self.waiting)
            .as_mut()
            .ok_or_else(stopped)?
            .insert(id, sender);
        let request = json!({
            "id": id,
            "scope": scope,
            "path": test.path(),
            "kept": test.kept().map(|kept| kept.id),
            "group": test.parallelism_group(),
            "marks": test.marks(),
        });
        lock(&self.process)
            .as_mut()
            .ok_or_else(stopped)?
            .send(&request)
            .map_err(|_| stopped())?;
        answer.recv().map_err(|_| stopped())?
    }

    /// Whether `--update-tests` has anything to hand a failure to.
    pub fn has_updaters(&self) -> bool {
        self.has_updaters
    }

    /// Kills the pool with its tests' process trees. Calls of `run` return an error.
    pub fn stop(&self) {
        lock(&self.waiting).take();
        lock(&self.process).take();
    }
}

fn deliver(mut messages: Messages, waiting: &Waiting) {
    while let Ok(Some(Message::Reply { id, result, error })) = messages.next() {
        if let Some(sender) = lock(waiting)
            .as_mut()
            .and_then(|waiting| waiting.remove(&id))
        {
            let _ = sender.send(result.ok_or_else(|| PoolError(error.unwrap_or_default())));
        }
    }
    lock(waiting).take();
}
