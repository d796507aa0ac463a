//! Windows: lit's command lines, and a job object for each attempt.

mod command_line;
mod spawn;
mod tree;

use std::fs::File;
use std::io;
use std::os::windows::io::OwnedHandle;

use windows_sys::Win32::Foundation::{
    ERROR_COMMITMENT_LIMIT, ERROR_INTERNAL_ERROR, ERROR_NO_SYSTEM_RESOURCES,
    ERROR_NOT_ENOUGH_MEMORY, ERROR_NOT_ENOUGH_QUOTA, ERROR_OUTOFMEMORY, ERROR_TOO_MANY_OPEN_FILES,
};

#[cfg(feature = "fleet")]
pub use spawn::expect_missing_libraries;
pub use spawn::spawn;
pub use tree::{CleanupProcess, ProcessTree};

/// The end to read, and the end to write.
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = io::pipe()?;
    let (reader, writer) = (OwnedHandle::from(reader), OwnedHandle::from(writer));
    Ok((reader.into(), writer.into()))
}

pub fn descriptor_limit() -> Option<u64> {
    None
}

/// Whether starting a program failed for a reason that says nothing about a test.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error().map(i32::cast_unsigned),
        Some(
            ERROR_COMMITMENT_LIMIT
                | ERROR_INTERNAL_ERROR
                | ERROR_NO_SYSTEM_RESOURCES
                | ERROR_NOT_ENOUGH_MEMORY
                | ERROR_NOT_ENOUGH_QUOTA
                | ERROR_OUTOFMEMORY
                | ERROR_TOO_MANY_OPEN_FILES
        )
    )
}

pub fn is_executable_file(path: &std::path::Path) -> bool {
    path.is_file()
}

/// Windows's own name for a Unix device.
pub fn device(name: &str) -> Option<&'static str> {
    (name == "/dev/tty").then_some("CON")
}

/// For the calls that return 0 on failure.
fn checked(succeeded: i32) -> io::Result<()> {
    match succeeded {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
