//! What Linux and the other Unix systems do alike.

use std::ffi::{CString, c_char};
use std::path::Path;
use std::{io, ptr};

use floodlit_proto::text;
use rustix::process::{Resource, Rlimit};

use super::Limit;

pub fn descriptor_limit() -> Option<u64> {
    rustix::process::getrlimit(Resource::Nofile).current
}

/// Whether starting a program failed for want of resources, which says nothing about a test.
pub fn is_shortage(error: &io::Error) -> bool {
    use libc::{EAGAIN, EMFILE, ENFILE, ENOMEM, ENOSYS};
    matches!(
        error.raw_os_error(),
        Some(EAGAIN | EMFILE | ENFILE | ENOMEM | ENOSYS)
    )
}

pub fn is_executable_file(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
}

/// This platform's own name for a Unix device, where it has another.
pub fn device(_: &str) -> Option<&'static str> {
    None
}

pub fn c_strings(strings: impl IntoIterator<Item: AsRef<str>>) -> io::Result<Vec<CString>> {
    let convert = |string: &str| Ok(CString::new(text::to_bytes(string))?);
    strings.into_iter().map(|s| convert(s.as_ref())).collect()
}

/// An array for `execve`.
pub fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    let starts = strings.iter().map(|string| string.as_ptr());
    starts.chain([ptr::null()]).collect()
}

pub fn resource_limit((limit, &value): (&Limit, &u64)) -> (Resource, Rlimit) {
    let resource = match limit {
        Limit::AddressSpace => Resource::As,
        Limit::Descriptors => Resource::Nofile,
        Limit::Stack => Resource::Stack,
        Limit::FileSize => Resource::Fsize,
    };
    let current = (value != u64::MAX).then_some(value);
    let maximum = current;
    (resource, Rlimit { current, maximum })
}
