//! Unix systems other than Linux, with nothing but POSIX.

mod spawn;
mod tree;

use std::io;

pub use spawn::{pipe, spawn};
pub use tree::{Janitor, Tree};

pub fn descriptor_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

/// Whether starting a program failed for want of resources, which says nothing about a test.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM)
    )
}

pub fn is_executable_file(path: &std::path::Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
}

pub fn device(_: &str) -> Option<&'static str> {
    None
}
