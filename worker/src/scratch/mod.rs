//! Gives each attempt a clean start: none of its `%t` files, and an empty temporary folder.

mod output;
#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod platform;
#[cfg(not(target_os = "linux"))]
#[path = "portable.rs"]
mod platform;
mod remove;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use parking_lot::Mutex;
use tempfile::TempDir;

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
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    pub fn take_back(&self, folder: PathBuf) {
        let is_writable = fs::metadata(&folder).is_ok_and(|found| !found.permissions().readonly());
        let is_empty = fs::read_dir(&folder).is_ok_and(|mut names| names.next().is_none());
        let make_anew = || remove(&folder).and_then(|()| fs::create_dir_all(&folder));
        if is_writable && is_empty || make_anew().is_ok() {
            self.spare.lock().push(folder);
        }
    }
}
