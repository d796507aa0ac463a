//! A discovered test.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use floodlit_proto::text;
use serde::Deserialize;

use crate::Suite;
use crate::options::Marks;
use crate::scope::Scope;
use crate::script::{directives, features};

#[derive(Clone)]
pub struct Test {
    pub(crate) scope: Arc<Scope>,
    pub(crate) path: Box<str>,
    pub(crate) extra: Option<Arc<Extra>>,
}

/// What few tests have.
pub(crate) struct Extra {
    /// Chosen by a function of the config's.
    pub group: Option<String>,
    pub kept: Option<Kept>,
}

/// A test that is more than a path, so that the Python process keeps its object.
#[derive(Deserialize)]
pub(crate) struct Kept {
    pub id: usize,
    pub file: String,
    pub full_name: String,
    pub shard: Option<ShardSpec>,
    /// Of its own attributes. `None` for a shard, and if one of them has no description.
    pub fingerprint: Option<String>,
}

/// How to run one shard of a GoogleTest program, and where its results go.
#[derive(Deserialize)]
pub(crate) struct ShardSpec {
    /// The JSON file that the program is told to write.
    pub results: String,
    pub case_folder: String,
    /// Empty when the config's format is not exactly lit's.
    #[serde(default)]
    pub argv: Vec<String>,
    #[serde(default)]
    variables: Vec<(String, String)>,
    /// All shards of a program share it, since they divide the selected cases among themselves.
    #[serde(skip)]
    pub selected: Arc<OnceLock<SelectedCases>>,
}

/// What the filters select of a GoogleTest program.
pub(crate) enum SelectedCases {
    /// They name none of its cases, so each shard goes by its own name.
    ByShardName,
    None,
    /// Holds the value of `GTEST_FILTER`.
    Matching(String),
}

impl ShardSpec {
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let filter = match self.selected.get() {
            Some(SelectedCases::Matching(filter)) => Some(("GTEST_FILTER", &**filter)),
            _ => None,
        };
        let fixed = self
            .variables
            .iter()
            .map(|(name, value)| (&**name, &**value));
        fixed.chain(filter)
    }

    pub fn case_path(&self, fixture: &str, name: &str) -> String {
        format!("{}{fixture}/{name}", self.case_folder)
    }
}

impl Test {
    pub fn suite(&self) -> &Arc<Suite> {
        &self.scope.suite
    }

    /// The path in its suite, joined with `/`.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn full_name(&self) -> String {
        match self.kept() {
            Some(kept) => kept.full_name.clone(),
            None => [&self.scope.suite_name, " :: ", &self.path].concat(),
        }
    }

    /// The test's file, or a GoogleTest shard's program.
    pub fn file(&self) -> PathBuf {
        match self.kept() {
            Some(kept) => text::to_path(&kept.file),
            None => self.under(&self.suite().source_root),
        }
    }

    pub fn parallelism_group(&self) -> Option<&str> {
        let own = self.extra.as_ref().and_then(|extra| extra.group.as_deref());
        own.or(self.scope.group.as_deref())
    }

    /// Every config file that shaped the test, in the order of loading.
    pub fn config_files(&self) -> &[PathBuf] {
        &self.scope.files
    }

    /// The text that its configs can put in its commands and environment. `None` if Python runs it.
    pub fn configured_text(&self) -> Option<impl Iterator<Item = &str>> {
        let config = self.scope.config.as_ref().ok()?;
        let substituted = config.substitutions.iter().flat_map(|it| it.fixed_text());
        let others = config.environment.values().chain(&config.settings.preamble);
        Some(substituted.chain(others.map(String::as_str)))
    }

    pub fn is_gtest_shard(&self) -> bool {
        self.shard().is_some()
    }

    /// The names and patterns in its `REQUIRES`, `UNSUPPORTED` and `XFAIL` lines.
    pub fn used_features(&self) -> Result<BTreeSet<String>, String> {
        let mut used = BTreeSet::new();
        if self.is_gtest_shard() {
            return Ok(used);
        }
        let file = self.under(&self.suite().source_root);
        let describe = |stop| format!("{}: {stop}", file.display());
        let found = directives::read(&file, false).map_err(describe)?;
        for expression in [found.requires, found.unsupported, found.xfails]
            .iter()
            .flatten()
        {
            if expression != "*" {
                used.extend(features::names(expression).map_err(describe)?);
            }
        }
        Ok(used)
    }

    pub(crate) fn under(&self, root: &Path) -> PathBuf {
        root.join(text::to_os(&self.path.replace('/', MAIN_SEPARATOR_STR)))
    }

    /// Its working folder, and lit's `tmpBase`.
    pub(crate) fn places(&self) -> (PathBuf, PathBuf) {
        let exec_path = self.under(&self.suite().exec_root);
        let directory = exec_path.parent().unwrap_or(&exec_path);
        let name = exec_path.file_name().unwrap_or_default();
        (directory.to_owned(), directory.join("Output").join(name))
    }

    pub(crate) fn has_observable_format(&self) -> bool {
        self.scope.format.is_some() && self.kept().is_none_or(|it| it.fingerprint.is_some())
    }

    pub(crate) fn kept(&self) -> Option<&Kept> {
        self.extra.as_ref()?.kept.as_ref()
    }

    pub(crate) fn shard(&self) -> Option<&ShardSpec> {
        self.kept()?.shard.as_ref()
    }

    /// The full name that is printed for a GoogleTest case of this shard.
    pub(crate) fn case_name(&self, case_path: &str) -> String {
        format!("{} :: {case_path}", self.suite().name)
    }

    pub(crate) fn marks(&self) -> Marks {
        self.scope.marker.marks(&self.path, &self.full_name())
    }
}

impl fmt::Debug for Test {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Test")
            .field(&self.full_name())
            .finish()
    }
}
