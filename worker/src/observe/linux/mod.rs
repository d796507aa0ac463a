//! Observing by seccomp's user notification, which sees static binaries too.
//!
//! A filter binds one thread and all that it starts. So an [`Observer`] is a thread that carries a
//! filter for life, and a second thread that answers its notifications.

mod calls;
mod seccomp;
mod supervisor;

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread;

use crossbeam::channel::{Sender, bounded, unbounded};

use super::Tap;
use supervisor::Switchboard;

type Work = Box<dyn FnOnce() + Send>;

pub struct Observer {
    queue: Sender<Work>,
    switchboard: Arc<Switchboard>,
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
            let switchboard = Arc::<Switchboard>::default();
            let shared = Arc::clone(&switchboard);
            thread::Builder::new().spawn(move || supervisor::supervise(listener, &shared))?;
            Ok(Observer { queue, switchboard })
        })?
    }

    pub fn run<T: Send + 'static>(
        &self,
        tap: Tap,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        self.connect(Some(tap));
        let result = call(&self.queue, work);
        self.connect(None);
        self.check().and(result)
    }

    /// Sends every call from now on to `tap`.
    pub fn connect(&self, tap: Option<Tap>) {
        self.switchboard.connect(tap);
    }

    /// For a warm parent, whose children belong to many tests: the process that shows this ticket
    /// reports to `tap`, and so do its descendants.
    pub fn issue_ticket(&self, tap: &Tap) -> u32 {
        self.switchboard.issue_ticket(tap)
    }

    /// Fails if calls have gone unanswered. They failed with ENOSYS then, so no exit status counts.
    pub fn check(&self) -> io::Result<()> {
        match self.switchboard.is_broken() {
            true => Err(io::Error::other("the supervisor of system calls failed")),
            false => Ok(()),
        }
    }
}

/// Runs `work` on a thread without a filter. A thread cannot shed its own, and passes it on to the
/// threads that it makes, so the first call must come from an unobserved one: it does, since
/// starting an observer is such a call.
pub fn unobserved<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    static QUEUE: OnceLock<Sender<Work>> = OnceLock::new();
    let queue = QUEUE.get_or_init(|| {
        seccomp::keep_malloc_from_opening_files();
        let (queue, works) = unbounded::<Work>();
        // A thread for each, so that hashing a compiler holds no other work up. Work that gets
        // no thread is dropped, and its call fails.
        let start = |work| _ = thread::Builder::new().spawn(work);
        let _ = thread::Builder::new().spawn(move || works.into_iter().for_each(start));
        queue
    });
    call(queue, work)
}

fn call<T: Send + 'static>(
    queue: &Sender<Work>,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, result) = bounded(1);
    let _ = queue.send(Box::new(move || _ = sender.send(work())));
    result
        .recv()
        .map_err(|_| io::Error::other("a thread of the runner failed"))
}
