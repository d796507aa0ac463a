//! Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::Failure;
use crate::failure::UNFINISHED;

/// A signal ends the program at once, until there are results worth reporting.
pub struct Signals {
    exit_at_once: Arc<AtomicBool>,
    received: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> Result<Signals, Failure> {
        let signals = Signals {
            exit_at_once: Arc::new(AtomicBool::new(true)),
            received: Arc::default(),
        };
        for signal in [SIGINT, SIGTERM] {
            let exit_at_once = Arc::clone(&signals.exit_at_once);
            flag::register_conditional_shutdown(signal, UNFINISHED.into(), exit_at_once)
                .and_then(|_| flag::register(signal, Arc::clone(&signals.received)))
                .map_err(|error| Failure::unfinished(format!("cannot catch signals: {error}")))?;
        }
        Ok(signals)
    }

    /// Setting it stops a run, as a signal does.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.received)
    }

    /// From now on, a signal only sets the flag.
    pub fn defer(&self) {
        self.exit_at_once.store(false, Ordering::SeqCst);
    }
}
