//! The commands, and the choice among them.

mod batch;
mod cache;
mod comment;
mod coordinator;
mod debug;
mod doctor;
pub mod filecheck;
mod history;
mod list;
mod manual;
mod report;
mod run;
mod service;
mod show;
mod status;
mod summary;
mod update;
mod watch;
mod why;
mod worker;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use crate::Failure;
use crate::flags::words;
pub use service::start_logging;

/// The commands that take `run`'s flags.
const TAKE_TESTS: [&str; 9] = [
    "run", "list", "why", "watch", "show", "debug", "update", "history", "doctor",
];

/// These were paths before they were commands, and still are where such a path exists.
const YIELD_TO_PATHS: [&str; 6] = ["watch", "show", "debug", "update", "history", "doctor"];

/// Runs lit suites with lit's verdicts. Without a command, `run` is meant.
#[derive(Parser)]
#[command(
    name = "floodlit",
    bin_name = "floodlit",
    version,
    propagate_version = true
)]
#[command(infer_long_args = true, args_override_self = true)]
enum Command {
    /// Run tests, as lit does and with its flags
    #[command(allow_negative_numbers = true)]
    Run(Box<run::Args>),
    /// Print the names of the tests that `run` would select
    List(Box<list::Args>),
    /// Say why a test would run, or is cached
    Why(Box<why::Args>),
    /// Build, and run what is affected, on every save
    Watch(Box<watch::Args>),
    /// Print a test as a script, with its folder and environment
    Show(Box<show::Args>),
    /// Run one of a test's tools under a debugger
    Debug(Box<debug::Args>),
    /// Regenerate the checks of the failing tests
    Update(Box<update::Args>),
    /// Show the verdicts and times of earlier runs, or the flaky tests
    History(Box<history::Args>),
    /// Say what is fast here, what is not, and the fix
    Doctor(Box<doctor::Args>),
    /// Merge JUnit files, and write them up for reviewers
    Report(Box<report::Args>),
    /// Sum up a change for its reviewers, in markdown
    Summary(summary::Args),
    /// Post a comment on a GitHub pull request, or update it. The token is GITHUB_TOKEN
    Comment(comment::Args),
    /// Look after the cached results and the history
    Cache(cache::Args),
    /// Check text against a file of patterns, as LLVM's FileCheck does
    #[command(disable_help_flag = true, disable_version_flag = true)]
    Filecheck(filecheck::Args),
    /// Schedule tests across workers, and serve a team's cache
    Coordinator(coordinator::Args),
    /// Run tests for a coordinator
    Worker(worker::Args),
    /// Show a coordinator's workers and runs
    Status(status::Args),
    /// Print a shell's completion script
    Completions(manual::CompletionArgs),
    /// Write the man pages
    Man(manual::ManArgs),
    #[command(hide = true)]
    SandboxHost(worker::HostArgs),
    #[command(hide = true)]
    RunBatch(batch::Args),
}

pub fn dispatch(words: Vec<OsString>) -> Result<ExitCode, Failure> {
    match parse(words)? {
        Command::Run(args) => run::run(*args),
        Command::List(args) => list::run(*args),
        Command::Why(args) => why::run(*args),
        Command::Watch(args) => watch::run(*args),
        Command::Show(args) => show::run(*args),
        Command::Debug(args) => debug::run(*args),
        Command::Update(args) => update::run(*args),
        Command::History(args) => history::run(*args),
        Command::Doctor(args) => doctor::run(*args),
        Command::Report(args) => report::run(*args),
        Command::Summary(args) => summary::run(args),
        Command::Comment(args) => comment::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Filecheck(args) => filecheck::run(args),
        Command::Coordinator(args) => coordinator::run(args),
        Command::Worker(args) => worker::run(args),
        Command::Status(args) => status::run(args),
        Command::Completions(args) => manual::complete(args, Command::command()),
        Command::Man(args) => manual::write_pages(args, Command::command()),
        Command::SandboxHost(args) => Ok(worker::host(args)),
        Command::RunBatch(args) => Ok(batch::run(args)),
    }
}

fn parse(mut words: Vec<OsString>) -> Result<Command, Failure> {
    let is_own = |word: &str| {
        matches!(word, "help" | "-h" | "--help" | "-V" | "--version")
            || Command::has_subcommand(word)
    };
    let is_path = |word: &str| YIELD_TO_PATHS.contains(&word) && Path::new(word).exists();
    let is_command = |word: &str| is_own(word) && !is_path(word);
    match words.first() {
        Some(first) if first.to_str().is_some_and(is_command) => {}
        Some(_) => match command_after_flags(&words) {
            Some(index) => words[..=index].rotate_right(1),
            None => words.insert(0, "run".into()),
        },
        None if has_default_paths()? => words.push("run".into()),
        None => {}
    }
    // Otherwise each round would name every test that it spares. A later flag overrides this.
    if words.first().is_some_and(|first| first == "watch") {
        words.insert(1, "--succinct".into());
    }
    if (words.first()).is_some_and(|first| TAKE_TESTS.iter().any(|it| first == it)) {
        words = words::expand(words)?;
    }
    words.insert(0, "floodlit".into());
    Command::try_parse_from(words).map_err(|error| match bad_value(&error) {
        Some(message) => Failure::usage(message),
        None => error.exit(),
    })
}

fn has_default_paths() -> Result<bool, Failure> {
    let config = floodlit_config::find(Path::new(".")).map_err(Failure::usage)?;
    Ok(config.is_some_and(|it| !it.run.paths.is_empty()))
}

/// Where the command is in `-j2 list test`. It is the first word that is neither a flag nor a
/// flag's value, and it is no existing path.
fn command_after_flags(words: &[OsString]) -> Option<usize> {
    let is_command = |index: &usize| {
        let word = &words[*index];
        if !TAKE_TESTS.iter().any(|it| word == it) || Path::new(word).exists() {
            return false;
        }
        let start = ["floodlit".into(), word.clone()];
        let parsed = Command::command().try_get_matches_from(start.iter().chain(&words[..=*index]));
        parsed.is_ok_and(|matches| {
            let paths = matches.subcommand().map(|(_, it)| it.try_get_raw("paths"));
            matches!(paths, Some(Ok(Some(paths))) if paths.len() == 1 && paths.clone().eq([word]))
        })
    };
    let mut flags = (0..words.len()).take_while(|&index| words[index] != "--");
    flags.find(is_command)
}

/// In argparse's words, which scripts and lit's own tests match.
fn bad_value(error: &clap::Error) -> Option<String> {
    let cause = std::error::Error::source(error)?;
    let argument = error.get(ContextKind::InvalidArg)?.to_string();
    let flag = argument.split([' ', '[', '=']).next()?;
    (error.kind() == ErrorKind::ValueValidation).then(|| format!("argument {flag}: {cause}"))
}

#[test]
fn the_flags_are_consistent() {
    Command::command().debug_assert();
}
