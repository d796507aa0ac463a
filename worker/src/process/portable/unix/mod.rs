//! Unix systems other than Linux, with nothing but POSIX.

mod cleanup;
mod leader;
pub mod listing;
mod spawn;

pub use crate::process::unix::tree::ProcessTree;
pub use crate::process::unix::{descriptor_limit, device, is_executable_file, is_shortage};
pub use cleanup::CleanupProcess;
pub use leader::GroupLeader;
pub use spawn::{pipe, spawn};
