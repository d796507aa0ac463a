//! Which writes outside a test's scratch files leave it fit to be cached.
//!
//! A cached test writes nothing. So its facts must say that each such path is already as the test
//! would leave it, and that the test would go the same way from there. Two kinds of write allow that:
//! a path that the test made and removed again, and a file that it left in its working folder.

use std::fs::{self, Metadata, Permissions};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use floodlit_inputs::{Depth, Fact, Reason, State};
use floodlit_proto::{Attempt, Job, text};
use floodlit_store::{Files, Node, resolve};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Access, LARGEST_SOURCE, Seen, changed, fact_found};

const OWNER_MAY_WRITE: u32 = 0o200;
const ALL_MAY_MAKE_FILES: u32 = 0o333;

/// The paths that running attempts have written, each with its [`Write::is_contested`].
#[derive(Default)]
pub struct Writers(Mutex<FxHashMap<PathBuf, Weak<AtomicBool>>>);

impl Writers {
    fn enter(&self, path: &Path) -> Arc<AtomicBool> {
        let mut paths = self.0.lock();
        if let Some(is_contested) = paths.get(path).and_then(Weak::upgrade) {
            is_contested.store(true, SeqCst);
            return is_contested;
        }
        if paths.len() == paths.capacity() {
            paths.retain(|_, it| it.strong_count() > 0);
        }
        let is_contested = Arc::default();
        paths.insert(path.to_owned(), Arc::downgrade(&is_contested));
        is_contested
    }
}

/// What one attempt may write.
pub struct WritePolicy {
    /// `None` on a worker, whose files the client does not get, and whose folders have other owners.
    working_folder: Option<PathBuf>,
    writers: Arc<Writers>,
}

/// What an attempt did to one path.
pub(super) struct Write {
    /// Its first use of the path replaced all the content, and it never moved the file or set its mode.
    is_replacement: bool,
    /// The mode that the test last could have seen. A change through a descriptor shows only here.
    mode: Option<Permissions>,
    was_asked_for_times: bool,
    /// It may be there when the attempt ends.
    may_stay: bool,
    /// Another attempt wrote it meanwhile, so this one may have read what that one wrote.
    is_contested: Arc<AtomicBool>,
}

impl WritePolicy {
    pub fn new(job: &Job, attempt: &Attempt, writers: &Arc<Writers>) -> WritePolicy {
        let real = || resolve(&text::to_path(&job.directory), true, Node::at).whole_path();
        WritePolicy {
            working_folder: attempt.on_client.then(real),
            writers: Arc::clone(writers),
        }
    }

    /// Call it before the first write to `path`, which is in a folder with the state `folder`.
    /// `None` if no facts can stand for that write.
    pub(super) fn allow(
        &self,
        path: &Path,
        seen: &Seen,
        access: Access,
        folder: &State,
    ) -> Option<Write> {
        let is_contested = self.writers.enter(path);
        let may_stay = (self.working_folder.as_ref()).is_some_and(|it| path.starts_with(it));
        let is_allowed = match &seen.found {
            // A program that asks for a file's times may write it only because it is old.
            Ok(found) => may_stay && is_small_file(found) && seen.uses.asked_for_times.is_empty(),
            Err(_) => {
                self.working_folder.is_some()
                    || folder.mode() & ALL_MAY_MAKE_FILES == ALL_MAY_MAKE_FILES
            }
        };
        is_allowed.then_some(Write {
            is_replacement: access == Access::Overwrite && seen.depth.is_none(),
            mode: seen.found.as_ref().ok().map(Metadata::permissions),
            was_asked_for_times: false,
            may_stay,
            is_contested,
        })
    }
}

impl Write {
    pub fn note_later_use(&mut self, path: &Path, access: Access) {
        if self.is_replacement {
            let now = fs::symlink_metadata(path).ok();
            self.is_replacement = access != Access::Alter && self.has_kept_mode(now.as_ref());
            self.mode = now.as_ref().map(Metadata::permissions);
        }
        self.was_asked_for_times |= access == Access::Stat;
    }

    fn has_kept_mode(&self, now: Option<&Metadata>) -> bool {
        self.mode.is_none() || self.mode == now.map(Metadata::permissions)
    }

    /// The fact that stands for the write, once the attempt has ended. `before` is what it found.
    pub fn fact(&self, path: &Path, before: &Fact, files: &Files) -> Result<Fact, Reason> {
        let now = fs::symlink_metadata(path);
        if (now.as_ref()).is_ok_and(|it| !self.may_stay || !is_small_file(it)) {
            return Err(wrote_outside(path));
        }
        if self.is_contested.load(SeqCst) {
            return Err(changed(path));
        }
        let files = files.waiting_at_most(Duration::MAX);
        let after = fact_found(&files, path, &now, Depth::Read)?;
        let can_be_replaced = after.state.is_file()
            && after.state.mode() & OWNER_MAY_WRITE != 0
            && self.has_kept_mode(now.as_ref().ok());
        // Opening a file for writing may leave its old times, and no fact has those.
        let is_as_found = after == *before && !(self.was_asked_for_times && after.state.is_file());
        match is_as_found || self.is_replacement && can_be_replaced {
            true => Ok(after),
            false => Err(wrote_outside(path)),
        }
    }
}

fn is_small_file(found: &Metadata) -> bool {
    found.is_file() && found.len() <= LARGEST_SOURCE
}

pub(super) fn wrote_outside(path: &Path) -> Reason {
    Reason::WroteOutside(text::from_os(path))
}
