//! The commands, and the choice among them.

pub mod filecheck;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use crate::Failure;

/// Runs lit suites with lit's verdicts. Without a command, `run` is meant.
#[derive(Parser)]
#[command(name = "floodlit", bin_name = "floodlit", version)]
enum Command {
    /// Check text against a file of patterns, as LLVM's FileCheck does
    #[command(disable_help_flag = true)]
    Filecheck(filecheck::Args),
}

pub fn dispatch(words: Vec<OsString>) -> Result<ExitCode, Failure> {
    match Command::parse_from([OsString::from("floodlit")].into_iter().chain(words)) {
        Command::Filecheck(args) => filecheck::run(args),
    }
}
