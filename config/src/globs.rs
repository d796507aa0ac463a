//! The one glob syntax of the file.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

/// Globs on `/`-joined paths. `*` stays within a name, `**` crosses folders, and a glob that matches
/// a folder matches everything in it. Only `../` matches `../`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Globs {
    set: GlobSet,
    /// The [`levels_up`] of each glob.
    levels: Vec<usize>,
}

impl Globs {
    pub fn matches(&self, path: &str) -> bool {
        let mut matching = down_to(path).flat_map(|part| self.set.matches(part));
        !self.set.is_empty() && matching.any(|glob| self.levels[glob] == levels_up(path))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            set.add(glob(trimmed(pattern)).build()?);
        }
        let levels = patterns.iter().map(|it| levels_up(trimmed(it))).collect();
        set.build().map(|set| Self { set, levels })
    }
}

/// How often a path or a glob starts with `../`.
pub fn levels_up(text: &str) -> usize {
    text.split('/').take_while(|name| *name == "..").count()
}

/// Each folder above `path`, and then `path`.
pub(crate) fn down_to(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    folders.chain([path])
}

pub(crate) fn trimmed(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_matches('/')
}

pub(crate) fn glob(pattern: &str) -> GlobBuilder<'_> {
    let mut builder = GlobBuilder::new(pattern);
    builder.literal_separator(true).backslash_escape(true);
    builder
}
