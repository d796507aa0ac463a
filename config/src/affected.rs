//! `[affected]`: when a pass outlives a change to a program.

use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Deserialize;

use crate::Config;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Affected {
    /// Every run is as with `--affected`.
    pub always: bool,
    ignore_functions: Vec<IgnoredFunction>,
}

/// A function that changes with every release or commit, since it holds a version.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "IgnoredText")]
pub struct IgnoredFunction {
    pattern: Regex,
    /// The function is not ignored once this file has changed.
    pub source: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a function's name, or a table with `name` and `source`"
)]
enum IgnoredText {
    Name(String),
    WithSource { name: String, source: String },
}

impl TryFrom<IgnoredText> for IgnoredFunction {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: IgnoredText) -> Result<IgnoredFunction, Self::Error> {
        let (name, source) = match text {
            IgnoredText::Name(name) => (name, None),
            IgnoredText::WithSource { name, source } => (name, Some(source)),
        };
        if name.trim_matches(['*', ' ']).is_empty() {
            return Err("this would ignore every function; write a function's name".into());
        }
        let name = regex::escape(&name).replace(r"\*", ".*");
        // A file's name stands for the function that constructs its variables.
        let pattern = Regex::new(&format!("(^|::|^_GLOBAL__sub_I_){name}$"))?;
        Ok(IgnoredFunction { pattern, source })
    }
}

impl IgnoredFunction {
    /// `name` is a symbol, or a demangled name without parameters.
    pub fn matches(&self, name: &str) -> bool {
        self.pattern.is_match(name)
    }
}

impl Config {
    /// The functions that are ignored for a suite whose sources are at `suite`, each with the
    /// folder that its source is relative to.
    pub fn ignored_functions(&self, suite: &Path) -> Vec<(PathBuf, IgnoredFunction)> {
        let own = self.affected.ignore_functions.iter();
        let mut all: Vec<_> = own.map(|it| (self.root.clone(), it.clone())).collect();
        if let Some((root, _)) = self.changed.preset_for(suite) {
            let preset = toml::from_str(include_str!("../presets/llvm-project-stamps.toml"));
            let preset: Affected = preset.expect("the preset is valid");
            all.extend(
                preset
                    .ignore_functions
                    .into_iter()
                    .map(|it| (root.clone(), it)),
            );
        }
        all
    }
}
