//! Starts a program in its attempt's process group.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::RwLock;

use floodlit_proto::text;
use rustix::process::{Pid, setrlimit};

use super::ProcessTree;
use crate::process::unix::{c_strings, pointers, resource_limit};
use crate::process::{Child, Launch, Streams};

/// macOS makes a pipe and marks it close-on-exec in two steps. A child that was started between
/// them would hold another test's pipe open.
static FORKING: RwLock<()> = RwLock::new(());

/// The end to read, and the end to write.
pub fn pipe() -> io::Result<(File, File)> {
    let _none_starts = FORKING.write();
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), OwnedFd::from(writer).into()))
}

/// An array for `execve`, made beforehand: the child of a threaded process must not allocate.
struct Words {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

// SAFETY: the pointers are to the strings beside them, which never change.
unsafe impl Send for Words {}
// SAFETY: as for `Send`.
unsafe impl Sync for Words {}

impl Words {
    fn new(words: impl Iterator<Item = String>) -> io::Result<Words> {
        let strings = c_strings(words)?;
        Ok(Words {
            pointers: pointers(&strings),
            _strings: strings,
        })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}

pub fn spawn(launch: &Launch, streams: Streams, tree: &ProcessTree) -> io::Result<Child> {
    let program = CString::new(text::to_bytes(&launch.program))?;
    let args = Words::new(launch.args.iter().cloned())?;
    let env = Words::new(launch.env.iter().map(|(k, v)| format!("{k}={v}")))?;
    let (umask, limits) = (launch.umask, launch.limits.clone());
    let execute = move || {
        for (resource, limit) in limits.iter().map(resource_limit) {
            setrlimit(resource, limit)?;
        }
        // SAFETY: the arrays hold live C strings, and end with null.
        unsafe {
            if let Some(mask) = umask {
                libc::umask(mask as libc::mode_t);
            }
            // lit's workers ignore SIGINT, and its tests inherit that.
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            // `Command` would hand a script without `#!` to sh, where lit's test fails.
            libc::execve(program.as_ptr(), args.as_ptr(), env.as_ptr());
        }
        Err(io::Error::last_os_error())
    };
    let mut command = Command::new(text::to_os(&launch.program));
    command
        .current_dir(text::to_path(&launch.directory))
        .stdin(streams.stdin)
        .stdout(streams.stdout)
        .stderr(streams.stderr);
    // SAFETY: the closure makes system calls only.
    unsafe { command.pre_exec(execute) };
    let mut child = {
        let _no_pipe_is_made = FORKING.read();
        if let Some(group) = tree.group()? {
            command.process_group(group.as_raw_pid());
        }
        command.spawn()?
    };
    tree.add(Pid::from_child(&child));
    Ok(Child::new(move || {
        let status = child.wait()?;
        let signal = status.signal().unwrap_or_default();
        Ok(status.code().unwrap_or(-signal).into())
    }))
}
