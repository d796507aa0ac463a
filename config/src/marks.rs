//! `[tests]`: tests that must be kept from some shortcuts, or from failing a run.

use serde::Deserialize;

use crate::Globs;

/// Each list holds globs on a test's path, from its suite or from the file's folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Marks {
    plain: Globs,
    local: Globs,
    uncached: Globs,
    quarantine: Globs,
}

impl Marks {
    pub fn is_plain(&self, path: &str) -> bool {
        self.plain.matches(path)
    }

    pub fn is_local(&self, path: &str) -> bool {
        self.local.matches(path)
    }

    pub fn is_quarantined(&self, path: &str) -> bool {
        self.quarantine.matches(path)
    }

    pub fn is_uncached(&self, path: &str) -> bool {
        self.uncached.matches(path)
    }
}
