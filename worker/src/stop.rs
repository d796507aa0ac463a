//! The two reasons to end an attempt early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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
}

impl Stop {
    /// A timeout of 0 is none.
    pub fn new(cancel: Cancel, timeout_seconds: u32) -> Stop {
        let timeout = Duration::from_secs(timeout_seconds.into());
        Stop {
            cancel,
            deadline: (timeout_seconds > 0).then(|| Instant::now() + timeout),
            timed_out: Arc::default(),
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
        self.timed_out() || self.cancel.is_cancelled()
    }

    /// Whether the deadline was found to have passed while there was still work to do.
    pub fn timed_out(&self) -> bool {
        self.timed_out.load(Relaxed)
    }
}
