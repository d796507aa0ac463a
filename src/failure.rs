//! Errors that end the program, their exit codes, and printing that cannot panic.

use std::borrow::Cow;
use std::env;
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
    let _ = io::stderr().write_all(text::display(&without_workflow_commands(&line)).as_bytes());
}

/// To stdout. A reader that has gone, as `head` does, is no error.
pub fn print(output: &str) -> Result<(), Failure> {
    print_verbatim(&without_workflow_commands(output))
}

/// As [`print()`], for floodlit's own workflow commands.
pub fn print_verbatim(output: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(&text::to_bytes(output));
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::unfinished(
            format!("cannot write to standard output: {error}"),
        )),
        _ => Ok(()),
    }
}

pub fn is_in_github_actions() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// GitHub Actions obeys commands in what a step prints, and a test's name or content could hold
/// one. The text may go to a file or a pipe, so each command is broken up rather than fenced off.
fn without_workflow_commands(text: &str) -> Cow<'_, str> {
    if !is_in_github_actions() {
        return text.into();
    }
    let break_up = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", ":\u{200b}:", 1),
        false => line.to_owned(),
    };
    let lines: String = text.split_inclusive(['\n', '\r']).map(break_up).collect();
    lines.replace("##[", "##\u{200b}[").into()
}
