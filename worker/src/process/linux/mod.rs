mod cleanup;
mod spawn;
mod tree;
mod wait;

use std::fs::File;
use std::io;

pub use crate::process::unix::{descriptor_limit, device, is_executable_file, is_shortage};
pub use cleanup::CleanupProcess;
pub use spawn::{group_of, spawn_with};
pub use tree::{ProcessTree, parent_of};
pub use wait::{Child, spawn, wait_all};

/// The end to read, and the end to write.
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
    Ok((reader.into(), writer.into()))
}
