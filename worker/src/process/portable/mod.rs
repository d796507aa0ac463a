//! Processes on systems other than Linux: each gives its own way to start and end them, and threads
//! do the waiting.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as system;
mod wait;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as system;

use std::thread;
use std::time::{Duration, Instant};

pub use system::{
    Janitor, Tree, descriptor_limit, device, is_executable_file, is_shortage, pipe, spawn,
};
pub use wait::{Child, wait_all};

use super::GRACE;

impl Tree {
    /// Kills what is still running after the test, and names it. Looking is cheap here, so it does
    /// not matter whether a process is suspected.
    pub fn kill_leftovers(&self, _suspect: bool) -> Vec<String> {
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
