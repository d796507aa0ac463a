//! From what the user types to the tests: builds, `[run]`, names and the choice of command.
#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod builds;
mod fixture;
mod guide;
mod names;
mod stale_tools;
mod words;
