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
    timeout: Duration,
    deadline: Option<Instant>,
    timed_out: Arc<AtomicBool>,
    aborted_because: Arc<OnceLock<String>>,
    /// The command that was running when the deadline passed.
    hung_command: Arc<OnceLock<Option<String>>>,
    wants_stack: bool,
}

impl Stop {
    /// A timeout of 0 is none.
    pub fn new(cancel: Cancel, timeout_seconds: u32) -> Stop {
        let timeout = Duration::from_secs(timeout_seconds.into());
        Stop {
            cancel,
            timeout,
            deadline: (timeout_seconds > 0).then(|| Instant::now() + timeout),
            timed_out: Arc::default(),
            aborted_because: Arc::default(),
            hung_command: Arc::default(),
            wants_stack: false,
        }
    }

    pub fn at_once() -> Stop {
        Stop::new(Cancel(Arc::new(true.into())), 0)
    }

    /// The same reasons to stop. On a timeout, the command is first asked for its stack if `wanted`.
    pub fn with_stack(&self, wanted: bool) -> Stop {
        Stop {
            wants_stack: wanted,
            ..self.clone()
        }
    }

    /// The time limit of a test whose stack is wanted, unless the attempt was cancelled.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn timeout_if_stack_wanted(&self) -> Option<Duration> {
        (self.wants_stack && !self.cancel.is_cancelled()).then_some(self.timeout)
    }

    /// Only the first call looks, and the others wait for it.
    pub fn note_hung_command(&self, look: impl FnOnce() -> Option<String>) {
        self.hung_command.get_or_init(look);
    }

    pub fn hung_command(&self) -> Option<String> {
        self.hung_command.get()?.clone()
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
