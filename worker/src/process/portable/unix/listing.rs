//! The machine's processes, as `ps` lists them. It does not show their environments.

use std::process::Command;

use rustix::process::Pid;

use crate::process::unix::Process;

pub fn living_processes() -> impl Iterator<Item = Process> {
    let columns = ["pid=", "ppid=", "pgid=", "stat=", "args="];
    let mut ps = Command::new("/bin/ps");
    ps.arg("-A").args(columns.iter().flat_map(|it| ["-o", it]));
    let table = ps.output().map(|it| it.stdout).unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    Vec::from_iter(table.lines().filter_map(parse)).into_iter()
}

pub fn has_temporary_folder(_process: Pid, _folder: &str) -> bool {
    false
}

pub fn is_used_since(_first: Pid, _temporary_folder: &str, _in_our_group_too: bool) -> bool {
    false
}

pub fn command_line(process: Process) -> String {
    process.name
}

/// `None` for one that has ended.
fn parse(row: &str) -> Option<Process> {
    let mut fields = row.split_whitespace();
    let mut number = || Pid::from_raw(fields.next()?.parse().ok()?);
    let (pid, parent, group) = (number()?, number(), number());
    fields.next().filter(|state| !state.starts_with('Z'))?;
    let name = fields.collect::<Vec<_>>().join(" ");
    Some(Process {
        pid,
        parent,
        group,
        name,
    })
}
