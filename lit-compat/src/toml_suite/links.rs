//! Decides which links to folders the search for tests follows.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::python_text::follow_links;

/// The folders that one search has listed.
pub struct Listed<'a> {
    start: &'a Path,
    real_paths: HashSet<PathBuf>,
}

impl<'a> Listed<'a> {
    pub fn new(start: &'a Path) -> Self {
        Self {
            start,
            real_paths: HashSet::new(),
        }
    }

    /// Whether to list `folder`, which then counts as listed.
    ///
    /// A link may give a listed folder a second name. It may not if it is part of a circle or lies
    /// behind another link, since such names multiply.
    pub fn admit(&mut self, folder: &Path) -> bool {
        let target = follow_links(folder);
        if folder != self.start && folder.is_symlink() {
            let above = folder.ancestors().skip(1);
            let entered = Vec::from_iter(above.take_while(|it| it.starts_with(self.start)));
            if entered
                .iter()
                .any(|it| follow_links(it).starts_with(&target))
            {
                return false;
            }
            let is_behind_link = entered
                .iter()
                .any(|it| *it != self.start && it.is_symlink());
            let is_in_circle = || {
                folder
                    .parent()
                    .is_some_and(|it| leads_to(&target, &follow_links(it)))
            };
            if self.real_paths.contains(&target) && (is_behind_link || is_in_circle()) {
                return false;
            }
        }
        self.real_paths.insert(target);
        true
    }
}

/// Whether folders and links lead from one real path to another.
fn leads_to(from: &Path, goal: &Path) -> bool {
    let mut seen = HashSet::new();
    let mut pending = vec![from.to_owned()];
    while let Some(folder) = pending.pop() {
        if goal.starts_with(&folder) {
            return true;
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inside = entries.map(|entry| entry.path()).filter(|it| it.is_dir());
        // The search follows no link to a folder above, so neither does this.
        let targets = inside
            .map(|it| follow_links(&it))
            .filter(|it| !folder.starts_with(it));
        pending.extend(targets.filter(|it| seen.insert(it.clone())));
    }
    false
}
