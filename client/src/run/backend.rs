//! Where attempts may go instead of this machine's slots.

use std::sync::Arc;

use floodlit_proto::{Attempt, Job, Outcome};
use floodlit_store::{Key, Roots};

/// A fleet, an outside engine or a remote cache. Only attempts with shortcuts are offered to it.
pub trait Backend: Send + Sync {
    /// Called on a slot, so it should return at once, and answer later through `reply`.
    fn offer(&self, offer: Offer, reply: Reply);

    /// A pass has been stored in the local cache, and did not come out of any cache. Its
    /// observation has absolute paths.
    fn passed(&self, _key: &Key, _roots: &Roots, _outcome: &Outcome) {}

    /// Attempts that it can run at once, beside the local slots. For lit's header.
    fn slots(&self) -> usize {
        0
    }

    /// What has gone wrong since it was last asked.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Offer {
    pub job: Arc<Job>,
    pub attempt: Attempt,
    /// Set if a cached pass may answer. The local cache has none.
    pub key: Option<Key>,
    /// What the key leaves out of paths.
    pub roots: Roots,
    /// False for a test marked `local`, which only a cache may answer.
    pub may_run_elsewhere: bool,
    /// The test's name in [`Memory::history`](crate::Memory::history).
    pub history_id: String,
    pub parallelism_group: Option<String>,
    /// 0 if it is not known.
    pub expected_seconds: f64,
}

/// An attempt that was made elsewhere.
pub struct Answer {
    /// A pass counts only if it has a complete observation whose inputs, by this machine's paths, all hold
    /// here. Otherwise it is treated as aborted.
    pub outcome: Outcome,
    pub worker: Arc<str>,
    pub slot: u32,
    pub cached: bool,
    /// A failure has a known cause that is not the test, such as a file that was not shipped.
    pub explained: bool,
}

/// The way back to the run. Dropping it unanswered runs the attempt on this machine, so a backend
/// cannot lose a test.
pub struct Reply {
    resume: Option<Resume>,
}

type Resume = Box<dyn FnOnce(Option<Answer>) + Send>;

impl Reply {
    pub(super) fn new(resume: impl FnOnce(Option<Answer>) + Send + 'static) -> Reply {
        Reply {
            resume: Some(Box::new(resume)),
        }
    }

    pub fn answer(mut self, answer: Answer) {
        if let Some(resume) = self.resume.take() {
            resume(Some(answer));
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(resume) = self.resume.take() {
            resume(None);
        }
    }
}
