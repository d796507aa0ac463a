mod elf;
mod janitor;
mod spawn;
mod tree;
mod wait;

use std::fs::File;
use std::io;

pub use elf::{loader_of, starts_through_libc};
pub use janitor::Janitor;
pub use spawn::{group_of, spawn, spawn_with};
pub use tree::{Tree, parent_of};
pub use wait::{Child, wait_all};

/// The end to read, and the end to write.
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
    Ok((reader.into(), writer.into()))
}

pub fn descriptor_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

/// Whether starting a program failed for want of resources, which says nothing about a test.
pub fn is_shortage(error: &io::Error) -> bool {
    let shortages = [
        libc::EAGAIN,
        libc::EMFILE,
        libc::ENFILE,
        libc::ENOMEM,
        libc::ENOSYS,
    ];
    error
        .raw_os_error()
        .is_some_and(|errno| shortages.contains(&errno))
}

pub fn is_executable_file(path: &std::path::Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
}

/// This platform's own name for a Unix device, where it has another.
pub fn device(_: &str) -> Option<&'static str> {
    None
}
