//! Runs on a real BuildBox, and shares passes through its cache.

#![cfg(target_os = "linux")]

mod buildbox;
mod cache;
mod credentials;
mod execution;
mod faults;
#[path = "../support/mod.rs"]
mod support;
