//! The commands that lit's internal shell has built in.

mod cat;
mod diff;
mod echo;
mod files;
mod getopt;
pub mod glob;
mod state;

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use floodlit_lit_compat::python_text::repr;
use floodlit_lit_compat::syntax::Word;
use floodlit_proto::{Dialect, text};

use crate::pipeline::Finished;
use crate::process::{Status, Streams};

pub use diff::check_regex;
pub use echo::echo;
pub use state::{State, literal, update_env};

const STDIN_NAMES: [&str; 3] = ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];

pub enum Error {
    Usage(String),
    /// Where lit's own code raises one.
    Exception(String),
}

/// These change the shell or run inside it, and so cannot be part of a pipeline.
pub fn runs_in_shell(name: &str, dialect: Dialect) -> bool {
    match name {
        "cd" | "export" | "echo" | "@echo" | "mkdir" | "popd" | "pushd" | "rm" | ":" => true,
        "ulimit" | "umask" => dialect.limit_builtins,
        _ => false,
    }
}

/// For all of those but `echo`, which alone heeds redirects.
pub fn run_in_shell(
    words: &[Word],
    state: &mut State,
    dialect: Dialect,
) -> Result<Finished, Error> {
    let (name, operands) = (words[0].text.as_str(), &words[1..]);
    let directory = &state.directory;
    let expanded = || {
        operands
            .iter()
            .flat_map(|word| glob::expand(word, directory))
            .collect()
    };
    let complaints = match name {
        "mkdir" => files::mkdir(expanded(), directory, dialect)?,
        "rm" => files::rm(expanded(), directory, dialect)?,
        ":" => String::new(),
        _ => state
            .change(name, operands, dialect)
            .map(|()| String::new())?,
    };
    let mut finished = Finished {
        status: (!complaints.is_empty()).into(),
        ..Finished::default()
    };
    finished.stderr.push(text::to_bytes(&complaints));
    Ok(finished)
}

/// `cat` or `diff`, which lit runs as Python programs.
pub fn run_on_streams(
    args: &[String],
    directory: &str,
    dialect: Dialect,
    mut streams: Streams,
) -> Status {
    let directory = text::to_path(directory);
    let mut stdout = BufWriter::new(streams.stdout);
    let operands = args[1..].to_vec();
    let result = match args[0].as_str() {
        "cat" => cat::cat(
            operands,
            &directory,
            dialect,
            &mut streams.stdin,
            &mut stdout,
        )
        .map(|()| 0),
        _ => diff::diff(operands, &directory, &mut streams.stdin, &mut stdout),
    };
    let flushed = stdout.flush().map_err(|error| describe(&error, None));
    result
        .and_then(|status| flushed.map(|()| status))
        .unwrap_or_else(|complaint| {
            let _ = streams.stderr.write_all(&text::to_bytes(&complaint));
            1
        })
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

/// What Python's text mode does on reading.
pub fn universal_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether it names a part of the process that reads it. For a builtin that would be ours.
pub fn needs_own_process(operand: &str) -> bool {
    let folders = ["/proc/self/", "/proc/thread-self/", "/dev/fd/"];
    folders.iter().any(|it| operand.starts_with(it)) && !STDIN_NAMES.contains(&operand)
}

fn open_for_reading(path: &Path, stdin: &File) -> io::Result<File> {
    match STDIN_NAMES.iter().any(|name| path == Path::new(name)) {
        true => stdin.try_clone(),
        false => File::open(path),
    }
}
