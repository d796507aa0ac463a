//! Laying out inputs, as `fleet.proto` describes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use floodlit_proto::{Digest, Input, InputSet, Kind, Observation, lock, text};

use super::changes::{Changes, Moment};
use super::platform::{self, Folder};

const MAX_PATH_BYTES: usize = 4096;
const MAX_FILE_BYTES: u64 = 8 << 30;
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

/// What is at a name.
#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Found {
    Absent,
    /// The stamp differs once the file has been written to.
    File {
        mode: u32,
        size: u64,
        stamp: [u64; 3],
    },
    Folder {
        mode: u32,
    },
    Link {
        target: String,
    },
    Other,
}

/// What is to be at a name.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Entry<'a> {
    Absent,
    File { staged: &'a Path },
    Folder { mode: u32 },
    Link { target: &'a str },
}

/// A folder that accumulates inputs. Tests may be running in it, and may have made any link, so
/// none is ever followed. It is removed when dropped.
pub struct Root {
    folder: PathBuf,
    path: PathBuf,
    /// The hash of each file that was laid out, and how it looked then.
    laid: Mutex<HashMap<String, (Vec<u8>, Found)>>,
    /// Locked across each change, so that a change is wholly before or after any moment.
    changes: Mutex<Changes>,
}

impl Root {
    /// Makes `folder`, which must not exist.
    pub fn create(folder: &Path) -> io::Result<Root> {
        fs::create_dir(folder)?;
        let root = Root {
            folder: folder.to_owned(),
            path: folder.join("root"),
            laid: Mutex::default(),
            changes: Mutex::default(),
        };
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
        let mut laid = lock(&self.laid);
        let mut lacking = Vec::new();
        for input in set.inputs.iter().filter(|input| !is_skipped(input)) {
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
        match platform::free_bytes(&self.folder)? < LEAST_FREE_BYTES {
            true => Err(io::Error::other("the worker's disk is full")),
            false => Ok(()),
        }
    }

    pub fn now(&self) -> Moment {
        lock(&self.changes).now
    }

    /// Whether something that a test read was laid out after it started. Its observation is then
    /// not to be trusted.
    pub fn disturbed(&self, observation: &Observation, started: Moment) -> bool {
        let changes = lock(&self.changes);
        let sets = observation.own.iter().chain(&observation.shared);
        changes.now > started
            && sets
                .flat_map(|set| &set.inputs)
                .any(|it| changes.affect(it, started))
    }

    /// Whether a test was charged with what a warm tool saw before inputs were laid out over it.
    /// The tool was started after `since`.
    pub fn outdates(&self, observation: &Observation, since: Moment) -> bool {
        let changes = lock(&self.changes);
        let sets = observation.own.iter().chain(&observation.shared);
        (sets.flat_map(|set| &set.inputs)).any(|it| changes.contradict(it, since))
    }

    /// Returns the blob that it lacks, if any.
    fn place(
        &self,
        input: &Input,
        laid: &mut HashMap<String, (Vec<u8>, Found)>,
        fill: &mut impl FnMut(&Digest, &mut File) -> io::Result<bool>,
    ) -> io::Result<Option<Digest>> {
        let (above, name) = input.path.rsplit_once('/').unwrap_or_default();
        let (folder, name) = match (name, self.descend(above, input.kind() != Kind::Absent)) {
            ("", _) => (Folder::open(&self.folder)?, "root"),
            (_, Err(_)) if input.kind() == Kind::Absent => return Ok(None),
            (_, folder) => (folder?, name),
        };
        let found = folder.look(name)?;
        let staged = self.folder.join("staged");
        // The owner must be able to walk a folder, to lay out more in it.
        let folder_mode = input.mode & 0o7777 | 0o500;
        let entry = match (input.kind(), &found) {
            (Kind::Other, _) | (Kind::Absent, Found::Absent | Found::Folder { .. }) => {
                return Ok(None);
            }
            (Kind::Absent, _) => Entry::Absent,
            (Kind::Folder, Found::Folder { mode }) if *mode == folder_mode => return Ok(None),
            (Kind::Folder, _) => Entry::Folder { mode: folder_mode },
            (Kind::Link, Found::Link { target }) if *target == input.target => return Ok(None),
            (Kind::Link, _) => Entry::Link {
                target: &input.target,
            },
            (Kind::File, Found::File { mode, size, .. })
                if (*mode, *size) == (input.mode & FILE_MODE_BITS, input.size)
                    && (input.sha256.is_empty()
                        || laid
                            .get(&input.path)
                            .is_some_and(|it| it.0 == input.sha256 && it.1 == found)) =>
            {
                return Ok(None);
            }
            (Kind::File, _) => {
                fs::remove_file(&staged).ok();
                let mut file = File::create_new(&staged)?;
                if input.sha256.is_empty() {
                    file.set_len(input.size)?;
                } else {
                    let digest = Digest::from_hash(&input.sha256, input.size);
                    if !fill(&digest, &mut file)? {
                        return Ok(Some(digest));
                    }
                }
                let modified = UNIX_EPOCH.checked_add(Duration::from_secs(input.modified_seconds));
                if let Some(modified) = modified.filter(|it| *it > UNIX_EPOCH) {
                    file.set_modified(modified)?;
                }
                platform::set_mode(&file, input.mode & FILE_MODE_BITS)?;
                Entry::File { staged: &staged }
            }
        };
        self.change(input.clone(), || folder.put(name, &found, &entry))?;
        if input.kind() == Kind::File {
            laid.insert(
                input.path.clone(),
                (input.sha256.clone(), folder.look(name)?),
            );
        }
        Ok(None)
    }

    fn descend(&self, path: &str, make: bool) -> io::Result<Folder> {
        let mut folder = Folder::open(&self.path)?;
        let mut end = 0;
        for name in path.split('/').skip(1) {
            end += 1 + name.len();
            folder = match folder.descend(name) {
                Err(error) if make && error.kind() == ErrorKind::NotFound => {
                    let entry = Entry::Folder { mode: 0o755 };
                    let made = Input {
                        path: path[..end].to_owned(),
                        kind: Kind::Folder.into(),
                        mode: 0o755,
                        ..Input::default()
                    };
                    self.change(made, || folder.put(name, &Found::Absent, &entry))?;
                    folder.descend(name)?
                }
                inner => inner?,
            };
        }
        Ok(folder)
    }

    fn change(&self, to: Input, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut changes = lock(&self.changes);
        changes.record(to);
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
    } else if !matches!(input.sha256.len(), 0 | 32) {
        Some("has a malformed hash")
    } else if input.size > MAX_FILE_BYTES {
        Some("is larger than 8 GiB")
    } else {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
#[path = "root_tests.rs"]
mod tests;
