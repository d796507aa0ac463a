//! Starting programs, reading their output, and ending all that they started.
//!
//! Each platform gives the same few items: [`spawn`] makes a [`Child`] in a [`Tree`], and
//! [`wait_all`] waits for a pipeline's children while it empties their [`Drain`]s.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use floodlit_proto::text;

use crate::capture::Sink;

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

pub use platform::{
    Child, Janitor, Tree, descriptor_limit, device, is_executable_file, is_shortage, pipe, spawn,
    wait_all,
};

/// How often a wait looks for a timeout or a cancellation.
const TICK: Duration = Duration::from_millis(50);
/// How long the output of finished commands may stay open. After that, something that they left
/// running holds it.
const GRACE: Duration = Duration::from_millis(250);

/// An exit code, or minus the number of the signal that ended the process.
pub type Status = i64;
pub const KILLED: Status = -9;

pub type Env = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The program's path, already found.
    pub program: String,
    /// With `argv[0]`.
    pub args: Vec<String>,
    pub env: Arc<Env>,
    pub directory: String,
    #[cfg_attr(windows, expect(dead_code))]
    pub umask: Option<u32>,
    /// `u64::MAX` is no limit.
    pub limits: BTreeMap<Limit, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    AddressSpace,
    Descriptors,
    Stack,
    FileSize,
}

pub struct Streams {
    pub stdin: File,
    pub stdout: File,
    pub stderr: File,
}

impl Tree {
    /// Kills what is still running after the test, and names it. `suspect` says that a process may
    /// have left its group; without that, empty groups spare us the search.
    pub fn kill_leftovers(&self, suspect: bool) -> Vec<String> {
        if !suspect && self.is_surely_empty() {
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

/// A pipe that the runner reads.
pub struct Drain {
    /// `None` once it has ended.
    pub source: Option<File>,
    pub sink: Sink,
    /// The child that reads this pipe first. The runner takes only what that one leaves.
    pub after: Option<usize>,
}

impl Drain {
    fn is_due(&self, statuses: &[Option<Status>]) -> bool {
        let reader_is_gone = |reader: usize| statuses.get(reader).is_none_or(Option::is_some);
        self.source.is_some() && self.after.is_none_or(reader_is_gone)
    }
}

pub fn is_script(program: &str) -> io::Result<bool> {
    let mut start = [0; 2];
    File::open(text::to_path(program))?.read_exact(&mut start)?;
    Ok(start == *b"#!")
}
