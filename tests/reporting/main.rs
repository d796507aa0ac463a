//! Reports for reviewers, from `run` and `report`, and `comment`, which posts them.

#[path = "../support/mod.rs"]
mod support;

mod action;
mod baselines;
mod comment;
mod github;
mod merge;
mod run;
mod workflow_commands;

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}
