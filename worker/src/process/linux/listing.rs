//! The machine's processes, as `/proc` shows them.

use std::fs;

use bstr::ByteSlice;
use floodlit_proto::text;
use rustix::process::Pid;

use super::spawn::{group_of, session_of};
use crate::process::unix::Process;

/// Past this, listing the processes is quicker than trying each number.
const MOST_TRIED_PIDS: i32 = 1024;

pub fn living_processes() -> impl Iterator<Item = Process> {
    pids().filter_map(read)
}

/// Whether its `TMPDIR` was that folder, or one inside it, when it was started.
pub fn has_temporary_folder(process: Pid, folder: &str) -> bool {
    let environment = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    let assignment = format!("TMPDIR={folder}");
    let assignment = text::to_bytes(&assignment);
    environment.split_str("\0").any(|variable| {
        let rest = variable.strip_prefix(&*assignment);
        rest.is_some_and(|rest| rest.first().is_none_or(|&next| next == b'/'))
    })
}

/// Whether a process that was made since `first` has that temporary folder. To be quick, it looks
/// only at those in another session, and at those in our own group if asked to.
pub fn is_used_since(first: Pid, temporary_folder: &str, in_our_group_too: bool) -> bool {
    let us = rustix::process::getpid();
    let (our_session, our_group) = (session_of(us), group_of(us));
    let is_user = |pid| {
        let is_elsewhere = session_of(pid).is_some_and(|session| Some(session) != our_session);
        (is_elsewhere || in_our_group_too && group_of(pid) == our_group)
            && has_temporary_folder(pid, temporary_folder)
    };
    let first = first.as_raw_pid();
    match last_pid().filter(|last| (0..MOST_TRIED_PIDS).contains(&(last - first))) {
        Some(last) => (first..=last).filter_map(Pid::from_raw).any(is_user),
        None => pids().any(is_user),
    }
}

/// The number that was given out last. Numbers rise until they start again from the bottom.
fn last_pid() -> Option<i32> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_whitespace().nth(4)?.parse().ok()
}

pub fn command_line(process: Process) -> String {
    let words = fs::read(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
    match words.to_str_lossy().replace('\0', " ").trim() {
        "" => process.name,
        line => line.to_owned(),
    }
}

fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// `None` for one that has ended, reaped or not.
fn read(pid: Pid) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let (start, rest) = stat.rsplit_once_str(") ")?;
    let mut fields = rest.to_str().ok()?.split(' ');
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    let mut number = || Pid::from_raw(fields.next()?.parse::<i32>().ok()?.max(0));
    Some(Process {
        pid,
        parent: number(),
        group: number(),
        name: start.split_once_str("(")?.1.to_str_lossy().into_owned(),
    })
}
