//! `[suite]`: a test suite that needs no Python.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// The suite's tests are the files under the folder that holds `floodlit.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    /// By default, the folder's name.
    pub name: Option<String>,
    /// How the names of test files end.
    #[serde(deserialize_with = "names")]
    pub suffixes: Vec<String>,
    /// Names of files and folders that hold no tests.
    #[serde(default, deserialize_with = "names")]
    pub excludes: Vec<String>,
    /// Literal text and its replacement, applied in the order written.
    #[serde(default, deserialize_with = "substitutions")]
    pub substitutions: Vec<(String, String)>,
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
    /// Folders of tools, relative to the file's folder. They come before the inherited `PATH`.
    #[serde(default)]
    pub path: Vec<PathBuf>,
    /// Variables that tests inherit, beyond those that lit lets through.
    #[serde(default)]
    pub pass_environment: Vec<String>,
    /// Seconds for each test.
    pub timeout: Option<u32>,
    #[serde(default)]
    pub shell: Shell,
    /// Where tests run and write, relative to the file's folder. By default, that folder.
    pub exec_root: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    #[default]
    Internal,
    Bash,
}

/// A glob or a path here would match nothing, and so lose tests or add some without a word.
fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    match names.iter().find(|name| name.contains(['*', '/'])) {
        Some(name) => Err(D::Error::custom(format!(
            "`{name}` is a glob or a path; write a suffix as \".c\", and an exclude as \"Inputs\""
        ))),
        None => Ok(names),
    }
}

/// Takes a table, or a list of pairs.
fn substitutions<'de, D>(deserializer: D) -> Result<Vec<(String, String)>, D::Error>
where
    D: Deserializer<'de>,
{
    let pairs: Option<Vec<(String, String)>> = match toml::Value::deserialize(deserializer)? {
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(name, value)| Some((name, value.as_str()?.to_owned())))
            .collect(),
        list => list.try_into().ok(),
    };
    pairs
        .filter(|pairs| pairs.iter().all(|(name, _)| !name.is_empty()))
        .ok_or_else(|| {
            D::Error::custom(
                "each substitution is a name and a string, such as \"%cc\" = \"clang\"",
            )
        })
}
