//! Runs a command on a real pseudo-terminal, which becomes its controlling one.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Project, wait_until};

pub struct Terminal {
    keyboard: File,
    child: Child,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Project {
    /// The binary, for [`Terminal::start`].
    pub fn floodlit_for_terminal(&self) -> Command {
        let mut command = self.floodlit_under(&["setsid", "--ctty"]);
        command.env("TERM", "xterm-256color").env_remove("NO_COLOR");
        command
    }
}

impl Terminal {
    pub fn start(mut command: Command) -> Terminal {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let size = Winsize {
            ws_row: 50,
            ws_col: 120,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&master, size).unwrap();
        let name = ptsname(&master, []).unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let end = || rustix::fs::open(&*name, flags, rustix::fs::Mode::empty()).unwrap();
        let child = command
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        drop(command);
        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Terminal {
            keyboard,
            child,
            screen,
            reader: Some(reader),
        }
    }

    /// All that has been written, with its escape sequences.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// All that has been written, without escape sequences and carriage returns.
    pub fn text(&self) -> String {
        let escapes = regex::Regex::new("\x1b\\[[0-9;?]*[A-Za-z]|\r").unwrap();
        escapes.replace_all(&self.raw(), "").into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let is_closed = || self.reader.as_ref().is_none_or(JoinHandle::is_finished);
        wait_until(text, || is_closed() || self.text().contains(text));
        assert!(
            self.text().contains(text),
            "no {text:?} in:\n{}",
            self.text()
        );
    }

    /// `"\x03"` is Ctrl-C.
    pub fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the command's end, and gives its exit code.
    pub fn finish(&mut self) -> Option<i32> {
        wait_until("the command ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.reader.take().unwrap().join().unwrap();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
