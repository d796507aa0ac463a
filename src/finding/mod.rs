//! From the words that name tests to a discovery, with the build and the lit that it needs.
//!
//! A [`Finder`] fills in what `[run]` takes for granted, and turns [`names`] into paths. It then has
//! lit load each suite as it is. Only when a config fails does it look for a [`BuildTree`] that has
//! a [`site_config`] for it: among the [`recent`] ones, and then by a [`search`].

mod build_tree;
mod finder;
mod names;
mod recent;
mod search;
mod site_config;

use std::fmt;
use std::path::{Path, PathBuf};

use floodlit_config::Config;
use floodlit_lit_compat::python_text::{absolute_path, real_path};
use floodlit_lit_compat::{LoadError, LoadOptions, Provenance};

use crate::Failure;
pub use build_tree::BuildTree;
pub use finder::Finder;

/// What the tests were found with.
#[derive(Default)]
pub struct Found {
    pub build: Option<Build>,
    /// The `floodlit.toml` whose `[run]` applies.
    pub config: Option<Config>,
    /// The lit and the Python that read the configs.
    pub provenance: Provenance,
    /// The lit that `[run]` or CMake's cache names, which a test's path alone would not lead to.
    pub configured_lit: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Build {
    pub tree: BuildTree,
    pub origin: Origin,
}

/// Why a build is the one in use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    TestPath,
    Lit,
    Configured,
    LastUsed,
    OnlyOne,
    Chosen,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Origin::TestPath => "the tests' path is in it",
            Origin::Lit => "its llvm-lit was named",
            Origin::Configured => "`build_dir` in floodlit.toml",
            Origin::LastUsed => "the last one used",
            Origin::OnlyOne => "the only one of these sources",
            Origin::Chosen => "your choice, which is remembered",
        })
    }
}

/// Why there is no discovery.
pub enum NotFound {
    /// A config failed, perhaps for want of a tool. lit's message has not been printed yet.
    BrokenConfig(LoadError),
    /// A suite needs a build that is not there.
    NoBuild(Failure),
    BadUsage(Failure),
}

impl From<Failure> for NotFound {
    fn from(failure: Failure) -> NotFound {
        NotFound::BadUsage(failure)
    }
}

impl From<LoadError> for NotFound {
    fn from(error: LoadError) -> NotFound {
        match error.failed_suite() {
            Some(_) => NotFound::BrokenConfig(error),
            None => NotFound::BadUsage(report(error)),
        }
    }
}

impl From<NotFound> for Failure {
    fn from(problem: NotFound) -> Failure {
        match problem {
            NotFound::BrokenConfig(error) => report(error),
            NotFound::NoBuild(failure) | NotFound::BadUsage(failure) => failure,
        }
    }
}

fn report(error: LoadError) -> Failure {
    match error.print_held_back() {
        error if error.already_reported() => Failure::already_reported(),
        error => Failure::usage(error),
    }
}

/// The root of the git work tree that holds `path`.
pub fn repository_around(path: &Path) -> Option<&Path> {
    path.ancestors().find(|it| it.join(".git").exists())
}

/// From the current folder, if it is in there.
pub fn shown(path: &Path) -> String {
    match path.strip_prefix(current_folder()) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
        rest => rest.unwrap_or(path).display().to_string(),
    }
}

fn current_folder() -> PathBuf {
    real_path(Path::new("."))
}

/// The first config of the lit suite that `path` is in, with links resolved.
fn config_above(path: &Path, options: &LoadOptions) -> Option<PathBuf> {
    let path = absolute_path(path);
    let config = path.ancestors().find_map(|it| options.lit_config_in(it))?;
    Some(real_path(&config))
}
