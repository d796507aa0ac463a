//! The suites that were loaded lately, with their builds. They are kept in the cache folder.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use floodlit_lit_compat::LoadOptions;
use serde::{Deserialize, Serialize};

use super::site_config::read_start;

const FILE_NAME: &str = "suites.json";
const VERSION: u32 = 1;
const MOST_SUITES: usize = 100;

/// The file only saves questions and time, so one that cannot be read or written is no error.
#[derive(Default, Serialize, Deserialize)]
pub struct Recent {
    version: u32,
    /// The latest first.
    #[serde(default)]
    pub suites: Vec<RecentSuite>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RecentSuite {
    pub name: String,
    pub source_root: PathBuf,
    /// The suite's own config, or its `floodlit.toml`.
    pub config: PathBuf,
    pub site_config: Option<PathBuf>,
    pub build: Option<PathBuf>,
    /// The [`fingerprint`] with which `config` failed to load by itself.
    pub failed_alone: Option<u64>,
}

impl Recent {
    pub fn read(folder: Option<PathBuf>) -> Recent {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let json = (folder.as_ref().map(|it| read_start(&it.join(FILE_NAME)))).unwrap_or_default();
        // A later release's file is left as it is.
        if serde_json::from_str(&json).is_ok_and(|it: Header| it.version > VERSION) {
            return Recent::default();
        }
        Recent {
            version: VERSION,
            folder,
            ..serde_json::from_str(&json).unwrap_or_default()
        }
    }

    /// Whether `config` has failed by itself, and nothing says that it would not again.
    pub fn needs_build(&self, config: &Path, options: &LoadOptions) -> bool {
        let suites = self.suites.iter().filter(|it| it.config == config);
        let known: Vec<u64> = suites.filter_map(|it| it.failed_alone).collect();
        !known.is_empty() && known.contains(&fingerprint(config, options))
    }

    /// Writes the file only if that changes it.
    pub fn put_first(&mut self, mut latest: Vec<RecentSuite>) {
        // JSON has no place for a path that is not Unicode.
        latest.retain(|it| serde_json::to_value(it).is_ok());
        let count = latest.len();
        for old in &self.suites {
            let is_same = |it: &&mut RecentSuite| {
                (&it.config, &it.site_config) == (&old.config, &old.site_config)
            };
            match latest[..count].iter_mut().find(is_same) {
                Some(new) => new.failed_alone = new.failed_alone.or(old.failed_alone),
                None => latest.push(old.clone()),
            }
        }
        latest.truncate(MOST_SUITES);
        if latest != self.suites {
            self.suites = latest;
            let _ = self.write();
        }
    }

    fn write(&self) -> io::Result<()> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let mut file = tempfile::Builder::new()
            .prefix(FILE_NAME)
            .tempfile_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.persist(folder.join(FILE_NAME))?;
        Ok(())
    }
}

/// Of what decides whether a config loads by itself: its text, the variables that it names, and
/// the parameters.
pub fn fingerprint(config: &Path, options: &LoadOptions) -> u64 {
    let script = read_start(config);
    let mut variables: Vec<_> = std::env::vars_os().collect();
    variables.retain(|(name, _)| {
        let name = name.to_string_lossy();
        script.contains(&format!("'{name}'")) || script.contains(&format!("\"{name}\""))
    });
    variables.sort();
    let mut hasher = DefaultHasher::new();
    (script, variables, &options.params, &options.lit).hash(&mut hasher);
    hasher.finish()
}
