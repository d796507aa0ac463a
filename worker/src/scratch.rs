//! Gives each attempt a clean start: none of its `%t` files, and an empty temporary folder.

use std::collections::BTreeSet;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use floodlit_proto::text;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tempfile::TempDir;

/// What an output folder held when this run first came to it. Listing it for each of its thousands
/// of tests would take quadratic time.
#[derive(Default)]
struct Listing {
    run: u64,
    names: BTreeSet<String>,
    /// The tests that have run since, and may have added files.
    attempted: FxHashSet<String>,
}

pub struct Scratch {
    root: TempDir,
    made: AtomicU64,
    /// Temporary folders that were left empty. Making a folder costs as much as a small test.
    spare: Mutex<Vec<PathBuf>>,
    listings: Mutex<FxHashMap<PathBuf, Arc<Mutex<Option<Listing>>>>>,
}

impl Scratch {
    pub fn new() -> io::Result<Scratch> {
        Ok(Scratch {
            root: tempfile::Builder::new().prefix("lit-tmp-").tempdir()?,
            made: AtomicU64::new(0),
            spare: Mutex::default(),
            listings: Mutex::default(),
        })
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn lend_folder(&self) -> io::Result<PathBuf> {
        if let Some(folder) = self.spare.lock().pop() {
            return Ok(folder);
        }
        // Of one length, so that no name is the start of another.
        let number = self.made.fetch_add(1, Relaxed);
        let folder = self.root().join(format!("{number:08x}"));
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    pub fn take_back(&self, folder: PathBuf) {
        let is_writable = fs::metadata(&folder).is_ok_and(|found| !found.permissions().readonly());
        if is_writable && fs::read_dir(&folder).is_ok_and(|mut names| names.next().is_none()) {
            self.spare.lock().push(folder);
        } else {
            let _ = remove(&folder);
        }
    }

    /// Makes the output folder, and removes each `%t*` of the test at `scratch_base` from it.
    pub fn clean(&self, scratch_base: &str, run: u64) -> io::Result<()> {
        let base = text::to_path(scratch_base);
        let (Some(folder), Some(name)) = (base.parent(), base.file_name()) else {
            return Ok(());
        };
        let prefix = text::from_os(name) + ".tmp";
        let shared = Arc::clone(self.listings.lock().entry(folder.to_owned()).or_default());
        let mut guard = shared.lock();
        let listing = match &mut *guard {
            Some(listing) if listing.run == run && folder.is_dir() => listing,
            stale => stale.insert(Listing {
                run,
                names: list(folder)?,
                ..Listing::default()
            }),
        };
        if !listing.attempted.insert(prefix.clone()) {
            listing.names = list(folder)?;
        }
        let from_prefix = listing.names.range(prefix.clone()..);
        let own: Vec<_> = from_prefix
            .take_while(|name| name.starts_with(&prefix))
            .map(|name| folder.join(text::to_os(name)))
            .collect();
        drop(guard);
        own.iter().try_for_each(|path| remove(path))
    }
}

fn list(folder: &Path) -> io::Result<BTreeSet<String>> {
    fs::create_dir_all(folder)?;
    let names = fs::read_dir(folder)?.map(|entry| Ok(text::from_os(entry?.file_name())));
    names.collect()
}

/// Removes a file or a tree, even one that a test made read-only.
pub fn remove(path: &Path) -> io::Result<()> {
    let attempt = || match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        // On Windows, a link to a folder goes as a folder does.
        Ok(_) if cfg!(windows) && path.is_dir() => fs::remove_dir(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    attempt().or_else(|_| {
        open_up(path);
        attempt()
    })
}

fn open_up(path: &Path) {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else {
            continue;
        };
        if let Some(permissions) = for_removal(&found) {
            let _ = fs::set_permissions(&path, permissions);
        }
        if found.is_dir() {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| entry.path()));
        }
    }
}

#[cfg(unix)]
fn for_removal(found: &Metadata) -> Option<Permissions> {
    (found.is_dir()).then(|| std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

/// Not every file system lets a read-only file be removed.
#[cfg(windows)]
#[expect(clippy::permissions_set_readonly_false, reason = "that is about Unix")]
fn for_removal(found: &Metadata) -> Option<Permissions> {
    let mut permissions = found.permissions();
    permissions.set_readonly(false);
    (!found.is_symlink()).then_some(permissions)
}
