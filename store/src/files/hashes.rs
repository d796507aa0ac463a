//! The hashes of large files. Each version of a file is hashed once.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use floodlit_proto::{Sha256, sha256_of_reader, text};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Stamp;

/// A smaller file is hashed about as fast as its stamp is looked up.
pub(super) const WORTH_REMEMBERING: u64 = 128 * 1024;

/// A hash that stands for as long as the file keeps this stamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownHash {
    pub path: String,
    pub stamp: Stamp,
    pub sha256: Sha256,
}

#[derive(Default)]
struct Slot {
    known: Option<(Stamp, Sha256)>,
    /// Locked while the file is hashed, so that threads which want one compiler hash it once.
    turn: Arc<Mutex<()>>,
}

#[derive(Default)]
pub(super) struct Hashes {
    by_path: Mutex<FxHashMap<String, Slot>>,
    learned: Mutex<Vec<KnownHash>>,
}

impl Hashes {
    pub fn add(&self, known: KnownHash) {
        self.by_path.lock().entry(known.path).or_default().known =
            Some((known.stamp, known.sha256));
    }

    pub fn take_learned(&self) -> Vec<KnownHash> {
        std::mem::take(&mut self.learned.lock())
    }

    /// The last version of the file that was hashed. It never waits.
    pub fn last(&self, path: &str) -> Option<(Stamp, Sha256)> {
        self.by_path.lock().get(path)?.known
    }

    pub fn known(&self, path: &str, stamp: Stamp) -> Option<Sha256> {
        self.last(path).filter(|it| it.0 == stamp).map(|it| it.1)
    }

    /// Fails if the file loses this stamp, or soon after `gives_up` says so.
    pub fn get(&self, path: &str, stamp: Stamp, gives_up: &dyn Fn() -> bool) -> io::Result<Sha256> {
        if stamp.size < WORTH_REMEMBERING {
            return read_hash(path, stamp, gives_up);
        }
        let turn = Arc::clone(&self.by_path.lock().entry(path.to_owned()).or_default().turn);
        let _turn = turn.lock();
        if let Some(hash) = self.known(path, stamp) {
            return Ok(hash);
        }
        let is_trusted = !stamp.is_racy(SystemTime::now());
        let (sha256, path) = (read_hash(path, stamp, gives_up)?, path.to_owned());
        if is_trusted {
            let known = KnownHash {
                path,
                stamp,
                sha256,
            };
            self.add(known.clone());
            self.learned.lock().push(known);
        }
        Ok(sha256)
    }
}

struct Stoppable<'a> {
    file: &'a File,
    gives_up: &'a dyn Fn() -> bool,
}

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (self.gives_up)() {
            true => Err(io::Error::other("its hash is no longer wanted")),
            false => self.file.read(buffer),
        }
    }
}

fn read_hash(path: &str, stamp: Stamp, gives_up: &dyn Fn() -> bool) -> io::Result<Sha256> {
    let file = &File::open(text::to_path(path))?;
    let (hash, _) = sha256_of_reader(Stoppable { file, gives_up })?;
    if Stamp::at(&text::to_path(path), &file.metadata()?) != stamp {
        return Err(io::Error::other("it changed while it was read"));
    }
    Ok(hash)
}
