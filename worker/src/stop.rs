//! The reasons to end an attempt early.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Ends the attempts that it was given to, and their processes.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Clone)]
pub struct Stop {
    cancel: Cancel,
    deadline: Option<Instant>,
    timed_out: Arc<AtomicBool>,
    aborted_because: Arc<OnceLock<String>>,
}

impl Stop {
    /// A timeout of 0 is none.
    pub fn new(cancel: Cancel, timeout_seconds: u32) -> Stop {
        let timeout = Duration::from_secs(timeout_seconds.into());
        Stop {
            cancel,
            deadline: (timeout_seconds > 0).then(|| Instant::now() + timeout),
            timed_out: Arc::default(),
            aborted_because: Arc::default(),
        }
    }

    pub fn at_once() -> Stop {
        Stop::new(Cancel(Arc::new(true.into())), 0)
    }

    pub fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn is_due(&self) -> bool {
        if self.deadline.is_some_and(|time| Instant::now() >= time) {
            self.timed_out.store(true, Relaxed);
        }
        self.timed_out() || self.cancel.is_cancelled() || self.aborted_because.get().is_some()
    }

    /// Ends an attempt that can no longer say anything about its test. One that has timed out keeps
    /// that verdict, since killing its processes interrupts their calls.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn abort(&self, cause: impl Into<String>) {
        if !self.timed_out() {
            self.aborted_because.get_or_init(|| cause.into());
        }
    }

    /// Fails, with the cause, if the attempt was aborted.
    pub fn check(&self) -> io::Result<()> {
        (self.aborted_because.get()).map_or(Ok(()), |cause| Err(io::Error::other(cause.clone())))
    }

    /// Whether the deadline was found to have passed while there was still work to do.
    pub fn timed_out(&self) -> bool {
        self.timed_out.load(Relaxed)
    }
}
