//! Gives each attempt a clean start: none of its `%t` files, and an empty temporary folder.

mod leftovers;
mod output;
#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod platform;
#[cfg(not(target_os = "linux"))]
#[path = "portable.rs"]
mod platform;
mod remove;
pub mod results_file;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use parking_lot::Mutex;
use tempfile::TempDir;

pub use leftovers::Leftovers;
use output::OutputFolders;
pub use remove::remove;

pub struct Scratch {
    root: TempDir,
    made: AtomicU64,
    /// Empty temporary folders. Making a folder costs as much as a small test.
    spare: Mutex<Vec<PathBuf>>,
    pub output: OutputFolders,
}

impl Scratch {
    /// A temporary folder is `lit-tmp-XXXX/NNN` in `parent`, which is as long as lit's
    /// `lit-tmp-XXXXXXXX`. A longer path could be too long for a socket's name.
    pub fn new(parent: &Path) -> io::Result<Scratch> {
        Ok(Scratch {
            root: tempfile::Builder::new()
                .prefix("lit-tmp-")
                .rand_bytes(4)
                .tempdir_in(parent)?,
            made: AtomicU64::new(0),
            spare: Mutex::default(),
            output: OutputFolders::default(),
        })
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn lend_folder(&self) -> io::Result<PathBuf> {
        if let Some(folder) = self.spare.lock().pop() {
            return Ok(folder);
        }
        // Names are used again, so they keep one length, and none is the start of another.
        let number = self.made.fetch_add(1, Relaxed);
        let folder = self.root().join(format!("{number:03x}"));
        create_private_folder(&folder)?;
        Ok(folder)
    }

    pub fn take_back(&self, folder: PathBuf) {
        let is_as_made = fs::metadata(&folder).is_ok_and(|it| has_first_mode(&it.permissions()));
        let is_empty = fs::read_dir(&folder).is_ok_and(|mut names| names.next().is_none());
        let make_anew = || remove(&folder).and_then(|()| create_private_folder(&folder));
        if is_as_made && is_empty || make_anew().is_ok() {
            self.spare.lock().push(folder);
        }
    }
}

/// Only its owner may enter it, as with lit's temporary folder.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

fn has_first_mode(permissions: &fs::Permissions) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::PermissionsExt::mode(permissions) & 0o1777 == 0o700;
    #[cfg(not(unix))]
    return !permissions.readonly();
}
