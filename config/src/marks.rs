//! `[tests]`: tests that must be kept from some shortcuts.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

/// Each list holds globs on a test's path in its suite.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Marks {
    plain: Globs,
    local: Globs,
    uncached: Globs,
}

impl Marks {
    pub fn is_plain(&self, path: &str) -> bool {
        self.plain.matches(path)
    }

    pub fn is_local(&self, path: &str) -> bool {
        self.local.matches(path)
    }

    pub fn is_uncached(&self, path: &str) -> bool {
        self.uncached.matches(path)
    }
}

/// Globs on `/`-joined paths. `*` stays within a name, `**` crosses folders, and a glob that matches
/// a folder matches everything in it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Globs(GlobSet);

impl Globs {
    pub fn matches(&self, path: &str) -> bool {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        !self.0.is_empty() && folders.chain([path]).any(|part| self.0.is_match(part))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            set.add(
                GlobBuilder::new(pattern)
                    .literal_separator(true)
                    .backslash_escape(true)
                    .build()?,
            );
        }
        set.build().map(Self)
    }
}
