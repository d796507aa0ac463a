//! What is at a path now, in the terms that cached results are recorded in.

mod resolve;
mod stamp;

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::SystemTime;

use floodlit_inputs::{Depth, Fact, FileSystem, State};
use floodlit_proto::{Kind, Sha256, sha256, sha256_of_reader, text};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

pub use resolve::{Node, Resolved, resolve};
pub use stamp::Stamp;

/// A smaller file is hashed about as fast as its stamp is looked up.
const WORTH_REMEMBERING: u64 = 128 * 1024;

/// A hash that stands for as long as the file keeps this stamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownHash {
    pub path: String,
    pub stamp: Stamp,
    pub sha256: Sha256,
}

/// Locked while its file is hashed, so that threads which want one compiler hash it once.
type HashSlot = Arc<Mutex<Option<(Stamp, Sha256)>>>;

/// Describes paths, hashing each version of a large file once.
#[derive(Default)]
pub struct Files {
    hashes: Mutex<FxHashMap<String, HashSlot>>,
    learned: Mutex<Vec<KnownHash>>,
    real_folders: Mutex<FxHashSet<PathBuf>>,
    epoch: AtomicU64,
}

impl Files {
    /// Starts from the hashes that an earlier run [`learned`](Files::learned).
    pub fn remembered(known: impl IntoIterator<Item = KnownHash>) -> Files {
        let slot = |known: KnownHash| {
            let hash = Some((known.stamp, known.sha256));
            (known.path, Arc::new(Mutex::new(hash)))
        };
        Files {
            hashes: Mutex::new(known.into_iter().map(slot).collect()),
            ..Files::default()
        }
    }

    /// Takes the hashes of large files that were computed since the last call.
    pub fn learned(&self) -> Vec<KnownHash> {
        std::mem::take(&mut self.learned.lock())
    }

    /// What was learned of a path may be reused for as long as this stays the same.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// Says that files may have changed, as they may whenever a test has run.
    pub fn begin_epoch(&self) {
        self.real_folders.lock().clear();
        self.epoch.fetch_add(1, SeqCst);
    }

    /// What is at `path` itself: a link is not followed. Fails if its content is wanted and cannot
    /// be read, or changes meanwhile.
    pub fn fact(&self, path: &str, depth: Depth) -> io::Result<Fact> {
        self.fact_found(path, &fs::symlink_metadata(text::to_path(path)), depth)
    }

    /// [`fact`](Files::fact), for a caller that has just looked at the path.
    pub fn fact_found(
        &self,
        path: &str,
        found: &io::Result<Metadata>,
        depth: Depth,
    ) -> io::Result<Fact> {
        let (state, path) = (self.state_found(path, found, &|_| depth)?, path.to_owned());
        Ok(Fact { path, state })
    }

    /// Adds what opening the absolute `path` would touch: each link on the way, and what is at the
    /// end. Returns the path at the end.
    pub fn collect_facts(
        &self,
        path: &Path,
        depth: Depth,
        facts: &mut BTreeMap<String, Fact>,
    ) -> io::Result<PathBuf> {
        let resolved = resolve(path, true, Node::at);
        let end = resolved.whole_path();
        let crossed = resolved.crossed.iter().map(|path| (path, Depth::Look));
        let is_blocked = end != resolved.path && fs::symlink_metadata(&resolved.path).is_ok();
        let last = match is_blocked {
            true => (&resolved.path, Depth::Look),
            false => (&end, depth),
        };
        for (path, depth) in crossed.chain([last]) {
            let path = text::from_os(path);
            if facts.get(&path).is_none_or(|had| had.state.depth() < depth) {
                let fact = self.fact(&path, depth)?;
                facts.insert(path, fact);
            }
        }
        Ok(end)
    }

    fn state_found(
        &self,
        path: &str,
        found: &io::Result<Metadata>,
        depth: &dyn Fn(&State) -> Depth,
    ) -> io::Result<State> {
        let metadata = match found {
            Ok(metadata) => metadata,
            Err(_) if kind_of(found) == Kind::Absent => return Ok(State::Absent),
            Err(_) => return Ok(State::Special { mode: 0 }),
        };
        let (mode, size) = (stamp::mode(metadata), metadata.len());
        Ok(match kind_of(found) {
            Kind::File if depth(&State::File { mode, size }) == Depth::Read => {
                let hash = self.hash_file(path, Stamp::of(metadata))?;
                State::Content { mode, size, hash }
            }
            Kind::File => State::File { mode, size },
            Kind::Folder if depth(&State::Folder { mode }) == Depth::Read => {
                let hash = hash_listing(&text::to_path(path))?;
                State::Listing { mode, hash }
            }
            Kind::Folder => State::Folder { mode },
            Kind::Link => State::Link {
                target: text::from_os(fs::read_link(text::to_path(path))?),
            },
            _ => State::Special {
                mode: mode | u32::from(stamp::special_type(metadata)) << 12,
            },
        })
    }

    /// Whether neither `folder` nor any above it is a link.
    fn is_real_folder(&self, folder: &Path) -> bool {
        if self.real_folders.lock().contains(folder) {
            return true;
        }
        let real = fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir())
            && folder.parent().is_none_or(|up| self.is_real_folder(up));
        if real {
            self.real_folders.lock().insert(folder.to_owned());
        }
        real
    }

    fn hash_file(&self, path: &str, stamp: Stamp) -> io::Result<Sha256> {
        if stamp.size < WORTH_REMEMBERING {
            return read_hash(path, stamp);
        }
        let slot = Arc::clone(self.hashes.lock().entry(path.to_owned()).or_default());
        let mut known = slot.lock();
        if let Some((known_stamp, hash)) = *known
            && known_stamp == stamp
        {
            return Ok(hash);
        }
        let trusted = !stamp.is_racy(SystemTime::now());
        let sha256 = read_hash(path, stamp)?;
        if trusted {
            *known = Some((stamp, sha256));
            let path = path.to_owned();
            self.learned.lock().push(KnownHash {
                path,
                stamp,
                sha256,
            });
        }
        Ok(sha256)
    }
}

impl FileSystem for Files {
    fn state(&self, path: &str, depth: &dyn Fn(&State) -> Depth) -> io::Result<State> {
        let found = fs::symlink_metadata(text::to_path(path));
        match found {
            // A file in the way is recorded as that file, so no fact says that this is absent.
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                Ok(State::Special { mode: 0 })
            }
            _ => self.state_found(path, &found, depth),
        }
    }

    fn modified(&self, path: &str) -> io::Result<SystemTime> {
        fs::symlink_metadata(text::to_path(path))?.modified()
    }

    fn is_below_link(&self, path: &str) -> bool {
        (text::to_path(path).parent()).is_some_and(|above| !self.is_real_folder(above))
    }

    fn epoch(&self) -> u64 {
        Files::epoch(self)
    }
}

pub fn kind_of(found: &io::Result<Metadata>) -> Kind {
    match found {
        Ok(metadata) if metadata.is_file() => Kind::File,
        Ok(metadata) if metadata.is_dir() => Kind::Folder,
        Ok(metadata) if metadata.is_symlink() => Kind::Link,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Kind::Absent
        }
        _ => Kind::Other,
    }
}

fn read_hash(path: &str, stamp: Stamp) -> io::Result<Sha256> {
    let file = File::open(text::to_path(path))?;
    let (hash, _) = sha256_of_reader(&file)?;
    if Stamp::of(&file.metadata()?) != stamp {
        return Err(io::Error::other("it changed while it was read"));
    }
    Ok(hash)
}

/// A listing gives each entry's type as well as its name.
fn hash_listing(folder: &Path) -> io::Result<Sha256> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let mut line = entry.file_name().into_encoded_bytes();
        line.extend([0, kind.is_file() as u8, kind.is_dir() as u8]);
        if !kind.is_file() && !kind.is_dir() && !kind.is_symlink() {
            line.push(stamp::special_type(&entry.metadata()?));
        }
        entries.push(line);
    }
    entries.sort();
    Ok(sha256(&entries.concat()))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn collected(files: &Files, path: &Path) -> Vec<Fact> {
        let mut inputs = BTreeMap::new();
        files.collect_facts(path, Depth::Read, &mut inputs).unwrap();
        inputs.into_values().collect()
    }

    #[test]
    fn an_edit_that_keeps_size_and_time_is_seen() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tool");
        fs::write(&path, vec![1; WORTH_REMEMBERING as usize]).unwrap();
        let modified = fs::metadata(&path).unwrap().modified().unwrap();
        let files = Files::default();
        let inputs = collected(&files, &path);
        assert!(inputs.iter().all(|input| input.is_true_in(&files)));

        fs::write(&path, vec![2; WORTH_REMEMBERING as usize]).unwrap();
        File::open(&path).unwrap().set_modified(modified).unwrap();
        assert!(!inputs.iter().all(|input| input.is_true_in(&files)));
    }

    #[test]
    fn a_moved_link_is_seen_though_the_content_is_the_same() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["a", "b"] {
            fs::create_dir(folder.path().join(name)).unwrap();
            fs::write(folder.path().join(name).join("file"), "same").unwrap();
        }
        let link = folder.path().join("link");
        symlink("a", &link).unwrap();
        let inputs = collected(&Files::default(), &link.join("file"));

        fs::remove_file(&link).unwrap();
        symlink("b", &link).unwrap();
        let files = Files::default();
        let broken: Vec<_> = inputs
            .iter()
            .filter(|input| !input.is_true_in(&files))
            .collect();
        assert_eq!(broken.len(), 1);
        assert_eq!(broken[0].state, State::Link { target: "a".into() });
    }

    #[test]
    fn an_absent_path_holds_until_it_appears() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("missing/file");
        let files = Files::default();
        let inputs = collected(&files, &path);
        fs::create_dir(folder.path().join("missing")).unwrap();
        assert!(inputs.iter().all(|input| input.is_true_in(&files)));
        fs::write(&path, "").unwrap();
        assert!(!inputs.iter().all(|input| input.is_true_in(&files)));
    }
}
