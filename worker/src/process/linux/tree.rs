//! All the processes that one attempt started.
//!
//! Each command leads a process group. What leaves its group is found by its ancestors, or by the
//! attempt's temporary folder in its environment.

use std::fs;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bstr::ByteSlice;
use floodlit_proto::text;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use super::CleanupProcess;

pub struct ProcessTree {
    cleanup: Arc<CleanupProcess>,
    groups: Mutex<Vec<Pid>>,
    /// The temporary folder, which no other running attempt has.
    marker: Option<String>,
}

struct Process {
    pid: Pid,
    parent: i32,
    group: i32,
    name: String,
}

impl ProcessTree {
    pub fn new(
        cleanup: Arc<CleanupProcess>,
        temporary_folder: Option<String>,
    ) -> std::io::Result<ProcessTree> {
        Ok(ProcessTree {
            cleanup,
            groups: Mutex::default(),
            marker: temporary_folder,
        })
    }

    pub fn add(&self, group: Pid) {
        self.cleanup.watch(group);
        self.groups.lock().push(group);
    }

    /// An empty group's number may be given to a stranger, so it must not be kept.
    pub(super) fn forget_finished(&self) {
        self.groups.lock().retain(|&group| {
            let is_alive = test_kill_process_group(group).is_ok();
            if !is_alive {
                self.cleanup.forget(group);
            }
            is_alive
        });
    }

    pub fn kill(&self) {
        // A member may start another while we look, so look again until none is left.
        for _ in 0..10 {
            let members = self.members();
            for &group in self.groups.lock().iter() {
                let _ = kill_process_group(group, Signal::KILL);
            }
            if members.is_empty() {
                break;
            }
            for member in members {
                let _ = kill_process(member.pid, Signal::KILL);
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Unless a process has left its group.
    pub(in crate::process) fn is_surely_empty(&self) -> bool {
        self.groups.lock().is_empty()
    }

    pub(in crate::process) fn member_names(&self) -> Vec<String> {
        self.members().iter().map(Process::command_line).collect()
    }

    fn members(&self) -> Vec<Process> {
        let groups: Vec<_> = self.groups.lock().iter().map(|g| g.as_raw_pid()).collect();
        let (mut members, mut others): (Vec<_>, Vec<_>) = living_processes()
            .partition(|process| groups.contains(&process.group) || self.marks(process));
        let mut visited = 0;
        while let Some(parent) = members.get(visited).map(|member| member.pid.as_raw_pid()) {
            members.extend(others.extract_if(.., |process| process.parent == parent));
            visited += 1;
        }
        members
    }

    fn marks(&self, process: &Process) -> bool {
        let Some(marker) = &self.marker else {
            return false;
        };
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        let assignment = format!("TMPDIR={marker}");
        let assignment = text::to_bytes(&assignment);
        environment.split_str("\0").any(|variable| {
            let rest = variable.strip_prefix(&*assignment);
            rest.is_some_and(|rest| rest.first().is_none_or(|&next| next == b'/'))
        })
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        for &group in self.groups.lock().iter() {
            let _ = kill_process_group(group, Signal::KILL);
            self.cleanup.forget(group);
        }
    }
}

impl Process {
    /// `None` for one that has ended, reaped or not.
    fn read(pid: Pid) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let (start, rest) = stat.rsplit_once_str(") ")?;
        let mut fields = rest.to_str().ok()?.split(' ');
        fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
        Some(Process {
            pid,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            name: start.split_once_str("(")?.1.to_str_lossy().into_owned(),
        })
    }

    fn command_line(&self) -> String {
        let words = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let line = words.to_str_lossy().replace('\0', " ");
        match line.trim() {
            "" => self.name.clone(),
            line => line.chars().take(200).collect(),
        }
    }
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    Pid::from_raw(Process::read(pid)?.parent)
}

fn living_processes() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter_map(Process::read)
}
