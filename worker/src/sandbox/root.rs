//! Laying out inputs, as `fleet.proto` describes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use floodlit_inputs::{Fact, State};
use floodlit_proto::{Digest, Input, InputSet, Job, Kind, Observation, text};
use floodlit_store::Stamp;
use parking_lot::Mutex;

use super::changes::{Changes, Moment};
use super::container::{Container, Holder, Tenant};
use super::driver::SandboxError;
use super::entry::{Entry, Found};
use super::messages::HashedFile;
use super::platform::{self, Folder};

const MAX_PATH_BYTES: usize = 4096;
const MAX_FILE_BYTES: u64 = 8 << 30;
const LARGE_FILE_BYTES: u64 = 1 << 20;
const LEAST_FREE_BYTES: u64 = 16 << 20;
/// Without the set-user and set-group bits, for a file.
const FILE_MODE_BITS: u32 = 0o1777;

#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    /// No machine could lay it out.
    #[error("{0}")]
    Refused(String),
    /// This machine cannot, as with a full disk.
    #[error("{0}")]
    Fault(String),
}

/// A folder that accumulates inputs. Tests may be running in it, and may have made any link, so
/// none is ever followed. It is removed when dropped.
pub struct Root {
    folder: PathBuf,
    path: PathBuf,
    /// Each file that was laid out, and how it looked then.
    laid: Mutex<HashMap<String, (State, Found)>>,
    /// Locked across each change, so that a change is wholly before or after any moment.
    changes: Mutex<Changes>,
    hashed: Mutex<Vec<HashedFile>>,
    /// In a container the root is `/`, and only what this holds may be changed.
    tenant: Option<Tenant>,
}

impl Root {
    /// Makes `folder`, which must not exist.
    pub fn create(folder: &Path) -> io::Result<Root> {
        let root = Root::at(folder, folder.join("root"), None)?;
        let make = |parent: &Path, name, mode| {
            Folder::open(parent)?.put(name, &Found::Absent, &Entry::Folder { mode })
        };
        make(folder, "root", 0o755)?;
        for (name, mode) in [
            ("dev", 0o755),
            ("proc", 0o555),
            ("sys", 0o555),
            ("tmp", 0o1777),
        ] {
            make(&root.path, name, mode)?;
        }
        Ok(root)
    }

    /// As [`Root::create`], but in a `container` the folder serves only for staging.
    pub(crate) fn create_in(folder: &Path, container: Option<&Arc<Container>>) -> io::Result<Root> {
        match container {
            Some(container) => Root::at(folder, "/".into(), Some(Tenant::new(container.clone()))),
            None => Root::create(folder),
        }
    }

    fn at(folder: &Path, path: PathBuf, tenant: Option<Tenant>) -> io::Result<Root> {
        fs::create_dir(folder)?;
        Ok(Root {
            folder: folder.to_owned(),
            path,
            laid: Mutex::default(),
            changes: Mutex::default(),
            hashed: Mutex::default(),
            tenant,
        })
    }

    pub(super) fn tenant(&self) -> Option<&Tenant> {
        self.tenant.as_ref()
    }

    /// In a container, call it before [`Root::lay_out`]. Returns the run that is in the way, if any.
    pub(crate) fn claim(&self, set: &InputSet) -> io::Result<Option<Holder>> {
        let inputs = (set.inputs.iter()).filter(|it| !is_skipped(it) && fault(it).is_none());
        let make = |path: &str| {
            let mut changes = self.changes.lock();
            fs::create_dir(text::to_path(path))?;
            changes.record(path, &State::Folder { mode: 0o755 });
            Ok(())
        };
        (self.tenant.as_ref()).map_or(Ok(None), |tenant| tenant.claim(inputs, make))
    }

    /// As [`Root::claim`], for the folders that the executor makes for a job if they are missing.
    pub(crate) fn claim_folders(&self, job: &Job) -> io::Result<Option<Holder>> {
        let folder = |path| Input {
            path,
            kind: Kind::Folder.into(),
            ..Input::default()
        };
        let inputs = folders_of(job).map(folder).into();
        self.claim(&InputSet { inputs })
    }

    /// Waits until another run wants one of this one's folders, and returns since when.
    pub(crate) async fn wanted(&self) -> Instant {
        match &self.tenant {
            Some(tenant) => tenant.wanted().await,
            None => std::future::pending().await,
        }
    }

    /// What to [`enter`](super::enter).
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `fill` copies a blob into a new file, or returns false if it lacks it. Returns the blobs
    /// that were lacking; all else is in place, so a second call does only what is left.
    pub fn lay_out(
        &self,
        set: &InputSet,
        mut fill: impl FnMut(&Digest, &mut File) -> io::Result<bool>,
    ) -> Result<Vec<Digest>, LayoutError> {
        let relocated = cfg!(windows).then(|| super::relocation::below_root(set));
        let set = relocated.as_ref().unwrap_or(set);
        if let Some((input, fault)) = set.inputs.iter().find_map(|it| Some((it, fault(it)?))) {
            let path = text::display(&input.path);
            return Err(LayoutError::Refused(format!(
                "the input '{path:.200}' {fault}"
            )));
        }
        let mut laid = self.laid.lock();
        let mut lacking = Vec::new();
        let is_ours = |input: &&Input| self.tenant().is_none_or(|it| it.holds(&input.path));
        for input in set
            .inputs
            .iter()
            .filter(|it| !is_skipped(it))
            .filter(is_ours)
        {
            let placed = self.place(input, &mut laid, &mut fill).map_err(|error| {
                let text = format!("cannot lay out {}: {error}", text::display(&input.path));
                match error.kind() {
                    ErrorKind::NotADirectory
                    | ErrorKind::DirectoryNotEmpty
                    | ErrorKind::InvalidFilename
                    | ErrorKind::PermissionDenied => LayoutError::Refused(text),
                    _ => LayoutError::Fault(text),
                }
            });
            lacking.extend(placed?);
        }
        Ok(lacking)
    }

    /// On a full disk a test fails, or under `not` passes, for no reason of its own.
    pub fn check_room(&self) -> io::Result<()> {
        check_room_in(&self.folder)
    }

    /// Whether a test can work in `folder`, with its scratch files in `output`.
    pub(super) fn check_folders(&self, [folder, output]: &[String; 2]) -> Result<(), SandboxError> {
        let Some(tenant) = &self.tenant else {
            return Ok(self.check_room()?);
        };
        let path = text::to_path(folder);
        if !path.is_dir() && !tenant.holds(folder) {
            return Err(SandboxError::NoFolder(folder.to_owned()));
        }
        if !output.is_empty() && !tenant.may_use(output) {
            return Err(SandboxError::NotGiven(output.clone()));
        }
        let nearest = path.ancestors().find(|it| it.is_dir()).unwrap_or(&path);
        let folders = [&*self.folder, nearest, Path::new("/tmp")];
        Ok(folders.into_iter().try_for_each(check_room_in)?)
    }

    /// The large files that were laid out since the last call.
    pub(super) fn take_hashed(&self) -> Vec<HashedFile> {
        std::mem::take(&mut self.hashed.lock())
    }

    pub fn now(&self) -> Moment {
        self.changes.lock().now
    }

    /// Whether something that a test read was laid out after it started. Its observation is then
    /// not to be trusted.
    pub fn disturbed(&self, observation: &Observation, started: Moment) -> bool {
        let changes = self.changes.lock();
        changes.now > started
            && self
                .facts_as_laid_out(observation)
                .any(|it| changes.affect(&it, started))
    }

    /// Whether a test's facts include what a warm tool saw before inputs were laid out over it.
    /// The tool was started after `since`.
    pub fn outdates(&self, observation: &Observation, since: Moment) -> bool {
        let changes = self.changes.lock();
        self.facts_as_laid_out(observation)
            .any(|it| changes.contradict(&it, since))
    }

    fn facts_as_laid_out(&self, observation: &Observation) -> impl Iterator<Item = Fact> {
        let root = cfg!(windows).then(|| text::from_os(&self.path));
        facts(observation).filter_map(move |Fact { path, state }| {
            let path = match &root {
                Some(root) => super::relocation::as_laid_out(root, &path)?,
                None => path,
            };
            Some(Fact { path, state })
        })
    }

    /// Returns the blob that it lacks, if any.
    fn place(
        &self,
        input: &Input,
        laid: &mut HashMap<String, (State, Found)>,
        fill: &mut impl FnMut(&Digest, &mut File) -> io::Result<bool>,
    ) -> io::Result<Option<Digest>> {
        let Fact { path, state } = Fact::from(input.clone());
        let (above, name) = path.rsplit_once('/').unwrap_or_default();
        let (folder, name) = match (name, self.descend(above, state != State::Absent)) {
            ("", _) => (Folder::open(&self.folder)?, "root"),
            (_, Err(_)) if state == State::Absent => return Ok(None),
            (_, folder) => (folder?, name),
        };
        let found = folder.look(name)?;
        let staged = self.folder.join("staged");
        // The owner must be able to walk a folder, to lay out more in it.
        let folder_mode = input.mode & 0o7777 | 0o500;
        let entry = match (&state, &found) {
            (
                State::Special { .. }
                | State::Unknown
                | State::Stamped { .. }
                | State::Modified { .. }
                | State::Entered { .. },
                _,
            )
            | (State::Absent, Found::Absent | Found::Folder { .. }) => {
                return Ok(None);
            }
            (State::Absent, _) => Entry::Absent,
            (_, Found::Folder { mode }) if state.is_folder() && *mode == folder_mode => {
                return Ok(None);
            }
            (State::Folder { .. } | State::Listing { .. }, _) => {
                Entry::Folder { mode: folder_mode }
            }
            (State::Link { target }, Found::Link { target: had }) if target == had => {
                return Ok(None);
            }
            (State::Link { target }, _) => Entry::Link { target },
            (State::File { .. }, Found::File { mode, size, .. })
                if (*mode, *size) == (input.mode & FILE_MODE_BITS, input.size) =>
            {
                return Ok(None);
            }
            _ if laid
                .get(&path)
                .is_some_and(|it| it.0 == state && it.1 == found) =>
            {
                return Ok(None);
            }
            (State::File { size, .. } | State::Content { size, .. }, _) => {
                fs::remove_file(&staged).ok();
                let mut file = File::create_new(&staged)?;
                if let State::Content { hash, .. } = &state {
                    let digest = Digest::from_hash(hash, *size);
                    if !fill(&digest, &mut file)? {
                        return Ok(Some(digest));
                    }
                } else {
                    file.set_len(*size)?;
                }
                let modified = UNIX_EPOCH.checked_add(Duration::new(
                    input.modified_seconds,
                    input.modified_nanoseconds % 1_000_000_000,
                ));
                if let Some(modified) = modified.filter(|it| *it > UNIX_EPOCH) {
                    file.set_modified(modified)?;
                }
                platform::set_mode(&file, input.mode & FILE_MODE_BITS)?;
                Entry::File { staged: &staged }
            }
        };
        self.change(&path, &state, || folder.put(name, &found, &entry))?;
        (self.tenant.iter()).try_for_each(|tenant| tenant.note_placed(&path))?;
        if state.is_file() {
            let found = folder.look(name)?;
            self.hashed.lock().extend(self.vouch_for(input, &found));
            laid.insert(path.clone(), (state, found));
        }
        Ok(None)
    }

    /// A test's write would move the file's time to the present, so an old time shows there was none.
    fn vouch_for(&self, input: &Input, placed: &Found) -> Option<HashedFile> {
        let Found::File {
            stamp: [inode, ..],
            size: LARGE_FILE_BYTES..,
            ..
        } = placed
        else {
            return None;
        };
        let path = self.path.join(text::to_os(input.path.strip_prefix('/')?));
        let stamp = Stamp::of(&fs::symlink_metadata(path).ok()?);
        let [modified, changed] =
            [stamp.modified_ns, stamp.changed_ns].map(|it| it / 1_000_000_000);
        let is_untouched = modified as u64 == input.modified_seconds && modified + 2 < changed;
        (stamp.inode == *inode && is_untouched && !input.sha256.is_empty())
            .then(|| HashedFile::new(input.path.clone(), stamp, &input.sha256))
    }

    fn descend(&self, path: &str, make: bool) -> io::Result<Folder> {
        let mut folder = Folder::open(&self.path)?;
        let mut end = 0;
        for name in path.split('/').skip(1) {
            end += 1 + name.len();
            folder = match folder.descend(name) {
                Err(error) if make && error.kind() == ErrorKind::NotFound => {
                    let entry = Entry::Folder { mode: 0o755 };
                    let made = State::Folder { mode: 0o755 };
                    self.change(&path[..end], &made, || {
                        folder.put(name, &Found::Absent, &entry)
                    })?;
                    folder.descend(name)?
                }
                inner => inner?,
            };
        }
        Ok(folder)
    }

    fn change(
        &self,
        path: &str,
        to: &State,
        change: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut changes = self.changes.lock();
        changes.record(path, to);
        change()
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        if let Err(error) = platform::remove_tree(&self.folder) {
            tracing::warn!(%error, folder = %self.folder.display(), "cannot remove a run's files");
        }
    }
}

/// The job's working folder, and that of its scratch files.
pub(super) fn folders_of(job: &Job) -> [String; 2] {
    let output = job.scratch_base.rsplit_once('/').unwrap_or_default().0;
    [job.directory.clone(), output.to_owned()]
}

fn check_room_in(folder: &Path) -> io::Result<()> {
    match platform::free_bytes(folder)? < LEAST_FREE_BYTES {
        true => Err(io::Error::other("the worker's disk is full")),
        false => Ok(()),
    }
}

pub(super) fn facts(observation: &Observation) -> impl Iterator<Item = Fact> {
    let sets = observation.own.iter().chain(&observation.shared);
    sets.flat_map(|set| &set.inputs).cloned().map(Fact::from)
}

fn is_skipped(input: &Input) -> bool {
    input.kind() == Kind::Other
        || matches!(input.path.split('/').nth(1), Some("dev" | "proc" | "sys"))
}

fn fault(input: &Input) -> Option<&'static str> {
    let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('\0');
    let is_plain = (input.path.strip_prefix('/')).is_some_and(|it| it.split('/').all(is_name));
    let is_root = input.path == "/" && input.kind() == Kind::Folder;
    if !is_plain && !is_root {
        Some("must be an absolute path with no '.' or '..' in it")
    } else if input.path.len().max(input.target.len()) > MAX_PATH_BYTES {
        Some("is longer than 4,096 bytes")
    } else if input.kind() == Kind::Link && (input.target.is_empty() || input.target.contains('\0'))
    {
        Some("is a link with no valid target")
    } else if State::from(input) == State::Unknown {
        Some("has a malformed hash, or is of an unknown kind")
    } else if input.size > MAX_FILE_BYTES {
        Some("is larger than 8 GiB")
    } else {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
#[path = "root_tests.rs"]
mod tests;
