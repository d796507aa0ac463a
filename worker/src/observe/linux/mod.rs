//! Observing by seccomp's user notification, which sees static binaries too.
//!
//! A `filter` binds one thread and all that it starts. So an [`Observer`] is a thread that carries a
//! filter for life, and a second thread, the `supervisor`, that answers its notifications. `calls`
//! says what each means, and `caller` notes it. `startup` follows one program as far as `main`.
//! `loading` and `starting` give a process the code that records its functions.

mod caller;
mod calls;
mod filter;
mod foreign;
mod loading;
mod privileges;
mod seccomp;
mod starting;
mod startup;
mod supervisor;
mod threads;

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use crossbeam::channel::{Sender, bounded, unbounded};
use rustix::process::Pid;

use super::work::ObservedWork;
use filter::Filter;
pub use foreign::ForeignObserver;
#[cfg(feature = "fleet")]
pub use privileges::stand_in_for;
pub use seccomp::look_from_another_process;
pub use startup::{SHIM_PATH, Startup};
use supervisor::CallRouter;
pub use threads::unobserved;
use threads::{Work, call};

pub struct Observer {
    queue: Sender<Work>,
    router: Arc<CallRouter>,
}

impl Observer {
    pub fn for_attempts() -> io::Result<Observer> {
        Observer::start(Filter::Attempt)
    }

    pub fn for_warm_parent() -> io::Result<Observer> {
        Observer::start(Filter::WarmParent)
    }

    fn start(filter: Filter) -> io::Result<Observer> {
        unobserved(move || {
            // Otherwise relative paths would be lost, or be joined to a stranger's folder.
            let own_number = PathBuf::from(std::process::id().to_string());
            if fs::read_link("/proc/self").ok() != Some(own_number) {
                return Err(io::Error::other("/proc does not show this process"));
            }
            let (queue, works) = unbounded::<Work>();
            let (listener_sender, listener) = bounded(1);
            thread::Builder::new().spawn(move || {
                let _ = listener_sender.send(seccomp::filter_this_thread(filter.program()));
                // The kernel numbers the calls from a random start, which this one shows.
                seccomp::call_supervisor();
                works.into_iter().for_each(|work| work());
            })?;
            let listener = listener.recv().map_err(io::Error::other)??;
            let router = Arc::<CallRouter>::default();
            let shared = Arc::clone(&router);
            thread::Builder::new()
                .spawn(move || supervisor::supervise(listener, filter, &shared))?;
            Ok(Observer { queue, router })
        })?
    }

    /// When it returns, the supervisor has dealt with every call so far, answered or interrupted.
    pub fn run<T: Send + 'static>(
        &self,
        observed: &Arc<ObservedWork>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        self.router.route_all(Some(Arc::clone(observed)));
        let result = call(&self.queue, || (work(), seccomp::call_supervisor()).0);
        self.router.route_all(None);
        self.router.check().and(result)
    }

    /// For a warm parent, whose children belong to many tests.
    pub fn route_group(&self, group: Pid, observed: &Arc<ObservedWork>) {
        self.router.route_group(group, observed);
    }

    /// Returns once the supervisor has dealt with every call so far, answered or interrupted.
    pub fn catch_up(&self) -> io::Result<()> {
        let called = call(&self.queue, seccomp::call_supervisor);
        self.router.check().and(called)
    }
}
