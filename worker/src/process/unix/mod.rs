//! What Linux and the other Unix systems do alike.
#![allow(unsafe_code)]

pub mod members;
pub mod tree;

use std::ffi::{CString, c_char};
use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;
use std::{io, ptr};

use floodlit_proto::text;
use rustix::process::{Pid, Resource, Rlimit};

use super::Limit;

/// A process that has not ended.
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub name: String,
}

static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());

/// Whether floodlit has a controlling terminal, which its tests may then use.
pub fn has_terminal() -> bool {
    *HAS_TERMINAL
}

/// Call it before the first child is started, from a thread that is not observed.
pub fn prepare_to_start_children() {
    LazyLock::force(&HAS_TERMINAL);
    LazyLock::force(&IGNORES_TERMINATION);
    // While SIGCHLD is ignored, the system discards each child's exit status.
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: no handler is installed or removed.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
}

static IGNORES_TERMINATION: LazyLock<bool> = LazyLock::new(|| is_ignored(libc::SIGTERM));

/// Whether this process ignores SIGTERM, which its tests then do too.
#[cfg(target_os = "linux")]
pub fn ignores_termination() -> bool {
    *IGNORES_TERMINATION
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new one the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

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
