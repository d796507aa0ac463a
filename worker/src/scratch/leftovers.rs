//! What an attempt made outside its scratch files, where the next attempt would trip over it.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use floodlit_proto::text;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Past this a test is unpacking a tree, and the rest is left where it is.
const MOST_PATHS: usize = 200_000;

#[derive(Default)]
pub struct Leftovers {
    /// A path that starts with one of these is cleaned anyway.
    cleaned: Vec<String>,
    /// Each with whether it may be a log that tests share.
    made: Mutex<FxHashMap<PathBuf, bool>>,
    /// What it made may then be the only copy of a file that it moved, removed or wrote over.
    changed_existing: AtomicBool,
    /// The base of further scratch files, which a format has chosen.
    pub scratch_base: OnceLock<String>,
}

impl Leftovers {
    pub fn outside(cleaned: Vec<String>) -> Leftovers {
        let made = Mutex::default();
        Leftovers {
            cleaned,
            made,
            changed_existing: AtomicBool::new(false),
            scratch_base: OnceLock::new(),
        }
    }

    /// Call it just before a call that may make `path`.
    pub fn note(&self, path: &Path, appends: bool) {
        let (name, mut made) = (text::from_os(path), self.made.lock());
        if !self.cleaned.iter().any(|start| name.starts_with(start))
            && made.len() < MOST_PATHS
            && fs::symlink_metadata(path).is_err()
        {
            let is_in_own_folder = path.parent().is_some_and(|it| made.contains_key(it));
            made.insert(path.to_owned(), appends && !is_in_own_folder);
        }
    }

    /// Call it just before a call that may move, remove or write over `path`.
    pub fn note_change(&self, path: &Path) {
        let name = text::from_os(path);
        if !self.cleaned.iter().any(|start| name.starts_with(start))
            && !self.made.lock().contains_key(path)
            && fs::symlink_metadata(path).is_ok()
        {
            self.changed_existing.store(true, SeqCst);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.made.lock().is_empty() && self.scratch_base.get().is_none()
    }

    /// A folder into which another test has put something stays.
    pub fn remove(&self, with_logs: bool) {
        if self.changed_existing.load(SeqCst) {
            return;
        }
        let mut made = Vec::from_iter(self.made.lock().clone());
        made.sort();
        for (path, _) in made.iter().rev().filter(|(_, is_log)| with_logs || !is_log) {
            fs::remove_file(path).or_else(|_| fs::remove_dir(path)).ok();
        }
    }
}
