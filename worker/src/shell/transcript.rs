//! What came of running a script.

use std::io;

use crate::capture::Excerpt;
use crate::process::Status;

/// Of each end of a test's log.
const LOG_BYTES: usize = 512 * 1024;
const COMMAND_CHARACTERS: usize = 1000;

/// Why a script has no exit status.
pub enum Halt {
    /// Ours, and no verdict.
    Fault(io::Error),
    /// Where lit raises a Python exception, and calls the test unresolved.
    Exception(String),
}

impl From<io::Error> for Halt {
    fn from(fault: io::Error) -> Halt {
        Halt::Fault(fault)
    }
}

pub struct Transcript {
    pub status: Status,
    pub stdout: Excerpt,
    pub stderr: Excerpt,
    /// The command that was running when the time limit was reached.
    pub hung_command: Option<String>,
}

impl Default for Transcript {
    fn default() -> Transcript {
        Transcript {
            status: 0,
            stdout: Excerpt::keeping(LOG_BYTES),
            stderr: Excerpt::keeping(LOG_BYTES),
            hung_command: None,
        }
    }
}

impl Transcript {
    pub fn append(&mut self, later: Transcript) {
        self.status = later.status;
        self.hung_command = later.hung_command;
        self.stdout.push(later.stdout.text());
        self.stderr.push(later.stderr.text());
    }

    /// A test's output as lit reports it, with one more line on a timeout.
    pub fn log(&self, timed_out_after: Option<u32>) -> String {
        let mut log = format!("Exit Code: {}\n", self.status);
        if let Some(seconds) = timed_out_after {
            log += &format!("Timeout: Reached timeout of {seconds} seconds\n");
            if let Some(command) = &self.hung_command {
                let command: String = command.chars().take(COMMAND_CHARACTERS).collect();
                log += &format!("Still running: {}\n", command.replace(['\n', '\r'], " "));
            }
        }
        log.push('\n');
        for (name, output) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if output.length() > 0 {
                log += &format!("Command Output ({name}):\n--\n{}\n--\n", output.text());
            }
        }
        log
    }
}
