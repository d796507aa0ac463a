//! Errors that end the program, their exit codes, and printing that cannot panic.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use floodlit_proto::text;

pub const BAD_USAGE: u8 = 2;
pub const UNFINISHED: u8 = 3;

#[derive(Debug)]
pub struct Failure {
    message: String,
    exit_code: u8,
}

impl Failure {
    /// Bad usage or configuration.
    pub fn usage(message: impl Display) -> Failure {
        Failure {
            message: message.to_string(),
            exit_code: BAD_USAGE,
        }
    }

    /// The work could not be finished.
    pub fn unfinished(message: impl Display) -> Failure {
        Failure {
            message: message.to_string(),
            exit_code: UNFINISHED,
        }
    }

    /// Bad configuration, whose cause lit has printed.
    pub fn already_reported() -> Failure {
        Failure::usage("")
    }

    pub fn report(self) -> ExitCode {
        if !self.message.is_empty() {
            say("error", self.message);
        }
        ExitCode::from(self.exit_code)
    }
}

/// One line on stderr. `kind` is "error", "warning" or "note".
pub fn say(kind: &str, message: impl Display) {
    let line = format!("floodlit: {kind}: {message}\n");
    let _ = io::stderr().write_all(text::display(&line).as_bytes());
}

/// To stdout. A reader that has gone, as `head` does, is no error.
pub fn print(output: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(&text::to_bytes(output));
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::unfinished(
            format!("cannot write to standard output: {error}"),
        )),
        _ => Ok(()),
    }
}
