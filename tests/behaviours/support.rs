//! The shared fixtures, with a binary that can be chosen when the test runs.

#[path = "../support/mod.rs"]
mod shared;

use std::ffi::OsString;

pub use shared::*;

/// The binary that `FLOODLIT_TEST_BINARY` names by its absolute path, or else this build's.
pub struct TestedBinary;

/// This hides the shared constant, so that the fleet's fixture starts the tested binary too.
pub const FLOODLIT: TestedBinary = TestedBinary;

impl From<TestedBinary> for OsString {
    fn from(_: TestedBinary) -> OsString {
        std::env::var_os("FLOODLIT_TEST_BINARY").unwrap_or_else(|| shared::FLOODLIT.into())
    }
}
