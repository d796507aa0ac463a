//! What is at a path now, in the terms that cached results are recorded in.

mod hashes;
mod resolve;
mod spelling;
mod stamp;
#[cfg(windows)]
pub(crate) mod windows;

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use floodlit_inputs::{Depth, Evidence, Fact, FileSystem, State};
use floodlit_proto::{Kind, Sha256, sha256, text};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use hashes::Hashes;
pub use hashes::KnownHash;
pub use resolve::{Node, Resolved, resolve};
use spelling::has_spelling;
pub use spelling::spelled;
pub use stamp::Stamp;

/// A smaller file is hashed in less time than a tool takes to start, so it is always waited for.
const LARGE_BYTES: u64 = 4 << 20;
/// About what a processor without instructions for SHA-256 manages.
const HASHED_PER_SECOND: f64 = 500e6;

/// Describes paths, hashing each version of a large file once.
#[derive(Default)]
pub struct Files {
    shared: Arc<Shared>,
    /// Without one, every hash is waited for.
    patience: Option<Mutex<Patience>>,
}

#[derive(Default)]
struct Shared {
    hashes: Hashes,
    real_folders: Mutex<FxHashSet<PathBuf>>,
    epoch: AtomicU64,
}

struct Patience {
    bytes_left: u64,
    granted: FxHashSet<Stamp>,
}

impl Files {
    /// Starts from the hashes that an earlier run [`learned`](Files::learned).
    pub fn remembered(known: impl IntoIterator<Item = KnownHash>) -> Files {
        let files = Files::default();
        files.remember(known);
        files
    }

    /// Adds hashes that were computed elsewhere.
    pub fn remember(&self, known: impl IntoIterator<Item = KnownHash>) {
        known.into_iter().for_each(|it| self.shared.hashes.add(it));
    }

    /// Shares all that this knows, and spends about `time` in all on hashing large files. It
    /// describes any further one as `Stamped`, unless its hash is known.
    pub fn waiting_at_most(&self, time: Duration) -> Files {
        let patience = Patience {
            bytes_left: (time.as_secs_f64() * HASHED_PER_SECOND) as u64,
            granted: FxHashSet::default(),
        };
        Files {
            shared: Arc::clone(&self.shared),
            patience: Some(Mutex::new(patience)),
        }
    }

    /// Takes the hashes of large files that were computed since the last call.
    pub fn learned(&self) -> Vec<KnownHash> {
        self.shared.hashes.take_learned()
    }

    /// Hashes the files that the evidence has only by their stamps, until `gives_up` says so.
    pub fn hash_stamped(&self, evidence: &Evidence, gives_up: &dyn Fn() -> bool) {
        for Fact { path, .. } in evidence.stamped().take_while(|_| !gives_up()) {
            if let Ok(found) = fs::symlink_metadata(text::to_path(path))
                && found.is_file()
            {
                // A file that cannot be hashed stays stamped.
                let stamp = Stamp::at(&text::to_path(path), &found);
                let _ = self.shared.hashes.get(path, stamp, gives_up);
            }
        }
    }

    /// A `Stamped` state becomes `Content` if the hash of that version is known by now.
    pub fn with_known_hash(&self, path: &str, state: &State) -> State {
        if let State::Stamped { mode, size, stamp } = *state
            && let Some((hashed, hash)) = self.shared.hashes.last(path)
            && hashed.digest() == stamp
        {
            return State::Content { mode, size, hash };
        }
        state.clone()
    }

    /// Applies [`Files::with_known_hash`] to each fact.
    pub fn fill_in_hashes(&self, evidence: &mut Evidence) {
        if evidence.stamped().next().is_some() {
            let shared = Arc::make_mut(&mut evidence.shared);
            for fact in evidence.own.iter_mut().chain(shared) {
                fact.state = self.with_known_hash(&fact.path, &fact.state);
            }
        }
    }

    pub(crate) fn knows_hash(&self, path: &str, stamp: Stamp) -> bool {
        self.shared.hashes.known(path, stamp).is_some()
    }

    /// What was learned of a path may be reused for as long as this stays the same.
    pub fn epoch(&self) -> u64 {
        self.shared.epoch.load(SeqCst)
    }

    /// Says that files may have changed, as they may whenever a test has run.
    pub fn begin_epoch(&self) {
        self.shared.real_folders.lock().clear();
        self.shared.epoch.fetch_add(1, SeqCst);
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
                let stamp = Stamp::at(&text::to_path(path), metadata);
                if !self.knows_hash(path, stamp) && !self.may_wait_for(stamp) {
                    return Ok(stamped(metadata, stamp));
                }
                let hash = self.shared.hashes.get(path, stamp, &|| false)?;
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
        if self.shared.real_folders.lock().contains(folder) {
            return true;
        }
        let real = fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir())
            && has_spelling(folder)
            && folder.parent().is_none_or(|up| self.is_real_folder(up));
        if real {
            self.shared.real_folders.lock().insert(folder.to_owned());
        }
        real
    }

    fn may_wait_for(&self, file: Stamp) -> bool {
        // A racy stamp would not show the next change.
        let is_needed = file.size < LARGE_BYTES || file.is_racy(SystemTime::now());
        let Some(mut patience) = self
            .patience
            .as_ref()
            .filter(|_| !is_needed)
            .map(Mutex::lock)
        else {
            return true;
        };
        if file.size <= patience.bytes_left && patience.granted.insert(file) {
            patience.bytes_left -= file.size;
        }
        patience.granted.contains(&file)
    }
}

fn stamped(file: &Metadata, stamp: Stamp) -> State {
    State::Stamped {
        mode: stamp::mode(file),
        size: file.len(),
        stamp: stamp.digest(),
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

    fn stamped(&self, path: &str) -> io::Result<State> {
        let file = text::to_path(path);
        match fs::symlink_metadata(&file) {
            Ok(found) if found.is_file() => Ok(stamped(&found, Stamp::at(&file, &found))),
            _ => self.state(path, &|_| Depth::Look),
        }
    }

    fn modified(&self, path: &str) -> io::Result<SystemTime> {
        fs::symlink_metadata(text::to_path(path))?.modified()
    }

    fn is_below_link(&self, path: &str) -> bool {
        let path = text::to_path(path);
        !has_spelling(&path) || path.parent().is_some_and(|up| !self.is_real_folder(up))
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

/// A listing gives each entry's type as well as its name, and on Windows its size and attributes.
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
        #[cfg(windows)]
        if kind.is_file() {
            line.extend(windows::as_listed(&entry)?);
        }
        entries.push(line);
    }
    entries.sort();
    Ok(sha256(&entries.concat()))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::symlink;

    use floodlit_inputs::Validator;

    use super::hashes::WORTH_REMEMBERING;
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

    /// Writes a large file, and waits until its stamp can be trusted.
    fn write_large(path: &Path, byte: u8) {
        fs::write(path, vec![byte; LARGE_BYTES as usize]).unwrap();
        while Stamp::of(&path.metadata().unwrap()).is_racy(SystemTime::now()) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn evidence_of(files: &Files, path: &Path) -> Evidence {
        Evidence {
            shared: collected(files, path).into(),
            ..Evidence::default()
        }
    }

    #[test]
    fn a_stamp_stands_in_until_its_own_version_is_hashed() {
        let folder = tempfile::tempdir().unwrap();
        let (path, files) = (folder.path().join("tool"), Files::default());
        let hasty = files.waiting_at_most(Duration::ZERO);
        let holds = |it: &Evidence| it.facts().all(|fact| fact.is_true_in(&files));
        write_large(&path, 1);
        let mut first = evidence_of(&hasty, &path);
        files.hash_stamped(&first, &|| true);
        files.fill_in_hashes(&mut first);
        assert!(first.stamped().count() == 1 && holds(&first));

        write_large(&path, 2);
        let mut second = evidence_of(&hasty, &path);
        files.hash_stamped(&first, &|| false);
        files.fill_in_hashes(&mut first);
        assert!(first.stamped().count() == 1 && !holds(&first));
        assert!(holds(&second));
        files.fill_in_hashes(&mut second);
        assert_eq!(second, evidence_of(&Files::default(), &path));
    }

    #[test]
    fn a_fact_whose_hash_was_not_waited_for_holds_once_it_is_known() {
        let folder = tempfile::tempdir().unwrap();
        let (path, files) = (folder.path().join("tool"), Files::default());
        write_large(&path, 1);
        let evidence = evidence_of(&files, &path);
        write_large(&path, 1);
        let validator = Validator::new(Arc::new(files.waiting_at_most(Duration::ZERO)));
        assert!(validator.check(&evidence).is_err());
        let patient = Validator::new(Arc::new(files.waiting_at_most(Duration::from_secs(1))));
        assert!(patient.check(&evidence).is_ok());
        assert!(validator.check(&evidence).is_ok());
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
