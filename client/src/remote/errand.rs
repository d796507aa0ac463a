//! What a fleet or an engine is asked, and what it answers.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use floodlit_proto::grpc::SharedSet;
use floodlit_proto::{Attempt, Job, Outcome};
use futures_util::future::BoxFuture;

use super::lock;
use super::parcel::Parcel;

/// Kinds of trouble that are told in one run.
const MOST_WARNINGS: usize = 20;

/// Machines that run errands.
pub(crate) trait Farm: Send + Sync {
    /// Uploads the errand's files too. `None` if it cannot be run there.
    fn run(&self, errand: Errand) -> BoxFuture<'_, Option<Ran>>;

    /// Errands that it could run at once when the run began. 0 if that is not known.
    fn slots(&self) -> usize {
        0
    }

    /// Whether it honours a [`Placement`].
    fn places_errands(&self) -> bool {
        false
    }

    /// The worker failed a test that passes elsewhere.
    fn refute(&self, _worker: &str) {}
}

/// One attempt at a job, among the given files.
pub(crate) struct Errand {
    pub job: Arc<Job>,
    pub attempt: Attempt,
    pub expected_seconds: f64,
    pub group: Option<String>,
    pub shared: Vec<Arc<Parcel>>,
    pub own: Arc<Parcel>,
    /// Empty where reads are observed.
    pub whole_paths: Vec<String>,
    pub placement: Placement,
    /// The test has been sent before, and the run may be waiting for it.
    pub is_repeat: bool,
}

#[derive(Clone)]
pub(crate) enum Placement {
    Anywhere,
    Only(String),
    Avoid(String),
}

pub(crate) struct Ran {
    /// Its observation's shared set is apart.
    pub outcome: Outcome,
    pub shared: Option<SharedSet>,
    pub worker: String,
}

/// What the user must hear of.
pub(crate) struct Trouble {
    stop: Arc<AtomicBool>,
    fault: OnceLock<String>,
    /// With the number of them that were taken.
    warnings: Mutex<(Vec<String>, usize)>,
}

impl Trouble {
    pub fn new(stop: Arc<AtomicBool>) -> Trouble {
        Trouble {
            stop,
            fault: OnceLock::new(),
            warnings: Mutex::default(),
        }
    }

    /// The same words are said once.
    pub fn warn(&self, warning: String) {
        let (warnings, _) = &mut *lock(&self.warnings);
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let (warnings, taken) = &mut *lock(&self.warnings);
        warnings[std::mem::replace(taken, warnings.len())..].to_vec()
    }

    /// Ends the run. It never returns, so that the caller's test is not run here instead.
    pub async fn give_up<T>(&self, fault: String) -> T {
        self.fault.get_or_init(|| fault);
        self.stop.store(true, SeqCst);
        std::future::pending().await
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.get().cloned()
    }

    /// By a fault, or by the user.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }
}
