//! What a user sees at a terminal: the explanation of failures, and what is running.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod digest;
mod running;
mod timeouts;

use support::Project;
use support::terminal::Terminal;

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

/// A run with these words. The suggested commands leave out a lit that is found on `PATH`.
fn command(project: &Project, words: &[&str]) -> std::process::Command {
    let lit = support::real_lit();
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", lit.parent().unwrap().display());
    let mut command = project.floodlit_for_terminal();
    command
        .env_remove("FLOODLIT_LIT")
        .env("PATH", path)
        .args(words);
    command
}

/// The terminal after a run in which a test failed.
#[track_caller]
fn failed_run(command: std::process::Command) -> Terminal {
    let mut terminal = Terminal::start(command);
    assert_eq!(terminal.finish(), Some(1), "{}", terminal.text());
    terminal
}
