//! The part of lit's command line that bears on reading a suite.

use std::collections::HashSet;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use serde::Serialize;

#[derive(Clone, Default, Debug)]
pub struct LoadOptions {
    pub inputs: Vec<PathBuf>,
    /// What configs see in `sys.argv`, after the script.
    pub command_line: Vec<String>,
    /// lit's script, or the folder of its package.
    pub lit: Option<PathBuf>,
    pub python: Option<PathBuf>,
    /// Each is `NAME=VALUE`.
    pub params: Vec<String>,
    pub path: Vec<PathBuf>,
    pub config_prefix: Option<String>,
    pub diagnostic_level: DiagnosticLevel,
    pub debug: bool,
    pub valgrind: bool,
    pub valgrind_leak_check: bool,
    pub valgrind_args: Vec<String>,
    pub no_execute: bool,
    pub order: Order,
    pub per_test_coverage: bool,
    pub no_gtest_sharding: bool,
    pub max_retries: Option<u32>,
    pub timeout: Option<u32>,
    pub update_tests: bool,
    /// The most tests that the pool runs at once. 0 is no limit.
    pub workers: usize,
    pub xfail: Vec<String>,
    pub xfail_not: Vec<String>,
    pub exclude_xfail: bool,
    pub unsupported: Vec<String>,
    pub unsupported_not: Vec<String>,
}

impl LoadOptions {
    pub(crate) fn has_lit_config(&self, folder: &Path) -> bool {
        self.lit_config_in(folder).is_some()
    }

    /// The config that makes `folder` the root of a suite for lit. A site config goes first.
    pub fn lit_config_in(&self, folder: &Path) -> Option<PathBuf> {
        let prefix = self
            .config_prefix
            .as_deref()
            .filter(|prefix| !prefix.is_empty());
        ["site.cfg.py", "site.cfg", "cfg.py", "cfg"]
            .into_iter()
            .map(|ending| folder.join(format!("{}.{ending}", prefix.unwrap_or("lit"))))
            .find(|file| file.exists())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DiagnosticLevel {
    Error,
    Warning,
    #[default]
    Note,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    #[default]
    Smart,
    Lexical,
    Random,
}

/// What the command line says of one test.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Marks {
    pub xfail: bool,
    pub xfail_not: bool,
    pub exclude_xfail: bool,
    pub unsupported: bool,
    pub unsupported_not: bool,
}

/// The tests that the command line names, by path or by full name.
pub(crate) struct Marker {
    lists: [HashSet<String>; 4],
    pub exclude_xfail: bool,
}

impl Marker {
    pub fn new(options: &LoadOptions) -> Self {
        let LoadOptions {
            xfail,
            xfail_not,
            unsupported,
            unsupported_not,
            ..
        } = options;
        Self {
            lists: [xfail, xfail_not, unsupported, unsupported_not]
                .map(|names| names.iter().cloned().collect()),
            exclude_xfail: options.exclude_xfail,
        }
    }

    pub fn marks(&self, path: &str, full_name: &str) -> Marks {
        let [xfail, xfail_not, unsupported, unsupported_not] = self.lists.each_ref().map(|names| {
            !names.is_empty()
                && (names.contains(full_name)
                    || names.contains(&path.replace('/', MAIN_SEPARATOR_STR)))
        });
        Marks {
            xfail,
            xfail_not,
            exclude_xfail: self.exclude_xfail,
            unsupported,
            unsupported_not,
        }
    }
}
