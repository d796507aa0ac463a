//! Unix systems other than Linux, with nothing but POSIX.

mod spawn;
mod tree;

pub use crate::process::unix::{descriptor_limit, device, is_executable_file, is_shortage};
pub use spawn::{pipe, spawn};
pub use tree::{CleanupProcess, ProcessTree};
