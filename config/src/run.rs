//! `[run]`: what a command at a desk takes for granted.

use std::path::PathBuf;

use serde::Deserialize;

/// Paths are relative to the file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Run {
    /// The tests of a command that names none.
    pub paths: Vec<PathBuf>,
    pub lit: Option<PathBuf>,
    pub build_dir: Option<PathBuf>,
    /// The shell command with which `watch` builds the tools.
    pub build: Option<String>,
}
