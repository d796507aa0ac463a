//! The kernel's side of observing: see seccomp(2) and seccomp_unotify(2).
#![allow(unsafe_code)]

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use floodlit_shim::OWN_CALL;
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{seccomp_data, seccomp_notif, sock_filter};
use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;

use super::calls::{ARCHITECTURE, FIRST_UNKNOWN, numbers};

const NOTIF_RECV: libc::Ioctl = 0xc050_2100_u32 as _;
const NOTIF_SEND: libc::Ioctl = 0xc018_2101_u32 as _;
const NOTIF_SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;
const PAGE: u64 = 4096;

pub struct Listener(OwnedFd);

fn program() -> Vec<sock_filter> {
    let op = |code: u32, k: u32, jt: u8, jf: u8| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| op(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let jump = |test: u32, k: u32, if_so, if_not| op(BPF_JMP | test | BPF_K, k, if_so, if_not);
    let notify = op(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow = op(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
    let argument = |index: usize| offset_of!(seccomp_data, args) + index * size_of::<u64>();

    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        notify,
        load(offset_of!(seccomp_data, nr)),
        jump(BPF_JGE, FIRST_UNKNOWN as u32, 0, 1),
        notify,
    ];
    // Each of our commands makes a process group, and that is no news.
    program.extend([
        jump(BPF_JEQ, libc::SYS_setpgid as u32, 0, 4),
        load(argument(2)),
        jump(BPF_JEQ, OWN_CALL as u32, 0, 1),
        allow,
        notify,
    ]);
    for number in numbers() {
        program.extend([jump(BPF_JEQ, number as u32, 0, 1), notify]);
    }
    program.push(allow);
    program
}

pub fn filter_this_thread() -> io::Result<Listener> {
    rustix::thread::set_no_new_privs(true)?;
    let mut program = program();
    let description = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr(),
    };
    let install = |extra: libc::c_ulong| {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: `description` and its program are alive, and the kernel copies them.
        unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                mode,
                flags | extra,
                &raw const description,
            )
        }
    };
    // Since Linux 5.19 a signal need not interrupt a call that is being answered.
    let descriptor = match install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        ..0 => install(0),
        descriptor => descriptor,
    };
    if descriptor < 0 {
        let error = io::Error::last_os_error();
        return Err(io::Error::other(format!("seccomp was refused: {error}")));
    }
    // SAFETY: the kernel has just made this descriptor for us alone. The ioctl takes a plain
    // number; before Linux 6.6 it fails, and calls are only slower.
    unsafe {
        libc::ioctl(descriptor as i32, NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        Ok(Listener(OwnedFd::from_raw_fd(descriptor as i32)))
    }
}

impl Listener {
    /// The next call that waits. `None` once nothing carries the filter.
    pub fn receive(&self) -> io::Result<Option<seccomp_notif>> {
        loop {
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
            if watched[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            }
            // SAFETY: zero is valid for all its fields, and the kernel requires it.
            let mut call = unsafe { std::mem::zeroed::<seccomp_notif>() };
            if self.control(NOTIF_RECV, &mut call)? {
                return Ok(Some(call));
            }
        }
    }

    pub fn let_continue(&self, call: &seccomp_notif) -> io::Result<()> {
        let mut answer = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: 0,
            flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        };
        self.control(NOTIF_SEND, &mut answer).map(drop)
    }

    /// Returns false if the caller has been killed or interrupted meanwhile.
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<bool> {
        // SAFETY: both callers pass the structure that their request is defined with.
        while unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) } != 0 {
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
