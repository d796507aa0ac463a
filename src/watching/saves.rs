//! The files that the user has saved.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use crate::finding::shown;

#[derive(Default)]
pub struct Saves {
    pub files: BTreeSet<PathBuf>,
    /// Those among them that were added or removed.
    pub came_or_went: BTreeSet<PathBuf>,
}

impl Saves {
    pub fn add(&mut self, later: Saves) {
        self.files.extend(later.files);
        self.came_or_went.extend(later.came_or_went);
    }
}

impl fmt::Display for Saves {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let first = self.files.first().map(|it| shown(it)).unwrap_or_default();
        let first = first.replace(char::is_control, "?");
        match self.files.len() {
            0 | 1 => write!(out, "{first} has changed"),
            count => write!(out, "{first} and {} more have changed", count - 1),
        }
    }
}
