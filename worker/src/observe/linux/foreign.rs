//! Observing a process that we did not start, and that has installed our filter itself.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::filter::Filter;
use super::seccomp::{FLAGS, Listener};
use super::supervisor::{CallRouter, supervise};
use super::threads::unobserved;
use crate::observe::ObservedWork;

pub struct ForeignObserver(Arc<CallRouter>);

impl ForeignObserver {
    /// The number of `seccomp`, the flags to try in order, and the program as the kernel reads it.
    pub fn filter() -> (i64, [u64; 2], Vec<u8>) {
        let bytes = |it: libc::sock_filter| {
            [
                &it.code.to_ne_bytes()[..],
                &[it.jt, it.jf],
                &it.k.to_ne_bytes(),
            ]
            .concat()
        };
        let program = Filter::Attempt.program().into_iter().flat_map(bytes);
        (libc::SYS_seccomp, FLAGS, program.collect())
    }

    /// `flags_index` says which of those flags the kernel took.
    pub fn start(listener: OwnedFd, flags_index: u8) -> io::Result<ForeignObserver> {
        let listener = Listener::new(listener, flags_index.into());
        let router = Arc::<CallRouter>::default();
        let shared = Arc::clone(&router);
        unobserved(move || {
            thread::Builder::new().spawn(move || supervise(listener, Filter::Attempt, &shared))
        })??;
        Ok(ForeignObserver(router))
    }

    /// Fails if calls have gone unanswered.
    pub fn route_to(&self, work: Option<&Arc<ObservedWork>>) -> io::Result<()> {
        // The handlers that it had before the filter are not known.
        work.inspect(|it| it.has_interrupting_handler.store(true, SeqCst));
        self.0.route_all(work.cloned());
        self.0.check()
    }
}
