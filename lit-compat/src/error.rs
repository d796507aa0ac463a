//! Why the tests could not be found.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use floodlit_proto::text;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    pub(crate) message: String,
    pub(crate) reported: bool,
    pub(crate) lacks_lit: bool,
    pub(crate) failed_suite: Option<PathBuf>,
    /// lit's own message, until it is printed.
    pub(crate) held_back: String,
}

impl LoadError {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self {
            message: message.to_string(),
            reported: false,
            lacks_lit: false,
            failed_suite: None,
            held_back: String::new(),
        }
    }

    /// lit has already printed the cause.
    pub fn already_reported(&self) -> bool {
        self.reported && self.held_back.is_empty()
    }

    /// No lit was found, or Python could not import it.
    pub fn lacks_lit(&self) -> bool {
        self.lacks_lit
    }

    /// If a config failed, the first config of its suite, with links resolved.
    pub fn failed_suite(&self) -> Option<&Path> {
        self.failed_suite.as_deref()
    }

    /// The cause in one line, such as the last of a traceback.
    pub fn gist(&self) -> &str {
        let last = self.held_back.lines().rfind(|line| !line.trim().is_empty());
        let last = last.unwrap_or(&self.message);
        last.split_once(": fatal: ").map_or(last, |(_, it)| it)
    }

    /// Prints the message of lit's that [`Loader::find_tests`](crate::Loader::find_tests) held back.
    #[must_use]
    pub fn print_held_back(mut self) -> Self {
        let _closed = io::stderr().write_all(text::display(&self.held_back).as_bytes());
        self.held_back.clear();
        self
    }
}
