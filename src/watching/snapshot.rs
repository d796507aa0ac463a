//! The watched files as they were last seen.
//!
//! An event only says where to look. So an editor that saves by renaming has changed one file, and
//! its temporary files were never there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use floodlit_store::Stamp;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use super::Scope;
use crate::finding::shown;
use crate::{Failure, sources};

/// inotify takes a watch for each folder, so ignored ones are spared. Other systems watch trees.
const WATCHES_EACH_FOLDER: bool = cfg!(target_os = "linux");

pub struct Snapshot {
    scope: Arc<Scope>,
    system: RecommendedWatcher,
    /// A folder has no stamp.
    entries: BTreeMap<PathBuf, Option<Stamp>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Added,
    Edited,
    Removed,
}

pub type Changes = BTreeMap<PathBuf, Change>;

impl Snapshot {
    pub fn take(scope: Arc<Scope>, system: RecommendedWatcher) -> Result<Snapshot, Failure> {
        let mut snapshot = Snapshot {
            scope: Arc::clone(&scope),
            system,
            entries: BTreeMap::new(),
        };
        for root in &scope.roots {
            if !snapshot.entries.contains_key(root) {
                if !WATCHES_EACH_FOLDER {
                    snapshot.watch(root, RecursiveMode::Recursive)?;
                }
                let mut found = snapshot.list(root, None)?;
                snapshot.entries.append(&mut found);
            }
        }
        Ok(snapshot)
    }

    /// Looks again at `paths` and at all below them, and gives the files that differ.
    pub fn refresh(&mut self, mut paths: BTreeSet<PathBuf>) -> Result<Changes, Failure> {
        // A root that git ignores is not reached from the folders above it.
        let roots = self.scope.roots.iter();
        let roots = roots.filter(|root| root.ancestors().any(|it| paths.contains(it)));
        let roots: Vec<PathBuf> = roots.cloned().collect();
        paths.retain(|it| !roots.contains(it) && it.parent().is_some_and(|it| self.has_folder(it)));

        let mut by_folder: BTreeMap<&Path, BTreeSet<PathBuf>> = BTreeMap::new();
        for (folder, path) in paths.iter().filter_map(|it| Some((it.parent()?, it))) {
            by_folder.entry(folder).or_default().insert(path.clone());
        }
        let mut found = BTreeMap::new();
        for (folder, only) in by_folder {
            found.extend(self.list(folder, Some(only))?);
        }
        for root in &roots {
            found.extend(self.list(root, None)?);
        }

        let mut old = BTreeMap::new();
        for top in paths.iter().chain(&roots) {
            let after = (Bound::Included(&**top), Bound::Unbounded);
            let after = self.entries.range::<Path, _>(after).map(|(path, _)| path);
            let below: Vec<PathBuf> = after
                .take_while(|it| it.starts_with(top))
                .cloned()
                .collect();
            old.extend(below.iter().filter_map(|it| self.entries.remove_entry(it)));
        }
        let mut changes = Changes::new();
        for (path, stamp) in found {
            let change = match (old.remove(&path).flatten(), stamp) {
                (before, now) if before == now => None,
                (None, _) => Some(Change::Added),
                (_, None) => Some(Change::Removed),
                _ => Some(Change::Edited),
            };
            changes.extend(change.map(|it| (path.clone(), it)));
            self.entries.insert(path, stamp);
        }
        let gone = old.into_iter().filter(|(_, stamp)| stamp.is_some());
        changes.extend(gone.map(|(path, _)| (path, Change::Removed)));
        Ok(changes)
    }

    fn has_folder(&self, path: &Path) -> bool {
        self.entries.get(path) == Some(&None)
    }

    /// All of `folder`, or `only` some of its entries. It watches each folder before listing it.
    fn list(
        &mut self,
        folder: &Path,
        only: Option<BTreeSet<PathBuf>>,
    ) -> Result<BTreeMap<PathBuf, Option<Stamp>>, Failure> {
        let (scope, skipped) = (Arc::clone(&self.scope), usize::from(only.is_some()));
        let is_wanted = move |entry: &ignore::DirEntry| {
            (entry.depth() != 1 || only.as_ref().is_none_or(|it| it.contains(entry.path())))
                && !scope.is_output(entry.path())
        };
        let mut found = BTreeMap::new();
        for entry in sources::walk(folder, is_wanted).skip(skipped) {
            if sources::is_folder(&entry) {
                if WATCHES_EACH_FOLDER {
                    self.watch(entry.path(), RecursiveMode::NonRecursive)?;
                }
                found.insert(entry.into_path(), None);
            } else if let Ok(metadata) = entry.metadata() {
                // A test that makes a hard link to its input changes only that time.
                let stamp = Stamp {
                    changed_ns: 0,
                    ..Stamp::of(&metadata)
                };
                found.insert(entry.into_path(), Some(stamp));
            }
        }
        Ok(found)
    }

    fn watch(&mut self, folder: &Path, mode: RecursiveMode) -> Result<(), Failure> {
        let Err(error) = self.system.watch(folder, mode) else {
            return Ok(());
        };
        match error.kind {
            notify::ErrorKind::MaxFilesWatch => Err(Failure::unfinished(format!(
                "cannot watch {}: the limit on inotify's watches is reached\n\
                 hint: raise it, as with `sudo sysctl fs.inotify.max_user_watches=524288`, or have \
                 git ignore large folders that hold no sources",
                shown(folder)
            ))),
            // It has gone meanwhile, or nobody may look into it.
            _ if folder.read_dir().is_err() => Ok(()),
            _ => Err(Failure::unfinished(format!(
                "cannot watch {}: {error}",
                shown(folder)
            ))),
        }
    }
}
