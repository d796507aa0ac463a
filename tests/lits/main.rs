//! A lit that is not a known release is judged by what it does.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod agreeing;
mod copy;
mod mutants;
mod trouble;
