//! A process that outlives us by a moment, to clear up even after `kill -9`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use floodlit_proto::text;
use rustix::process::{Pid, Signal, WaitOptions};

use super::pipe;
use super::spawn::close_from;
use crate::process::unix::{members, prepare_to_start_children};

/// Far more commands and process groups than run at once on any machine.
const MOST_IDS: usize = 16 * 1024;

pub struct CleanupProcess {
    pid: Pid,
    /// The processes and groups to kill, in memory that the process shares. 0 is a free place.
    ids: &'static [AtomicI32],
    /// The process wakes when this closes, as it does however we end.
    _open_while_alive: File,
}

impl CleanupProcess {
    /// If we die, it kills what is watched or uses `folder`, and removes that.
    pub fn start(folder: &Path) -> io::Result<CleanupProcess> {
        prepare_to_start_children();
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        let (watched_end, open_while_alive) = pipe()?;
        // SAFETY: the mapping is zeroed, never unmapped, and used only through atomics.
        let ids = unsafe {
            let memory = libc::mmap(
                ptr::null_mut(),
                MOST_IDS * size_of::<AtomicI32>(),
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            if memory == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            std::slice::from_raw_parts(memory.cast::<AtomicI32>(), MOST_IDS)
        };
        // SAFETY: the child takes no lock but the allocator's, which `fork` leaves usable.
        let pid = unsafe {
            match libc::fork() {
                0 => wait_and_clear_up(&watched_end, ids, &folder),
                pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?,
            }
        };
        Ok(CleanupProcess {
            pid,
            ids,
            _open_while_alive: open_while_alive,
        })
    }

    pub fn watch(&self, id: Pid) {
        self.replace(0, id.as_raw_pid());
    }

    pub fn forget(&self, id: Pid) {
        self.replace(id.as_raw_pid(), 0);
    }

    fn replace(&self, old: i32, new: i32) {
        let swap = |place: &AtomicI32| place.compare_exchange(old, new, SeqCst, SeqCst).is_ok();
        let _ = self.ids.iter().any(swap);
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(self.pid, Signal::KILL);
        let _ = rustix::process::waitpid(Some(self.pid), WaitOptions::empty());
    }
}

/// # Safety
/// Only for a new process.
unsafe fn wait_and_clear_up(open_while_alive: &File, ids: &[AtomicI32], folder: &CStr) -> ! {
    // SAFETY: every pointer is to a live C string or array of this frame.
    unsafe {
        // Out of reach of what is sent to our group, such as Ctrl-C.
        libc::setsid();
        libc::dup2(open_while_alive.as_raw_fd(), 0);
        close_from(1);
        while libc::read(0, [0u8].as_mut_ptr().cast(), 1) < 0 {}
        let ids = ids.iter().filter_map(|id| Pid::from_raw(id.load(SeqCst)));
        members::kill(
            &Vec::from_iter(ids),
            Some(&text::from_bytes(folder.to_bytes())),
        );
        let args = [
            c"rm".as_ptr(),
            c"-rf".as_ptr(),
            folder.as_ptr(),
            ptr::null(),
        ];
        libc::execv(c"/bin/rm".as_ptr(), args.as_ptr());
        libc::_exit(0)
    }
}
