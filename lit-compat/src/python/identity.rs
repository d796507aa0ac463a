//! Which lit the Python process has loaded, and how it differs from the known releases.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::scope::Traits;

/// The hashes of the packages that need no probes, and of their files.
pub(super) const KNOWN_PACKAGES: &str = include_str!("../../releases/packages.json");
/// The keys of those packages' statements. `python/record_releases.py` writes both.
pub const KNOWN_STATEMENTS: &str = include_str!("../../releases/statements.txt");

#[derive(Deserialize)]
pub struct Identity {
    pub version: [u32; 3],
    /// Of the package's content.
    pub digest: String,
    /// The interpreter's version.
    pub python: String,
    pub needs_probes: bool,
    /// As its source suggests. Without them, every scope is left to Python.
    traits: Option<Map<String, Value>>,
}

impl Identity {
    pub fn traits(&self, inverted: &BTreeSet<String>) -> Option<Traits> {
        let mut traits = self.traits.clone()?;
        for name in inverted {
            let value = traits.get_mut(name)?;
            *value = Value::Bool(!value.as_bool()?);
        }
        serde_json::from_value(traits.into()).ok()
    }

    pub fn default_substitutions(&self) -> impl Iterator<Item = &str> {
        let traits = self.traits.iter();
        let patterns = traits.filter_map(|it| it.get("default_substitutions")?.as_array());
        patterns.flatten().filter_map(Value::as_str)
    }
}

/// The code that no known release has. `changes.py` finds it.
#[derive(Deserialize)]
pub struct Changes {
    pub sites: Vec<Site>,
    /// New names, by which a suite may change what the lit does.
    pub settings: Vec<String>,
}

/// A block, a statement or an outcome of a condition, in a function that has changed.
#[derive(Deserialize)]
pub struct Site {
    pub file: String,
    pub function: String,
    pub line: u32,
    /// The earlier site from which it is reached. `None` at the start of a function.
    pub parent: Option<usize>,
    pub is_changed: bool,
    /// Whether it follows its parent does not depend on the test.
    pub is_optional: bool,
    /// The strings and numbers in it that are new to its function.
    pub constants: Vec<String>,
}
