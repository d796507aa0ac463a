//! All the processes that one attempt started: its groups, and their descendants as `ps` lists them.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

/// Reads `+ GROUP` and `- GROUP` until its input closes, as it does however we end.
const CLEANUP_SCRIPT: &str = r#"
groups=' '
while read -r sign group; do
  case $sign$groups in
    +*) groups="$groups$group " ;;
    *" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
exec /bin/rm -rf -- "$0"
"#;

/// A process that outlives us by a moment, to clear up even after `kill -9`.
pub struct CleanupProcess(Child);

impl CleanupProcess {
    /// If we die, it kills the watched groups and removes `folder`.
    pub fn start(folder: &Path) -> io::Result<CleanupProcess> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", CLEANUP_SCRIPT])
            .arg(folder)
            .process_group(0);
        shell.stdout(Stdio::null()).stderr(Stdio::null());
        shell.stdin(Stdio::piped()).spawn().map(CleanupProcess)
    }

    fn tell(&self, sign: char, group: Pid) {
        if let Some(mut input) = self.0.stdin.as_ref() {
            let _ = input.write_all(format!("{sign} {group}\n").as_bytes());
        }
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct ProcessTree {
    cleanup: Arc<CleanupProcess>,
    groups: Mutex<Vec<Pid>>,
}

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    group: Pid,
    command_line: String,
}

impl ProcessTree {
    pub fn new(
        cleanup: Arc<CleanupProcess>,
        _temporary_folder: Option<String>,
    ) -> io::Result<ProcessTree> {
        let groups = Mutex::default();
        Ok(ProcessTree { cleanup, groups })
    }

    pub(super) fn add(&self, group: Pid) {
        self.cleanup.tell('+', group);
        self.groups.lock().push(group);
    }

    /// An empty group's number may be given to a stranger, so it must not be kept.
    pub(in crate::process) fn forget_finished(&self) {
        self.groups.lock().retain(|&group| {
            let is_alive = test_kill_process_group(group).is_ok();
            if !is_alive {
                self.cleanup.tell('-', group);
            }
            is_alive
        });
    }

    pub fn kill(&self) {
        let members = self.members();
        for &group in self.groups.lock().iter() {
            let _ = kill_process_group(group, Signal::KILL);
        }
        for member in members {
            let _ = kill_process(member.pid, Signal::KILL);
        }
    }

    pub(in crate::process) fn member_names(&self) -> Vec<String> {
        let members = self.members().into_iter();
        members.map(|member| member.command_line).collect()
    }

    fn members(&self) -> Vec<Process> {
        let groups = self.groups.lock().clone();
        if groups.is_empty() {
            return Vec::new();
        }
        let columns = ["pid=", "ppid=", "pgid=", "stat=", "args="];
        let mut ps = Command::new("/bin/ps");
        ps.arg("-A").args(columns.iter().flat_map(|it| ["-o", it]));
        let table = ps.output().map(|it| it.stdout).unwrap_or_default();
        let (mut members, mut others): (Vec<_>, Vec<_>) = String::from_utf8_lossy(&table)
            .lines()
            .filter_map(Process::parse)
            .partition(|process| groups.contains(&process.group));
        let mut visited = 0;
        while let Some(parent) = members.get(visited).map(|member| member.pid) {
            members.extend(others.extract_if(.., |process| process.parent == Some(parent)));
            visited += 1;
        }
        members
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        for &group in self.groups.lock().iter() {
            let _ = kill_process_group(group, Signal::KILL);
            self.cleanup.tell('-', group);
        }
    }
}

impl Process {
    /// `None` for one that has ended.
    fn parse(row: &str) -> Option<Process> {
        let mut fields = row.split_whitespace();
        let mut number = || Pid::from_raw(fields.next()?.parse().ok()?);
        let (pid, parent, group) = (number()?, number(), number()?);
        fields.next().filter(|state| !state.starts_with('Z'))?;
        let command_line = fields.collect::<Vec<_>>().join(" ");
        Some(Process {
            pid,
            parent,
            group,
            command_line: command_line.chars().take(200).collect(),
        })
    }
}
