//! The process that leads an attempt's group, so that no command has to.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

/// It has to keep running, since macOS lets no process join a group whose members have all ended.
pub struct GroupLeader(Child);

impl GroupLeader {
    pub fn start() -> io::Result<GroupLeader> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' HUP INT QUIT TERM; read -r line"])
            .process_group(0);
        shell.stdout(Stdio::null()).stderr(Stdio::null());
        shell.stdin(Stdio::piped()).spawn().map(GroupLeader)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for GroupLeader {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
