//! The machine's processes, as `/proc` shows them.

use std::fs;

use bstr::ByteSlice;
use floodlit_proto::text;
use rustix::process::Pid;

use super::group_of;
use crate::process::unix::Process;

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

/// Whether a process of our own group has that temporary folder. It reads no other's files.
pub fn our_group_uses(temporary_folder: &str) -> bool {
    let ours = group_of(rustix::process::getpid());
    pids().any(|pid| group_of(pid) == ours && has_temporary_folder(pid, temporary_folder))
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
