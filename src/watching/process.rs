//! Starting a build so that all its processes can be ended, on each platform.

pub use platform::{end, shell, start};

#[cfg(unix)]
mod platform {
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::{Child, Command};
    use std::time::{Duration, Instant};
    use std::{io, thread};

    use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

    /// For a build tool to end its compilers, and to remove what they have half written.
    const GRACE: Duration = Duration::from_secs(3);

    pub fn shell(line: &str, folder: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(folder);
        command
    }

    pub fn start(command: &mut Command) -> io::Result<Child> {
        command.process_group(0).spawn()
    }

    pub fn end(child: &mut Child) {
        let (group, began) = (Pid::from_child(child), Instant::now());
        let _ = kill_process_group(group, Signal::TERM);
        // The group is not empty until its leader has been waited for.
        while child.try_wait().is_ok() && test_kill_process_group(group).is_ok() {
            if began.elapsed() > GRACE {
                let _ = kill_process_group(group, Signal::KILL);
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
        let _ = child.kill();
        let _ = child.wait();
    }
}

#[cfg(windows)]
mod platform {
    use std::io;
    use std::os::windows::process::CommandExt;
    use std::path::Path;
    use std::process::{Child, Command};

    pub fn shell(line: &str, folder: &Path) -> Command {
        let mut command = Command::new("cmd");
        command.args(["/D", "/S", "/C"]).current_dir(folder);
        command.raw_arg(format!("\"{line}\""));
        command
    }

    pub fn start(command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }

    pub fn end(child: &mut Child) {
        let tree = ["/F", "/T", "/PID", &child.id().to_string()];
        let _ = Command::new("taskkill").args(tree).output();
        let _ = child.kill();
        let _ = child.wait();
    }
}
