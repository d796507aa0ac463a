//! Finding tests with the help of a build tree, and learning what that took.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use floodlit_proto::{Job, Outcome};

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
    /// Without one, a lit that is not a known release runs all tests with its own code.
    pub prober: Option<Prober>,
}

/// Makes one plain attempt at a job.
pub type JobRunner = Box<dyn Fn(&Job) -> Outcome>;

/// What it takes to compare a lit with floodlit, and to remember the answer.
#[derive(Clone, Debug)]
pub struct Prober {
    pub(crate) build: &'static str,
    pub(crate) cache_folder: Option<PathBuf>,
    pub(crate) start_runner: fn() -> io::Result<JobRunner>,
}

impl Prober {
    /// An answer holds only for the `build` of floodlit that found it. The runner is started only
    /// if there is no answer yet.
    pub fn new(
        build: &'static str,
        cache_folder: Option<PathBuf>,
        start_runner: fn() -> io::Result<JobRunner>,
    ) -> Self {
        Self {
            build,
            cache_folder,
            start_runner,
        }
    }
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
