//! `[summary]`: how a change is summarised.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::Globs;

/// Paths are relative to the file's folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Summary {
    /// From a team, such as `org/team`, to globs for the paths that it watches.
    pub teams: BTreeMap<String, Globs>,
    /// Where the tests are that a change may select.
    pub tests: Vec<PathBuf>,
}
