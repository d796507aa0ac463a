//! The cache, the rerun policy and the run around them, tested through the binary.

// Reads are observed only on Linux.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod doctor;
mod errors;
mod expected_failures;
mod failures;
mod fixture;
mod formats;
mod fresh_folders;
mod hits;
mod indirect;
mod large_files;
mod meanwhile;
mod pressure;
mod random_edits;
mod reruns;
mod retries;
mod rounds;
mod scratch;
mod selection;
mod store;
mod uncached;
mod unobserved;
mod why;
mod writes;
