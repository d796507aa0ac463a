//! A suite that has tests.

use std::path::PathBuf;

#[derive(Debug, PartialEq, Eq)]
pub struct Suite {
    /// Its index in [`Discovery::suites`](crate::Discovery::suites).
    pub id: usize,
    pub name: String,
    pub source_root: PathBuf,
    pub exec_root: PathBuf,
    /// Of the root config, sorted.
    pub features: Vec<String>,
    /// Of the root config, in the order in which they are applied.
    pub substitutions: Vec<(String, String)>,
}
