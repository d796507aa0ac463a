mod cleanup;
pub(crate) mod listing;
mod spawn;
mod timeout;
mod wait;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use crate::process::unix::has_terminal;
pub use crate::process::unix::tree::ProcessTree;
pub use crate::process::unix::{descriptor_limit, device, is_executable_file, is_shortage};
pub use cleanup::CleanupProcess;
#[cfg(feature = "fleet")]
pub use spawn::limit_every_command;
pub use spawn::{Group, GroupLeader, group_of, has_pidfds, spawn_with};
pub(super) use timeout::examine_timeout;
pub use wait::{Child, spawn, wait_all};

/// Whether it is a set-uid or set-gid program, or one with capabilities.
pub fn grants_privileges(program: &Path) -> bool {
    let has_bits = |mode: u32| mode & (libc::S_ISUID | libc::S_ISGID) != 0;
    program
        .metadata()
        .is_ok_and(|found| found.is_file() && has_bits(found.mode()))
        || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 0][..]).is_ok()
}

/// The end to read, and the end to write.
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
    Ok((reader.into(), writer.into()))
}

pub fn unnamed_file(_folder: impl FnOnce() -> std::path::PathBuf) -> io::Result<File> {
    memory_file()
}

/// Making it names no path that an observer would note.
pub fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
