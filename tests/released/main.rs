//! The two promises to users of release 0.1.0 (commit ad4262a): what it stored still opens, and
//! programs that use its crates still compile and work.
#![allow(deprecated)]

#[path = "../support/mod.rs"]
mod support;

mod names;
mod program;
mod signatures;
mod stored;

/// An executor takes this process's unknown children for a test's, so a test that makes one must
/// not overlap with a test that starts a process.
static CHILD_PROCESSES: std::sync::Mutex<()> = std::sync::Mutex::new(());
