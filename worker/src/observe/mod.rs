//! Learning what a test reads.
//!
//! Work that is given to an [`Observer`] runs on a thread whose system calls, and those of every
//! process that it starts, are noted for an [`ObservedWork`] and its [`Recorder`]. So our own
//! builtins are observed as any tool is. Where being observed may change what a program sees, the
//! work is aborted.

mod footprint;
mod recorder;
mod times;
mod work;

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub mod linux;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
use linux as platform;
#[cfg(not(any(
    windows,
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )
)))]
mod unsupported;
#[cfg(not(any(
    windows,
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )
)))]
use unsupported as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

use std::io;
use std::sync::{Arc, OnceLock};

use floodlit_inputs::Reason;
use floodlit_store::Files;
use parking_lot::Mutex;

#[cfg(not(target_os = "linux"))]
pub use platform::as_this_thread;
#[cfg(all(target_os = "linux", feature = "fleet"))]
pub use platform::stand_in_for;
pub use platform::{Observer, unobserved};
pub use recorder::{Recorder, WritePolicy, Writers};
pub use work::ObservedWork;

#[derive(Default)]
pub struct Observers {
    /// On Linux, making one takes two threads and a filter.
    idle: Mutex<Vec<Observer>>,
    tried_out: OnceLock<Result<(), String>>,
}

impl Observers {
    /// Fails if the work was aborted.
    pub fn run<T: Send + 'static>(
        &self,
        observed: &Arc<ObservedWork>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let idle = self.idle.lock().pop();
        let observer = idle.map_or_else(Observer::for_attempts, Ok)?;
        let result = observer.run(observed, work)?;
        observed.stop.check()?;
        self.idle.lock().push(observer);
        Ok(result)
    }

    /// Learns, the first time, whether this machine allows observing. The error says why not.
    pub fn try_out(&self, files: &Arc<Files>) -> Result<(), String> {
        // A system may let us read our own memory, and no other process's.
        let looks = [
            || std::fs::metadata("/").is_ok(),
            platform::look_from_another_process,
        ];
        let try_each = || {
            looks
                .into_iter()
                .try_for_each(|look| self.notice(files, look))
        };
        self.tried_out.get_or_init(try_each).clone()
    }

    fn notice(&self, files: &Arc<Files>, look: fn() -> bool) -> Result<(), String> {
        let recorder = Recorder::new(Arc::clone(files), None, Vec::new());
        let observed = ObservedWork::apart(Some(Arc::clone(&recorder)));
        let looked = self
            .run(&observed, look)
            .map_err(|error| error.to_string())?;
        let seen = recorder.finish(None);
        match (seen.reason, looked && !seen.shared.is_empty()) {
            (Some(reason @ Reason::UninspectedProcess { .. }), _) => Err(format!(
                "{reason}; the sysctl kernel.yama.ptrace_scope must be 0 or 1, and a container \
                 must allow process_vm_readv"
            )),
            // What Windows or a virus scanner opens for the trial need not be opened for a test.
            (Some(Reason::VirtualFile(_)), true) if cfg!(windows) => Ok(()),
            (Some(reason), _) => Err(reason.to_string()),
            (None, false) => Err("a look at a file went unnoticed".into()),
            (None, true) => Ok(()),
        }
    }
}
