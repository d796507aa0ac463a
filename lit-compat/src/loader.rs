//! Finding tests with the help of a build tree, and learning what that took.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// What [`Loader::find_tests`] takes beyond lit's command line.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loader {
    /// By a suite's own config, the site config to load in its place, as in llvm-lit's
    /// `config_map`. The launcher's own map goes first.
    pub site_configs: BTreeMap<PathBuf, PathBuf>,
    /// Unless a lit is named, the first of these that exists and is not floodlit is used.
    pub preferred_lits: Vec<PathBuf>,
    /// Fill in [`Provenance::files_read`] and [`Provenance::started_programs`], which takes time.
    pub traces_configs: bool,
}

/// What a discovery was made with. It is empty if no suite has a Python config.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Provenance {
    /// lit's script, or the folder of its package.
    pub lit: Option<PathBuf>,
    pub python: Option<PathBuf>,
    /// The paths that the configs opened, or named to a program. Some may not exist.
    pub files_read: Vec<PathBuf>,
    pub started_programs: bool,
}
