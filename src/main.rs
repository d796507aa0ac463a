//! The `floodlit` binary: flags and wiring.
//!
//! Each command is a file in [`commands`] with its `Args` and a `run` function. An expected error
//! is a [`Failure`], which knows its exit code.

mod commands;
mod console;
mod failure;
mod finding;
mod flags;
mod probing;
mod reports;
mod running;
mod selecting;
mod showing;
mod signals;
mod sources;
mod stale_tools;
mod token;
mod tools;
mod watching;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use failure::Failure;

fn main() -> ExitCode {
    token::take_from_environment();
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let words: Vec<OsString> = words.collect();
    if Path::new(&program).file_stem() == Some("FileCheck".as_ref()) {
        return commands::filecheck::check(program, words);
    }
    commands::dispatch(words).unwrap_or_else(Failure::report)
}
