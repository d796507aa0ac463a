//! What a fleet or an engine is asked, and what it answers.

use std::sync::Arc;

use floodlit_proto::grpc::SharedSet;
use floodlit_proto::{Attempt, Job, Outcome};
use futures_util::future::BoxFuture;

use super::bundle::InputBundle;
use crate::job::Placement;

/// A fleet or an engine.
pub(crate) trait RemoteExecutor: Send + Sync {
    /// Uploads the attempt's files too. `None` if it cannot be run there.
    fn run(&self, remote: RemoteAttempt) -> BoxFuture<'_, Option<RemoteOutcome>>;

    /// Attempts that it could run at once when the run began. 0 if that is not known.
    fn slots(&self) -> usize {
        0
    }

    /// Whether its machines report what a test read. They have this machine's system.
    fn observes(&self) -> bool {
        cfg!(target_os = "linux")
    }

    /// Whether it honours a [`Placement`].
    fn can_choose_worker(&self) -> bool {
        false
    }

    /// The worker failed a test that passes elsewhere.
    fn refute(&self, _worker: &str) {}
}

/// One attempt at a job, among the given files.
pub(crate) struct RemoteAttempt {
    pub job: Arc<Job>,
    pub attempt: Attempt,
    pub expected_seconds: f64,
    pub group: Option<String>,
    pub shared: Vec<Arc<InputBundle>>,
    pub own: Arc<InputBundle>,
    /// The paths that a Windows worker moves.
    pub whole_paths: Vec<String>,
    pub placement: Placement,
    /// The test has been sent before, and the run may be waiting for it.
    pub is_repeat: bool,
}

pub(crate) struct RemoteOutcome {
    /// The shared set of its observation travels apart, in `shared`.
    pub outcome: Outcome,
    pub shared: Option<SharedSet>,
    pub worker: String,
}
