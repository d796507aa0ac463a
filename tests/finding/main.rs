//! From what the user types to the tests: builds, `[run]`, names and the choice of command.
#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod builds;
mod fixture;
mod names;
mod words;
