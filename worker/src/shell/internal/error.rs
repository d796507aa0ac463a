//! The errors of lit's internal shell.

use std::io;

use crate::builtins;
use crate::shell::Halt;

/// What ends a script at once, whatever `not` or `||` surrounds it.
pub enum Error {
    /// lit shows this as the command's stderr, with the status 127.
    Shell(String),
    Halt(Halt),
}

impl Error {
    pub fn exception(message: impl Into<String>) -> Error {
        Error::Halt(Halt::Exception(message.into()))
    }
}

impl From<io::Error> for Error {
    fn from(fault: io::Error) -> Error {
        Error::Halt(Halt::Fault(fault))
    }
}

impl From<builtins::Error> for Error {
    fn from(error: builtins::Error) -> Error {
        match error {
            builtins::Error::Usage(message) => Error::Shell(message),
            builtins::Error::Exception(message) => Error::exception(message),
        }
    }
}
