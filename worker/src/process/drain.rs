//! The output that is read while commands are waited for.

use std::fs::File;
use std::time::Duration;

use super::Status;
use crate::capture::Sink;

/// How often a wait looks for a timeout or a cancellation.
pub const TICK: Duration = Duration::from_millis(50);
/// How long killed processes get to end, and their output to close.
pub const GRACE: Duration = Duration::from_millis(250);

/// A pipe that the runner reads.
pub struct Drain {
    /// `None` once it has ended.
    pub source: Option<File>,
    pub sink: Sink,
    /// The child that reads this pipe first. The runner takes only what that one leaves.
    pub after: Option<usize>,
    /// Whether the pipeline lasts until every process that holds this pipe has closed it.
    pub is_awaited: bool,
}

impl Drain {
    pub(super) fn is_waited_for(&self) -> bool {
        self.is_awaited && self.source.is_some()
    }

    /// lit takes what a command left unread only once the last command's output has ended. Until
    /// then, a process that the command left running may still be reading.
    pub(super) fn is_due(&self, all: &[Drain], statuses: &[Option<Status>]) -> bool {
        let is_left_unread = |reader: usize| {
            statuses.get(reader).is_none_or(Option::is_some)
                && !all
                    .iter()
                    .any(|it| it.after.is_none() && it.is_waited_for())
        };
        self.source.is_some() && self.after.is_none_or(is_left_unread)
    }
}
