//! A folder of files named by hash, which drops the least recently used to stay within a limit.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};
use tempfile::{NamedTempFile, TempPath};

/// The folder of this format's files.
const VERSION: &str = "v1";
/// Files are charged in whole blocks, which also bounds their number.
const BLOCK_BYTES: u64 = 4096;

pub(super) struct BoundedFolder {
    files: PathBuf,
    incoming: PathBuf,
    pub limit: u64,
    index: Mutex<Index>,
    _lock: File,
}

struct Entry {
    size: u64,
    used: u64,
}

#[derive(Default)]
struct Index {
    entries: HashMap<String, Entry>,
    by_use: BTreeMap<u64, String>,
    clock: u64,
    /// The clock when the folder was opened.
    opened: u64,
    bytes: u64,
}

fn charge(size: u64) -> u64 {
    size.max(1).next_multiple_of(BLOCK_BYTES)
}

impl Index {
    fn insert(&mut self, name: &str, size: u64) {
        self.remove(name);
        self.clock += 1;
        let used = self.clock;
        self.entries.insert(name.to_owned(), Entry { size, used });
        self.by_use.insert(used, name.to_owned());
        self.bytes += charge(size);
    }

    fn remove(&mut self, name: &str) -> Option<Entry> {
        let entry = self.entries.remove(name)?;
        self.by_use.remove(&entry.used);
        self.bytes -= charge(entry.size);
        Some(entry)
    }
}

impl BoundedFolder {
    pub fn open(folder: &Path, limit: u64) -> io::Result<BoundedFolder> {
        let (files, incoming) = (folder.join(VERSION), folder.join("incoming"));
        fs::create_dir_all(&files)?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another process is using it"),
            TryLockError::Error(error) => error,
        })?;
        if incoming.exists() {
            fs::remove_dir_all(&incoming)?;
        }
        fs::create_dir(&incoming)?;

        let mut found = Vec::new();
        for group in fs::read_dir(&files)? {
            for file in fs::read_dir(group?.path()).into_iter().flatten() {
                let file = file?;
                let metadata = file.metadata()?;
                let name = file.file_name().to_string_lossy().into_owned();
                if metadata.is_file() && name.len() == 64 && name.is_ascii() {
                    found.push((metadata.modified()?, name, metadata.len()));
                }
            }
        }
        found.sort();
        let mut index = Index::default();
        for (_, name, size) in found {
            index.insert(&name, size);
        }
        index.opened = index.clock;
        let opened = BoundedFolder {
            files,
            incoming,
            limit,
            index: Mutex::new(index),
            _lock: lock,
        };
        opened.shrink(&mut opened.index(), limit);
        Ok(opened)
    }

    pub fn bytes(&self) -> u64 {
        self.index().bytes
    }

    /// The file's size. Asking counts as using it.
    pub fn find(&self, name: &str) -> Option<u64> {
        let mut index = self.index();
        let entry = index.remove(name)?;
        index.insert(name, entry.size);
        let first_use = entry.used <= index.opened;
        drop(index);
        // The times give the order of use after a restart.
        if first_use && let Ok(file) = File::options().write(true).open(self.path(name)) {
            file.set_modified(SystemTime::now()).ok();
        }
        Some(entry.size)
    }

    pub fn read(&self, name: &str) -> io::Result<Option<File>> {
        if self.find(name).is_none() {
            return Ok(None);
        }
        match File::open(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.remove(name);
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    pub fn stage(&self) -> io::Result<NamedTempFile> {
        // Someone may have emptied the folder meanwhile.
        NamedTempFile::new_in(&self.incoming).or_else(|_| {
            fs::create_dir_all(&self.incoming)?;
            NamedTempFile::new_in(&self.incoming)
        })
    }

    pub fn fits(&self, size: u64) -> io::Result<()> {
        if charge(size) <= self.limit {
            return Ok(());
        }
        let limit = self.limit;
        let text = format!("a blob of {size} bytes does not fit a store of {limit}");
        Err(io::Error::new(ErrorKind::FileTooLarge, text))
    }

    pub fn put(&self, name: &str, staged: TempPath, size: u64) -> io::Result<()> {
        self.fits(size)?;
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.files))?;
        let mut index = self.index();
        self.shrink(&mut index, self.limit - charge(size));
        staged.persist(path)?;
        index.insert(name, size);
        Ok(())
    }

    pub fn remove(&self, name: &str) {
        let mut index = self.index();
        if index.remove(name).is_some() {
            fs::remove_file(self.path(name)).ok();
        }
    }

    fn shrink(&self, index: &mut Index, bytes: u64) {
        while index.bytes > bytes
            && let Some((_, name)) = index.by_use.pop_first()
        {
            index.remove(&name);
            fs::remove_file(self.path(&name)).ok();
        }
    }

    /// Only for names that are in the index, or are well-formed hashes.
    fn path(&self, name: &str) -> PathBuf {
        self.files.join(&name[..2]).join(name)
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock()
    }
}
