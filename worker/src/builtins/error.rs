//! How a builtin fails.

use std::io::{self, ErrorKind};
use std::path::Path;

use floodlit_lit_compat::python_text::repr;
use floodlit_proto::text;

pub enum Error {
    Usage(String),
    /// Where lit's own code raises one.
    Exception(String),
}

/// As Python prints an `OSError`, since tests match that.
pub fn describe(error: &io::Error, path: Option<&Path>) -> String {
    let shown = error.to_string();
    let (errno, cause) = match (error.raw_os_error(), error.kind()) {
        (_, ErrorKind::NotFound) => (2, "No such file or directory"),
        (_, ErrorKind::IsADirectory) => (21, "Is a directory"),
        (Some(errno), _) => (errno, shown.split(" (os error").next().unwrap_or(&shown)),
        (None, _) => return shown,
    };
    let name = path.map(|path| format!(": {}", repr(&text::from_os(path))));
    format!("[Errno {errno}] {cause}{}", name.unwrap_or_default())
}
