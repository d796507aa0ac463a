//! What went wrong with a service, kept until the user hears of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

/// Different warnings that are given in one run.
const MOST_WARNINGS: usize = 20;

pub(crate) struct Problems {
    stop: Arc<AtomicBool>,
    fault: OnceLock<String>,
    /// With the number of them that were taken.
    warnings: Mutex<(Vec<String>, usize)>,
}

impl Problems {
    pub fn new(stop: Arc<AtomicBool>) -> Problems {
        Problems {
            stop,
            fault: OnceLock::new(),
            warnings: Mutex::default(),
        }
    }

    /// The same words are said once.
    pub fn warn(&self, warning: String) {
        let (warnings, _) = &mut *self.warnings.lock();
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let (warnings, taken) = &mut *self.warnings.lock();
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
