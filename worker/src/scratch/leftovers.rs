//! What an attempt made outside its scratch files, where the next attempt would trip over it.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::fs;
use std::path::{Path, PathBuf};

use floodlit_proto::text;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

/// Past this a test is unpacking a tree, and the rest is left where it is.
const MOST_PATHS: usize = 200_000;

#[derive(Default)]
pub struct Leftovers {
    /// A path that starts with one of these is cleaned anyway.
    cleaned: Vec<String>,
    made: Mutex<FxHashSet<PathBuf>>,
}

impl Leftovers {
    pub fn outside(cleaned: Vec<String>) -> Leftovers {
        let made = Mutex::default();
        Leftovers { cleaned, made }
    }

    /// Call it just before a call that may make `path`. A file that is opened for appending may be
    /// a log that tests share, so it counts only in a folder that this attempt made.
    pub fn note(&self, path: &Path, appends: bool) {
        let (name, mut made) = (text::from_os(path), self.made.lock());
        if !self.cleaned.iter().any(|start| name.starts_with(start))
            && (!appends || path.parent().is_some_and(|folder| made.contains(folder)))
            && made.len() < MOST_PATHS
            && fs::symlink_metadata(path).is_err()
        {
            made.insert(path.to_owned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.made.lock().is_empty()
    }

    /// A folder into which another test has put something stays.
    pub fn remove(&self) {
        let mut made = Vec::from_iter(self.made.lock().iter().cloned());
        made.sort();
        for path in made.iter().rev() {
            fs::remove_file(path).or_else(|_| fs::remove_dir(path)).ok();
        }
    }
}
