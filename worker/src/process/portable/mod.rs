//! Processes on systems other than Linux: each gives its own way to start and end them, and threads
//! do the waiting.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use crate::stop::Stop;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as system;
mod wait;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as system;

pub use system::{
    CleanupProcess, ProcessTree, descriptor_limit, device, is_executable_file, is_shortage, pipe,
    spawn,
};
#[cfg(unix)]
pub(super) use unix::{GroupLeader, listing};
pub use wait::{Child, wait_all};

/// Names the last of the tree's processes, for which the others are likely to be waiting.
pub(super) fn examine_timeout(tree: &ProcessTree, _: &Stop) -> Option<String> {
    tree.member_names().pop()
}

/// On Windows it has a name in the folder, which a program can learn from its handle.
pub fn unnamed_file(folder: impl FnOnce() -> PathBuf) -> io::Result<File> {
    tempfile::tempfile_in(folder())
}
