//! Learning what a test reads.
//!
//! Work that is given to an [`Observer`] runs on a thread whose system calls, and those of every
//! process that it starts, are reported to a [`LineRecorder`], which passes them to the attempt's
//! [`Recorder`]. So our own builtins are observed as any tool is.

mod footprint;
mod recorder;

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod linux;
use linux as platform;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
use parking_lot::Mutex;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod unsupported;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
use unsupported as platform;

use std::io;
use std::sync::Arc;

use floodlit_store::Files;

pub use platform::{Observer, unobserved};
pub use recorder::{LineRecorder, Recorder};

/// Observers that are not in use. Making one takes two threads and a filter.
#[derive(Default)]
pub struct Observers(Mutex<Vec<Observer>>);

impl Observers {
    pub fn run<T: Send + 'static>(
        &self,
        line_recorder: LineRecorder,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let spare = self.0.lock().pop();
        let observer = spare.map_or_else(Observer::start, Ok)?;
        let result = observer.run(line_recorder, work)?;
        self.0.lock().push(observer);
        Ok(result)
    }

    /// Observes one look at a file, to learn whether this machine allows it.
    pub fn try_out(&self, files: &Arc<Files>) -> Result<(), String> {
        let recorder = Recorder::new(Arc::clone(files), None, Vec::new());
        let look = || std::fs::metadata("/").is_ok();
        let line_recorder = LineRecorder::new(Arc::clone(&recorder));
        let looked = self
            .run(line_recorder, look)
            .map_err(|error| error.to_string())?;
        let seen = recorder.finish(None);
        match (seen.reason, looked && !seen.shared.is_empty()) {
            (Some(reason), _) => Err(reason.to_string()),
            (None, false) => Err("a look at a file went unnoticed".into()),
            (None, true) => Ok(()),
        }
    }
}
