//! Errors that end the program, and their exit codes.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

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

    pub fn report(self) -> ExitCode {
        let _ = writeln!(io::stderr(), "floodlit: error: {}", self.message);
        ExitCode::from(self.exit_code)
    }
}
