//! Starting programs, reading their output, and ending all that they started.
//!
//! Each platform gives the same few items: [`spawn`] makes a [`Child`] in a [`ProcessTree`], and
//! [`wait_all`] waits for a pipeline's children while it empties their [`Drain`]s.

use std::fs::File;
use std::io::{self, Read};
use std::thread;
use std::time::{Duration, Instant};

use floodlit_proto::text;

use crate::stop::Stop;

mod drain;
mod launch;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
mod portable;
#[cfg(not(target_os = "linux"))]
use portable as platform;
#[cfg(unix)]
mod unix;

#[cfg(all(windows, feature = "fleet"))]
pub use portable::windows::expect_missing_libraries;

pub use drain::Drain;
use drain::{GRACE, TICK};
pub use launch::{Env, KILLED, Launch, Limit, Status, Streams};
pub use platform::{
    Child, CleanupProcess, ProcessTree, descriptor_limit, device, is_executable_file, is_shortage,
    pipe, spawn, unnamed_file, wait_all,
};

impl ProcessTree {
    /// Kills every process, since `stop` is due. On a timeout, it first notes which one was running.
    fn kill_for(&self, stop: &Stop) {
        if stop.timed_out() {
            stop.note_hung_command(|| platform::examine_timeout(self, stop));
        }
        self.kill();
    }

    /// Call it while no command is running.
    pub fn may_have_members(&self) -> bool {
        !self.close()
    }

    /// Kills what is still running after the test, and names it. Unless a process may have left
    /// its group, a quick look spares us the search.
    pub fn kill_leftovers(&self, may_have_left: bool) -> Vec<String> {
        if self.close() && !may_have_left {
            return Vec::new();
        }
        // What is merely slow to exit is no leak.
        let patience = Instant::now() + GRACE / 2;
        let mut names = self.member_names();
        while !names.is_empty() && Instant::now() < patience {
            thread::sleep(Duration::from_millis(10));
            names = self.member_names();
        }
        if !names.is_empty() {
            self.kill();
        }
        names
    }
}

pub fn is_script(program: &str) -> io::Result<bool> {
    let mut start = [0; 2];
    File::open(text::to_path(program))?.read_exact(&mut start)?;
    Ok(start == *b"#!")
}

/// An input that is at its end, as lit gives a command.
pub fn empty_input() -> io::Result<File> {
    Ok(pipe()?.0)
}
