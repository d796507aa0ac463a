//! The commands that lit's internal shell has built in.

mod cat;
mod diff;
mod echo;
mod error;
mod files;
mod reading;
mod state;

use std::io::{BufWriter, Write};

use floodlit_lit_compat::syntax::{Word, expand_glob};
use floodlit_proto::{Dialect, text};

use crate::pipeline::Finished;
use crate::process::{Status, Streams};

pub use diff::{check_folders, check_regex};
pub use echo::echo;
pub use error::{Error, describe};
pub use reading::{needs_own_process, universal_newlines};
pub use state::{State, literal, update_env};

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
            .flat_map(|word| expand_glob(word, directory))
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
