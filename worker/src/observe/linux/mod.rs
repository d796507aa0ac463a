//! Observing by seccomp's user notification, which sees static binaries too.
//!
//! A filter binds one thread and all that it starts. So an [`Observer`] is a thread that carries a
//! filter for life, and a second thread that answers its notifications.

mod calls;
mod seccomp;
mod supervisor;
mod threads;

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use crossbeam::channel::{Sender, bounded, unbounded};

use super::recorder::LineRecorder;
use supervisor::CallRouter;
pub use threads::unobserved;
use threads::{Work, call};

pub struct Observer {
    queue: Sender<Work>,
    router: Arc<CallRouter>,
}

impl Observer {
    pub fn start() -> io::Result<Observer> {
        unobserved(|| {
            // Otherwise relative paths would be lost, or be joined to a stranger's folder.
            let own_number = PathBuf::from(std::process::id().to_string());
            if fs::read_link("/proc/self").ok() != Some(own_number) {
                return Err(io::Error::other("/proc does not show this process"));
            }
            let (queue, works) = unbounded::<Work>();
            let (listener_sender, listener) = bounded(1);
            thread::Builder::new().spawn(move || {
                let _ = listener_sender.send(seccomp::filter_this_thread());
                works.into_iter().for_each(|work| work());
            })?;
            let listener = listener.recv().map_err(io::Error::other)??;
            let router = Arc::<CallRouter>::default();
            let shared = Arc::clone(&router);
            thread::Builder::new().spawn(move || supervisor::supervise(listener, &shared))?;
            Ok(Observer { queue, router })
        })?
    }

    pub fn run<T: Send + 'static>(
        &self,
        line_recorder: LineRecorder,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        self.connect(Some(line_recorder));
        let result = call(&self.queue, work);
        self.connect(None);
        self.check().and(result)
    }

    /// Sends every call from now on to `line_recorder`.
    pub fn connect(&self, line_recorder: Option<LineRecorder>) {
        self.router.connect(line_recorder);
    }

    /// For a warm parent, whose children belong to many tests: the process that shows this ticket
    /// reports to `line_recorder`, and so do its descendants.
    pub fn issue_ticket(&self, line_recorder: &LineRecorder) -> u32 {
        self.router.issue_ticket(line_recorder)
    }

    /// Fails if calls have gone unanswered. They failed with ENOSYS then, so no exit status counts.
    pub fn check(&self) -> io::Result<()> {
        match self.router.is_broken() {
            true => Err(io::Error::other("the supervisor of system calls failed")),
            false => Ok(()),
        }
    }
}
