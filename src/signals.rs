//! Ctrl-C, SIGTERM, and the signal that a limit on the size of files sends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use floodlit_proto::grpc::fleet::Identity;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::Failure;
use crate::failure::UNFINISHED;

/// A signal ends the program at once, until there are results worth reporting.
pub struct Signals {
    exit_at_once: Arc<AtomicBool>,
    received: Arc<AtomicBool>,
    caught: Vec<i32>,
}

impl Signals {
    pub fn catch() -> Result<Signals, Failure> {
        Signals::catch_these(&[SIGINT, SIGTERM], UNFINISHED)
    }

    /// For a command whose normal end is a signal, and whose children no terminal signals.
    pub fn catch_as_normal_end() -> Result<Signals, Failure> {
        #[cfg(unix)]
        let wanted = [SIGINT, SIGTERM, signal_hook::consts::SIGHUP];
        #[cfg(not(unix))]
        let wanted = [SIGINT, SIGTERM];
        Signals::catch_these(&wanted, 0)
    }

    fn catch_these(wanted: &[i32], exit_code: u8) -> Result<Signals, Failure> {
        // Whoever starts lit with SIGTERM ignored has its tests ignore it too.
        let ignored = Identity::of_this_process().ignored_signals.unwrap_or(0);
        let is_caught = |signal: &i32| ignored >> (signal - 1) & 1 == 0;
        let signals = Signals {
            exit_at_once: Arc::new(AtomicBool::new(true)),
            received: Arc::default(),
            caught: wanted.iter().copied().filter(is_caught).collect(),
        };
        for &signal in &signals.caught {
            let exit_at_once = Arc::clone(&signals.exit_at_once);
            flag::register_conditional_shutdown(signal, exit_code.into(), exit_at_once)
                .and_then(|_| flag::register(signal, Arc::clone(&signals.received)))
                .map_err(cannot_catch)?;
        }
        #[cfg(unix)]
        unix::survive_size_limit_and_blocked_output(signals.flag()).map_err(cannot_catch)?;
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

    /// Undoes [`Signals::defer`]. Returns whether a signal has come meanwhile.
    pub fn end_deferral(&self) -> bool {
        self.exit_at_once.store(true, Ordering::SeqCst);
        self.was_received()
    }

    pub fn was_received(&self) -> bool {
        self.received.load(Ordering::SeqCst)
    }

    /// A further flag that a signal sets, and that may be set and cleared for other reasons.
    pub fn new_flag(&self) -> Result<Arc<AtomicBool>, Failure> {
        let stop = Arc::default();
        for &signal in &self.caught {
            flag::register(signal, Arc::clone(&stop)).map_err(cannot_catch)?;
        }
        Ok(stop)
    }
}

fn cannot_catch(error: std::io::Error) -> Failure {
    Failure::unfinished(format!("cannot catch signals: {error}"))
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::os::fd::{AsFd, BorrowedFd};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use std::time::Duration;
    use std::{io, thread};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::process::{Signal, getpid, kill_process};
    use rustix::stdio::{dup2_stderr, dup2_stdout};
    use signal_hook::consts::{SIGURG, SIGXFSZ};

    const LOOK_EVERY: Duration = Duration::from_millis(250);
    /// How long a reader of our output may stall, once the run is to stop.
    const PATIENCE: Timespec = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };

    pub fn survive_size_limit_and_blocked_output(stopping: Arc<AtomicBool>) -> io::Result<()> {
        // With a handler, a write beyond the limit fails as any other can. Tests inherit no handler.
        for signal in [SIGXFSZ, SIGURG] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        let watch = move || {
            loop {
                thread::sleep(LOOK_EVERY);
                if stopping.load(SeqCst) {
                    discard_blocked_output().ok();
                }
            }
        };
        thread::Builder::new().spawn(watch).map(drop)
    }

    /// A pager or a stalled pipe must not keep the run from ending its tests and writing its reports.
    fn discard_blocked_output() -> io::Result<()> {
        let is_blocked = |output: BorrowedFd| {
            poll(&mut [PollFd::new(&output, PollFlags::OUT)], Some(&PATIENCE)) == Ok(0)
        };
        let null = File::options().write(true).open("/dev/null")?;
        if is_blocked(io::stdout().as_fd()) {
            dup2_stdout(&null)?;
        } else if is_blocked(io::stderr().as_fd()) {
            dup2_stderr(&null)?;
        } else {
            return Ok(());
        }
        // The write that waits is interrupted, and starts again on the new descriptor.
        Ok(kill_process(getpid(), Signal::URG)?)
    }
}
