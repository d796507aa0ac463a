//! Systems on which runs are not kept apart, and an output folder is listed for each repeated attempt.

use std::path::Path;

pub struct NameLock;

impl NameLock {
    pub fn try_take(_folder: &Path, _name: &str) -> Option<NameLock> {
        Some(NameLock)
    }
}

#[derive(Default)]
pub struct Watcher {}

impl Watcher {
    pub fn watch(&mut self, _folder: &Path) {}

    pub fn take_added(&mut self, _folder: &Path) -> Option<Vec<String>> {
        None
    }
}
