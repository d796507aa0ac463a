//! Makes a new process map the copy of its program before its first instruction.
//!
//! A call of `execve` cannot be led to another file without the program seeing that. So the caller
//! is traced for the length of that one call, and leaves it at a few instructions of ours.
#![allow(unsafe_code)]

use std::fs;
use std::io;

use bstr::ByteSlice;
use floodlit_store::Stamp;
use libc::{c_uint, seccomp_notif};

use super::seccomp::{Answer, Listener};
use crate::functions::RecordingCopy;
use crate::observe::work::ObservedWork;
use crate::process::linux::has_pidfds;

/// What `/proc` says of a thread.
pub struct Status {
    pub is_traced: bool,
    is_first_thread: bool,
    is_our_child: bool,
}

impl Status {
    pub fn of(thread: u32) -> Option<Status> {
        let text = fs::read(format!("/proc/{thread}/status")).ok()?;
        let number = |name: &str| -> Option<u32> {
            let value = text
                .lines()
                .find_map(|line| line.strip_prefix(name.as_bytes()))?;
            value.trim().to_str().ok()?.parse().ok()
        };
        Some(Status {
            is_traced: number("TracerPid:")? != 0,
            is_first_thread: number("Tgid:")? == thread,
            is_our_child: number("PPid:")? == std::process::id(),
        })
    }
}

/// One of the values that the kernel gave the process when it started.
pub fn auxiliary_value(thread: u32, kind: u64) -> Option<u64> {
    let bytes = fs::read(format!("/proc/{thread}/auxv")).ok()?;
    let mut pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter();
    let pair = pairs.find(|[found, _]| u64::from_ne_bytes(*found) == kind)?;
    Some(u64::from_ne_bytes(pair[1]))
}

/// Lets a call of `execve` go on. Returns false if its caller no longer waits.
pub fn start_with_copy(
    listener: &Listener,
    call: &seccomp_notif,
    status: &Status,
    copy: &RecordingCopy,
    work: &ObservedWork,
) -> io::Result<bool> {
    let process = Traced(call.pid);
    // Without a pidfd, the thread that waits for our child would take its stop for its end.
    let is_traced = status.is_first_thread
        && has_pidfds()
        && process
            .request(libc::PTRACE_SEIZE, 0, libc::PTRACE_O_TRACEEXEC as usize)
            .is_ok();
    let was_waiting = listener.answer(call, Answer::GoOn);
    if !is_traced {
        return was_waiting;
    }
    // If the call fails, only this stops the process.
    let _ = process.request(libc::PTRACE_INTERRUPT, 0, 0);
    let mut signal = 0;
    match process.next_stop(libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT)? {
        Some(stop) if stop >> 8 == libc::PTRACE_EVENT_EXEC => {
            if let Some(base) = process.base_of(copy)
                && let Err(error) = process.divert(base, copy)
            {
                work.stop
                    .abort(format!("{} could not be recorded: {error}", copy.path));
            }
        }
        Some(stop) if stop >> 8 == 0 => signal = stop as usize,
        _ => {}
    }
    // The parent of a process that has been killed meanwhile hears of that only after we have.
    if process.request(libc::PTRACE_DETACH, 0, signal).is_err() && !status.is_our_child {
        let _ = process.next_stop(libc::WEXITED);
    }
    was_waiting
}

struct Traced(u32);

impl Traced {
    fn request(&self, request: c_uint, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the only pointers that callers give are to a whole set of registers.
        match unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The signal, with the event above it. `None` if the process has ended.
    fn next_stop(&self, options: i32) -> io::Result<Option<i32>> {
        // SAFETY: all zeros is a valid `siginfo_t`, and the kernel fills in a child's status.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            while libc::waitid(libc::P_PID, self.0, &mut info, options | libc::__WALL) != 0 {
                let error = io::Error::last_os_error();
                match error.raw_os_error() {
                    Some(libc::EINTR) => {}
                    Some(libc::ECHILD) => return Ok(None),
                    _ => return Err(error),
                }
            }
            Ok((info.si_code == libc::CLD_TRAPPED).then(|| info.si_status()))
        }
    }

    /// How far the kernel has moved the program. `None` if it started another file.
    fn base_of(&self, copy: &RecordingCopy) -> Option<u64> {
        let program = fs::metadata(format!("/proc/{}/exe", self.0)).ok()?;
        let entry = auxiliary_value(self.0, libc::AT_ENTRY)?;
        (Stamp::of(&program) == copy.stamp).then(|| entry.wrapping_sub(copy.layout.entry))
    }

    /// The starter overwrites some of the program's code, all of which it then replaces.
    fn divert(&self, base: u64, copy: &RecordingCopy) -> io::Result<()> {
        let start = base.wrapping_add(copy.layout.starter_address);
        for (bytes, address) in copy
            .layout
            .starter
            .chunks(8)
            .zip((start as usize..).step_by(8))
        {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            self.request(libc::PTRACE_POKETEXT, address, usize::from_ne_bytes(word))?;
        }
        self.go_on_at(start)
    }

    #[cfg(target_arch = "x86_64")]
    fn go_on_at(&self, start: u64) -> io::Result<()> {
        // SAFETY: all zeros is a valid set of registers.
        let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        self.request(
            libc::PTRACE_GETREGS,
            0,
            (&raw mut registers).expose_provenance(),
        )?;
        (registers.r12, registers.rip) = (registers.rip, start);
        self.request(
            libc::PTRACE_SETREGS,
            0,
            (&raw const registers).expose_provenance(),
        )
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn go_on_at(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
