//! Runs the jobs that `debug` and `update` make up, so that Ctrl-C ends all of their processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use floodlit_proto::{Attempt, Job, Outcome};
use floodlit_worker::{Cancel, Executor};

use crate::Failure;

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(50);

pub struct JobRunner {
    executor: Executor,
    stop: Arc<AtomicBool>,
}

impl JobRunner {
    pub fn new(slots: usize, stop: Arc<AtomicBool>) -> Result<JobRunner, Failure> {
        let executor = Executor::new(slots)
            .map_err(|error| Failure::unfinished(format!("cannot start commands: {error}")))?;
        Ok(JobRunner { executor, stop })
    }

    /// Makes a plain attempt. `None` if it was interrupted.
    pub fn run(&self, job: &Job) -> Option<Outcome> {
        let cancel = &Cancel::default();
        let (running, ended) = mpsc::channel::<()>();
        let outcome = thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    if self.is_stopped() {
                        cancel.cancel();
                    }
                }
            });
            let _running = running;
            self.executor.run(job, &Attempt::default(), cancel)
        });
        (!self.is_stopped()).then_some(outcome)
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }
}

/// The end of a command's output, indented, to follow a sentence about it.
pub fn last_lines(output: &str) -> String {
    const MOST: usize = 12;
    let lines: Vec<&str> = output.trim_end().lines().collect();
    let last = &lines[lines.len().saturating_sub(MOST)..];
    last.iter().map(|line| format!("\n    {line}")).collect()
}
