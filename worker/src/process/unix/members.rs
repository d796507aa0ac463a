//! Finding and killing the processes that came from some commands.

use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::Process;
use crate::process::platform::listing::{has_temporary_folder, living_processes};

/// The processes and the groups that have one of `ids`, the processes whose `TMPDIR` is in
/// `temporary_folder`, and all their descendants.
pub fn find(ids: &[Pid], temporary_folder: Option<&str>) -> Vec<Process> {
    let is_member = |process: &Process| {
        ids.contains(&process.pid)
            || process.group.is_some_and(|group| ids.contains(&group))
            || temporary_folder.is_some_and(|folder| has_temporary_folder(process.pid, folder))
    };
    let (mut members, mut others): (Vec<_>, Vec<_>) = living_processes().partition(is_member);
    let mut visited = 0;
    while let Some(parent) = members.get(visited).map(|member| member.pid) {
        members.extend(others.extract_if(.., |process| process.parent == Some(parent)));
        visited += 1;
    }
    members
}

/// Kills all that [`find`] finds.
pub fn kill(ids: &[Pid], temporary_folder: Option<&str>) {
    // A member may start another while we look, so look again until none is left.
    for _ in 0..10 {
        let members = find(ids, temporary_folder);
        for &id in ids {
            let _ = kill_process_group(id, Signal::KILL);
            let _ = kill_process(id, Signal::KILL);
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
