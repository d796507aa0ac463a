//! What went wrong with a service, kept until the user hears of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

/// Different warnings that are given in one run.
const MOST_WARNINGS: usize = 20;

pub(crate) struct Problems {
    stop: Arc<AtomicBool>,
    fault: OnceLock<String>,
    falls_back: bool,
    is_abandoned: AtomicBool,
    /// With the number of them that were taken.
    warnings: Mutex<(Vec<String>, usize)>,
}

impl Problems {
    pub fn new(stop: Arc<AtomicBool>, falls_back: bool) -> Problems {
        Problems {
            stop,
            fault: OnceLock::new(),
            falls_back,
            is_abandoned: AtomicBool::new(false),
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

    /// The remaining tests run on this machine.
    pub fn abandon(&self, fault: &str) {
        if !self.is_abandoned.swap(true, SeqCst) {
            self.warn(format!("tests run on this machine: {fault}"));
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(SeqCst)
    }

    /// Unless the run falls back, it ends the run and never returns, so that the caller's test is
    /// not run here instead.
    pub async fn give_up(&self, fault: String) {
        if self.falls_back || self.is_abandoned() {
            return self.abandon(&fault);
        }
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
