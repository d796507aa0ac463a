//! The kernel's side of observing: see seccomp(2) and seccomp_unotify(2).
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use floodlit_shim::OWN_CALL;
use libc::seccomp_notif;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions};

const NOTIF_RECV: libc::Ioctl = 0xc050_2100_u32 as _;
const NOTIF_SEND: libc::Ioctl = 0xc018_2101_u32 as _;
const NOTIF_ADDFD: libc::Ioctl = 0x4018_2103;
const NOTIF_SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;
const PAGE: u64 = 4096;

const USUAL_FLAGS: u64 =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
/// To be tried in order. Since Linux 5.19 a signal need not interrupt a call that is being answered.
pub const FLAGS: [u64; 2] = [
    USUAL_FLAGS | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
    USUAL_FLAGS,
];

const NO_FILE: libc::seccomp_notif_addfd = libc::seccomp_notif_addfd {
    id: 0,
    flags: 0,
    srcfd: 0,
    newfd: 0,
    newfd_flags: libc::O_CLOEXEC as u32,
};

pub struct Listener {
    descriptor: OwnedFd,
    /// Whether a call that has been received can be interrupted only by its caller's death.
    pub holds_received_calls: bool,
}

#[derive(Clone, Copy)]
pub enum Answer {
    GoOn,
    Refuse,
    /// The call is not made, and gives this.
    Value(i64),
}

pub enum Received {
    Call(seccomp_notif),
    Nothing,
    /// Nothing carries the filter any more.
    Closed,
}

pub fn filter_this_thread(mut program: Vec<libc::sock_filter>) -> io::Result<Listener> {
    rustix::thread::set_no_new_privs(true)?;
    let description = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr(),
    };
    let install = |flags: u64| {
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: `description` and its program are alive, and the kernel copies them.
        unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const description) }
    };
    let (descriptor, flags_index) = match install(FLAGS[0]) {
        ..0 => (install(FLAGS[1]), 1),
        descriptor => (descriptor, 0),
    };
    if descriptor < 0 {
        let error = io::Error::last_os_error();
        let hint = match error.raw_os_error() {
            Some(libc::EBUSY) => {
                "; another program already listens to these calls, as WSL2 does with networkingMode=mirrored in .wslconfig"
            }
            _ => "",
        };
        return Err(io::Error::other(format!(
            "seccomp was refused: {error}{hint}"
        )));
    }
    // SAFETY: the kernel has just made this descriptor for us alone.
    let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor as i32) };
    Ok(Listener::new(descriptor, flags_index))
}

impl Listener {
    /// `flags_index` says with which of [`FLAGS`] the filter was installed.
    pub fn new(descriptor: OwnedFd, flags_index: usize) -> Listener {
        Listener {
            descriptor,
            holds_received_calls: flags_index == 0,
        }
    }

    /// Hands the CPU straight from a caller to us, and back. Before Linux 6.6 calls are only slower.
    pub fn wake_on_the_same_cpu(&self) {
        // SAFETY: this request takes a plain number.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    }

    /// Waits for a call, at most for `patience` if there is one.
    pub fn receive(&self, patience: Option<Duration>) -> io::Result<Received> {
        let patience = patience
            .map(Timespec::try_from)
            .transpose()
            .map_err(io::Error::other)?;
        loop {
            let mut watched = [PollFd::new(&self.descriptor, PollFlags::IN)];
            if retry_on_intr(|| rustix::event::poll(&mut watched, patience.as_ref()))? == 0 {
                return Ok(Received::Nothing);
            }
            if watched[0].revents().contains(PollFlags::HUP) {
                return Ok(Received::Closed);
            }
            // The kernel reports an error when a signal interrupts its look at the queue.
            if !watched[0].revents().contains(PollFlags::IN) {
                continue;
            }
            // SAFETY: zero is valid for all its fields, and the kernel requires it.
            let mut call = unsafe { std::mem::zeroed::<seccomp_notif>() };
            if self.control(NOTIF_RECV, &mut call)? {
                return Ok(Received::Call(call));
            }
        }
    }

    /// Returns false if its caller no longer waits.
    pub fn answer(&self, call: &seccomp_notif, answer: Answer) -> io::Result<bool> {
        let (val, error, flags) = match answer {
            Answer::GoOn => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Refuse => (0, -libc::EPERM, 0),
            Answer::Value(value) => (value, 0, 0),
        };
        let mut answer = libc::seccomp_notif_resp {
            id: call.id,
            val,
            error,
            flags,
        };
        self.control(NOTIF_SEND, &mut answer)
            .map_err(|error| match error.raw_os_error() {
                Some(libc::EINVAL) => {
                    io::Error::other("seccomp cannot let a call go on before Linux 5.5")
                }
                _ => error,
            })
    }

    /// Whether the kernel is Linux 5.9 or later, and so has [`Listener::give_file`].
    pub fn can_give_files(&self) -> bool {
        let nobody = libc::seccomp_notif_addfd {
            srcfd: self.descriptor.as_raw_fd() as u32,
            ..NO_FILE
        };
        self.control(NOTIF_ADDFD, &mut { nobody }).is_ok()
    }

    /// Gives the caller a descriptor that closes on `exec`, and returns its number there.
    pub fn give_file(&self, call: &seccomp_notif, file: BorrowedFd) -> io::Result<i32> {
        let request = libc::seccomp_notif_addfd {
            id: call.id,
            srcfd: file.as_raw_fd() as u32,
            ..NO_FILE
        };
        // SAFETY: this is the structure that the request is defined with, and it is only read.
        match unsafe { libc::ioctl(self.descriptor.as_raw_fd(), NOTIF_ADDFD, &raw const request) } {
            ..0 => Err(io::Error::last_os_error()),
            number => Ok(number),
        }
    }

    /// Returns false if the caller has been killed or interrupted meanwhile.
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<bool> {
        // SAFETY: all callers pass the structure that their request is defined with.
        while unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request, &raw mut *argument) } != 0
        {
            let error = io::Error::last_os_error();
            match error.raw_os_error() {
                Some(libc::EINTR) => {}
                Some(libc::ENOENT) => return Ok(false),
                _ => return Err(error),
            }
        }
        Ok(true)
    }
}

/// Makes a call that does nothing but wait for this thread's supervisor.
pub fn call_supervisor() {
    // SAFETY: the kernel refuses the null path.
    while unsafe { libc::syscall(libc::SYS_faccessat, OWN_CALL, 0usize, 0) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

/// `stat` or `lstat` of an absolute path, of which no supervisor is told.
pub fn stat_unobserved(path: &CStr, follow: bool) -> io::Result<libc::stat> {
    let flags = if follow { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
    // SAFETY: all zeros is a valid `stat`, and the kernel writes no more than one. It ignores the
    // folder's descriptor, since the path is absolute.
    unsafe {
        let mut found = std::mem::zeroed();
        match libc::fstatat(OWN_CALL, path.as_ptr(), &mut found, flags) {
            0 => Ok(found),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Has a process with memory of its own look at `/`. Returns whether that worked.
pub fn look_from_another_process() -> bool {
    // SAFETY: the child makes only system calls, as a fork of a threaded process must.
    let child = unsafe {
        match libc::fork() {
            0 => libc::_exit(libc::access(c"/".as_ptr(), libc::F_OK)),
            child => Pid::from_raw(child.max(0)),
        }
    };
    let wait = |child| {
        retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty())).ok()?
    };
    child
        .and_then(wait)
        .is_some_and(|(_, status)| status.exit_status() == Some(0))
}

pub fn is_our_thread(thread: i32) -> bool {
    // SAFETY: it takes plain numbers, and signal 0 is never delivered.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, 0) == 0 }
}

pub fn read_memory(thread: i32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let span = |base: *mut u8| libc::iovec {
        iov_base: base.cast(),
        iov_len: buffer.len(),
    };
    let (mut ours, theirs) = (span(std::ptr::null_mut()), span(address as *mut u8));
    ours.iov_base = buffer.as_mut_ptr().cast();
    // SAFETY: the kernel writes at most `buffer`, and checks the other process's address itself.
    match unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Reads a C string, never across the end of a page: the next one may not be mapped.
pub fn read_string(thread: i32, address: u64) -> io::Result<Vec<u8>> {
    let mut string = Vec::new();
    while string.len() <= libc::PATH_MAX as usize {
        let start = string.len();
        let next = address.wrapping_add(start as u64);
        string.resize(start + (PAGE - next % PAGE).min(256) as usize, 0);
        read_memory(thread, next, &mut string[start..])?;
        if let Some(length) = memchr::memchr(0, &string[start..]) {
            string.truncate(start + length);
            break;
        }
    }
    Ok(string)
}

/// When glibc first shrinks a heap it reads a file in /proc with the heap locked. On an observed
/// thread, that waits for a supervisor which may itself be waiting for the heap.
pub fn keep_malloc_from_opening_files() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds. No thread's heap is as large as the first.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
    }
}
