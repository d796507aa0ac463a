//! A process that outlives us by a moment, to clear up even after `kill -9`.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

use crate::process::unix::prepare_to_start_children;

/// Reads `+ ID` and `- ID` until its input closes, as it does however we end.
const CLEANUP_SCRIPT: &str = r#"
ids=' '
while read -r sign id; do
  case $sign$ids in
    +*) ids="$ids$id " ;;
    *" $id "*) ids="${ids%% $id *} ${ids#* $id }" ;;
  esac
done
for id in $ids; do kill -s KILL -- "-$id" "$id"; done
exec /bin/rm -rf -- "$0"
"#;

pub struct CleanupProcess(Child);

impl CleanupProcess {
    /// If we die, it kills the watched processes and groups and removes `folder`.
    pub fn start(folder: &Path) -> io::Result<CleanupProcess> {
        prepare_to_start_children();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", CLEANUP_SCRIPT])
            .arg(folder)
            .process_group(0);
        shell.stdout(Stdio::null()).stderr(Stdio::null());
        shell.stdin(Stdio::piped()).spawn().map(CleanupProcess)
    }

    pub fn watch(&self, id: Pid) {
        self.tell('+', id);
    }

    pub fn forget(&self, id: Pid) {
        self.tell('-', id);
    }

    fn tell(&self, sign: char, id: Pid) {
        if let Some(mut input) = self.0.stdin.as_ref() {
            let _ = input.write_all(format!("{sign} {id}\n").as_bytes());
        }
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
