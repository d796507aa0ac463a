//! The output that is read while commands are waited for.

use std::fs::File;
use std::time::Duration;

use super::Status;
use crate::capture::Sink;

/// How often a wait looks for a timeout or a cancellation.
pub const TICK: Duration = Duration::from_millis(50);
/// How long the output of finished commands may stay open. After that, something that they left
/// running holds it.
pub const GRACE: Duration = Duration::from_millis(250);

/// A pipe that the runner reads.
pub struct Drain {
    /// `None` once it has ended.
    pub source: Option<File>,
    pub sink: Sink,
    /// The child that reads this pipe first. The runner takes only what that one leaves.
    pub after: Option<usize>,
}

impl Drain {
    pub(super) fn is_due(&self, statuses: &[Option<Status>]) -> bool {
        let reader_is_gone = |reader: usize| statuses.get(reader).is_none_or(Option::is_some);
        self.source.is_some() && self.after.is_none_or(reader_is_gone)
    }
}
