//! `floodlit.toml`.
//!
//! [`find`] and [`load`] give a [`Config`], which has one field for each of the file's tables. Every
//! table is optional, and a key that floodlit does not know is an [`Error`].

mod affected;
mod cache;
mod changed;
mod file;
mod globs;
mod marks;
mod run;
mod suite;
mod summary;
mod tables;

use std::path::PathBuf;

use serde::Deserialize;

pub use affected::{Affected, IgnoredFunction};
pub use cache::{Cache, parse_size};
pub use changed::*;
pub use file::{Error, FILE_NAME, find, load};
pub use globs::{Globs, levels_up};
pub use marks::Marks;
pub use run::Run;
pub use suite::{Shell, Suite};
pub use summary::*;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "tables::Tables")]
pub struct Config {
    /// The folder that holds the file.
    pub root: PathBuf,
    pub suite: Option<Suite>,
    pub run: Run,
    pub tests: Marks,
    pub changed: Changed,
    pub affected: Affected,
    pub fleet: Fleet,
    /// `tls_ca` under `[fleet]`, relative to the root.
    pub tls_ca: Option<PathBuf>,
    pub cache: Cache,
    pub summary: Summary,
}

/// `[fleet]`: defaults for the flags of the same names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    pub coordinator: Option<String>,
    pub remote_cache: Option<String>,
    pub remote_executor: Option<String>,
    pub remote_instance: Option<String>,
    /// No flag: further folders that go to Windows workers with every test.
    pub ship: Vec<PathBuf>,
}
