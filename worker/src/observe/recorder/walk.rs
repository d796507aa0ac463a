//! Follows a path that a call names, and notes each step while the call waits.

use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use floodlit_inputs::{Depth, Reason};
use floodlit_proto::{Kind, text};
use floodlit_store::{Node, kind_of, resolve};

use super::special_paths::{is_no_input, is_terminal_description, is_virtual};
use super::writes::{WritePolicy, wrote_outside};
use super::{Access, LARGEST_SOURCE, Notes, Recorder, changed, fact_found};

/// Past this a test is crawling a disk, and checking it would cost as much as running it.
const MOST_PATHS: usize = 200_000;

/// An attempt's recorder, with the RUN line that one thread is running.
#[derive(Clone)]
pub struct LineRecorder {
    pub recorder: Arc<Recorder>,
    pub(in crate::observe) line: Arc<AtomicUsize>,
}

impl LineRecorder {
    pub fn new(recorder: Arc<Recorder>) -> LineRecorder {
        let line = Arc::default();
        LineRecorder { recorder, line }
    }

    pub fn begin_line(&self, index: usize) {
        self.line.store(index, SeqCst);
    }

    /// Notes that `thread` named the absolute `path`. Returns the file that it leads to, if any.
    pub fn note(&self, path: &Path, follow: bool, access: Access, thread: i32) -> Option<PathBuf> {
        let mut state = self.recorder.state.lock();
        if state.seen.len() > MOST_PATHS {
            state.evidence.add_reason(Reason::TooManyPaths(MOST_PATHS));
            return None;
        }
        let mut walk = Walk {
            recorder: &self.recorder,
            state: &mut state,
            line: self.line.load(SeqCst),
            thread,
            inside_written: None,
        };
        // The steps alone do not show that it started in a folder of its own, and left.
        if walk.is_own(path) && path.components().any(|part| part == Component::ParentDir) {
            walk.state.footprint.touch(path, walk.line, false);
        }
        let resolved = resolve(path, follow, |step| walk.look(step));
        for crossed in &resolved.crossed {
            walk.arrive(crossed, Access::Look);
        }
        let whole = resolved.whole_path();
        if whole == resolved.path {
            walk.arrive(&whole, access);
        } else if access.only_reads() && !walk.found_something_at(&resolved.path) {
            // The whole path, so that a machine with more of its folders still agrees.
            walk.arrive(&whole, Access::Look);
            if walk.found_something_at(&whole) {
                walk.state.evidence.add_reason(changed(&resolved.path));
            }
        } else {
            walk.arrive(&resolved.path, Access::Look);
        }
        (whole == resolved.path).then_some(whole)
    }
}

struct Walk<'a> {
    recorder: &'a Recorder,
    state: &'a mut Notes,
    line: usize,
    thread: i32,
    /// A folder outside its scratch files that the test made, on the way.
    inside_written: Option<PathBuf>,
}

impl Walk<'_> {
    fn is_own(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        let mut prefixes =
            (self.recorder.scratch_prefixes.iter()).chain(&self.state.adopted_prefixes);
        prefixes.any(|prefix| bytes.starts_with(prefix))
            || (self.inside_written.as_ref()).is_some_and(|made| path.starts_with(made))
    }

    fn is_always_there(&self, folder: &Path) -> bool {
        self.recorder.is_always_there(folder)
            || self.state.adopted_folder.as_deref() == Some(folder)
    }

    fn found_something_at(&self, path: &Path) -> bool {
        let seen = self.state.seen.get(path.as_os_str());
        seen.is_some_and(|seen| kind_of(&seen.found) != Kind::Absent)
    }

    fn look(&mut self, path: &Path) -> Node {
        if self.is_own(path) {
            let is_first_use = self.state.footprint.touch(path, self.line, false);
            if is_first_use && self.recorder.is_cleaned(path) && fs::symlink_metadata(path).is_ok()
            {
                (self.state.evidence).add_reason(Reason::OldScratchFile(text::from_os(path)));
            }
            return Node::at(path);
        }
        if is_virtual(path) {
            return match path.to_str() {
                Some("/proc/self" | "/proc/thread-self") => {
                    Node::Link(self.thread.to_string().into())
                }
                _ => Node::at(path),
            };
        }
        let seen = self.state.see(path);
        if !seen.written {
            return seen.node.clone();
        }
        self.inside_written = Some(path.to_owned());
        Node::at(path)
    }

    fn arrive(&mut self, path: &Path, access: Access) {
        let writes = !access.only_reads();
        if self.is_own(path) {
            // A listing depends on all that is written below, so it keeps other lines out too.
            self.state.footprint.touch(path, self.line, writes);
            if let Some(seen) = self.state.seen.get_mut(path.as_os_str())
                && let Some(write) = &mut seen.write
            {
                write.note_later_use(path, access);
            }
            return;
        }
        if is_virtual(path) {
            let is_setting = path.starts_with("/proc/sys") || path.starts_with("/sys");
            if !is_no_input(path) || (is_setting && writes && access != Access::List) {
                self.state
                    .evidence
                    .add_reason(Reason::VirtualFile(text::from_os(path)));
            }
            return;
        }
        let seen = self.state.see(path);
        let kind = kind_of(&seen.found);
        match (access, kind) {
            (Access::Stat, Kind::File) => _ = seen.uses.asked_for_times.insert(self.thread),
            (Access::Read, Kind::File) => _ = seen.uses.opened.insert(self.thread),
            _ => {}
        }
        seen.reads +=
            u32::from(kind == Kind::File && !matches!(access, Access::Look | Access::Stat));
        let is_source = |found: &Metadata| found.is_file() && found.len() <= LARGEST_SOURCE;
        let access = match access {
            Access::Stat if seen.found.as_ref().is_ok_and(is_source) => Access::Read,
            Access::Stat => Access::Look,
            Access::Append => Access::Update,
            access => access,
        };
        // It may be put back before the attempt ends.
        if seen.depth.is_some()
            && !seen.written
            && !seen.is_still(path, &fs::symlink_metadata(path))
        {
            self.state.evidence.add_reason(changed(path));
        }
        let changes = match access {
            Access::Make => kind == Kind::Absent,
            Access::Overwrite | Access::Update => kind != Kind::Folder,
            Access::Alter => kind != Kind::Absent,
            _ => false,
        };
        let depth = match (access, kind) {
            (Access::Read | Access::Update, Kind::File) | (Access::List, _) => Depth::Read,
            _ => Depth::Look,
        };
        // `TERM` chose that file, and it is no part of the key.
        if access == Access::Read && kind == Kind::File && is_terminal_description(path) {
            (self.state.evidence).add_reason(Reason::Facility("the terminal's description"));
        }
        if kind == Kind::Other && access != Access::Look {
            self.state
                .evidence
                .add_reason(Reason::SpecialFile(text::from_os(path)));
        }
        if changes {
            self.begin_write(path, access, depth);
        } else if depth == Depth::Read || !self.is_always_there(path) {
            self.state.need(path, depth, false, &self.recorder.files);
        }
    }

    fn begin_write(&mut self, path: &Path, access: Access, depth: Depth) {
        let (files, folder) = (&self.recorder.files, path.parent().unwrap_or(path));
        let allow = |policy: &WritePolicy| {
            // The folder's mode decides whether the write succeeds.
            self.state.need(folder, Depth::Look, false, files);
            let folder = fact_found(files, folder, &self.state.see(folder).found, Depth::Look);
            policy.allow(path, self.state.see(path), access, &folder.ok()?.state)
        };
        let write = self.recorder.writes.as_ref().and_then(allow);
        if write.is_none() {
            self.state.evidence.add_reason(wrote_outside(path));
        }
        // Later reads go unnoticed, and may still meet the old content.
        let depth = if write.is_some() { Depth::Read } else { depth };
        self.state.need(path, depth, true, files);
        self.state.see(path).write = write;
    }
}
