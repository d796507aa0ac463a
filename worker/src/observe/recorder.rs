//! Turns the paths that an attempt names into its inputs.
//!
//! Each path is resolved while the call that names it waits, since a link may be gone later. What
//! is there is noted then, and must still be there when the attempt ends.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod special_paths;
mod walk;
mod writes;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use floodlit_inputs::{Depth, Evidence, Fact, Reason, State};
use floodlit_proto::{Job, Kind, text};
use floodlit_store::{Files, Node, Stamp, kind_of, resolve};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::footprint::Footprint;
use super::times::{TimeUses, order_in_time};
use crate::functions::{Entered, FunctionLog};
pub(super) use special_paths::is_virtual;
pub use walk::LineRecorder;
use writes::Write;
pub use writes::{WritePolicy, Writers};

/// The largest file that counts by content when only its times were asked for.
const LARGEST_SOURCE: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Look,
    /// A look that shows its times. Python, make and clang's modules take those for its content,
    /// and read what they once made of it. So here too it stands for reading.
    Stat,
    /// Opening for reading. A folder's names count only once they are listed.
    Read,
    List,
    /// Makes it if it is absent, and otherwise does nothing.
    Make,
    /// Makes it, or replaces all its content.
    Overwrite,
    /// Makes it, or changes it in a way that depends on what it held.
    Update,
    /// As `Update`, at its end only. Tests share logs in this way.
    Append,
    /// Removes or alters it if it exists, and otherwise does nothing.
    Alter,
    Connect,
}

impl Access {
    pub(super) fn only_reads(self) -> bool {
        use Access::{Connect, Look, Read, Stat};
        matches!(self, Look | Stat | Read | Connect)
    }
}

struct Seen {
    found: io::Result<Metadata>,
    stamp: Stamp,
    node: Node,
    /// `None` for a folder that was only passed through.
    depth: Option<Depth>,
    /// Described at once, where a stamp would not show a later change.
    early: Option<Fact>,
    /// The test wrote it, so from then on it is no input.
    written: bool,
    /// Set if it was written in a way that a fact may stand for.
    write: Option<Write>,
    uses: TimeUses,
    /// The times that it was opened or run, and how many of those only loaded its code.
    reads: u32,
    loads: u32,
}

#[derive(Default)]
struct Notes {
    seen: FxHashMap<OsString, Seen>,
    footprint: Footprint,
    /// Of work that was done once on behalf of many tests.
    shared_work: Vec<Arc<Evidence>>,
    /// It has only the reason, if there is one, until the attempt ends.
    evidence: Evidence,
    detached: bool,
    /// The folder and the prefixes of further scratch files, which a format has chosen.
    adopted_folder: Option<PathBuf>,
    adopted_prefixes: Vec<Vec<u8>>,
}

pub struct Recorder {
    /// `None` if no functions are recorded.
    pub function_log: Option<FunctionLog>,
    files: Arc<Files>,
    /// Any path that starts with these bytes is the test's own.
    scratch_prefixes: Vec<Vec<u8>>,
    /// The runner makes this folder, so it and those above it are always there.
    output_folder: Option<PathBuf>,
    /// What holds the temporary folders. Each run has another.
    temporary_roots: Vec<PathBuf>,
    /// `None` for work that is no test's own, which may write nowhere else.
    writes: Option<WritePolicy>,
    state: Mutex<Notes>,
    shared_work_is_stale: AtomicBool,
}

fn real(path: &Path) -> PathBuf {
    resolve(path, true, Node::at).whole_path()
}

/// How the paths of the scratch files with this base start.
fn prefixes_of(base: PathBuf) -> [Vec<u8>; 2] {
    let base = base.into_os_string().into_encoded_bytes();
    [".tmp", ".script"].map(|end| [&base, end.as_bytes()].concat())
}

fn changed(path: &Path) -> Reason {
    Reason::Changed(text::from_os(path))
}

fn fact_found(
    files: &Files,
    path: &Path,
    found: &io::Result<Metadata>,
    depth: Depth,
) -> Result<Fact, Reason> {
    let path = text::from_os(path);
    let fact = files.fact_found(&path, found, depth);
    fact.map_err(|error| Reason::Unreadable {
        path,
        cause: error.to_string(),
    })
}

impl Notes {
    /// Whether every use of the file, by the test or on its behalf, was a load that was recorded.
    fn only_ran(&self, entered: &Entered) -> bool {
        let path = &entered.fact.path;
        let seen = self.seen.get(&*text::to_os(path));
        let (reads, loads) = seen.map_or((0, 0), |it| (it.reads, it.loads));
        let is_recorded_by = |work: &Arc<Evidence>| {
            let mut read = work
                .facts()
                .filter(|it| it.path == *path && it.state.depth() == Depth::Read);
            read.all(|file| work.functions_entered(file).is_some())
        };
        [reads, loads] == [entered.loads; 2] && self.shared_work.iter().all(is_recorded_by)
    }

    fn see(&mut self, path: &Path) -> &mut Seen {
        self.seen.entry(path.into()).or_insert_with(|| {
            let found = fs::symlink_metadata(path);
            let node = match kind_of(&found) {
                Kind::Folder => Node::Folder,
                Kind::Link => Node::at(path),
                _ => Node::End,
            };
            Seen {
                stamp: (found.as_ref()).map_or(Stamp::default(), |it| Stamp::at(path, it)),
                found,
                node,
                depth: None,
                early: None,
                written: false,
                write: None,
                uses: TimeUses::default(),
                reads: 0,
                loads: 0,
            }
        })
    }

    fn need(&mut self, path: &Path, depth: Depth, about_to_change: bool, files: &Files) {
        let seen = self.see(path);
        if seen.written || (seen.depth >= Some(depth) && !about_to_change) {
            return;
        }
        let depth = seen.depth.map_or(depth, |had| had.max(depth));
        seen.depth = Some(depth);
        seen.written = about_to_change;
        let stamp_is_blind =
            |found: &Metadata| found.is_dir() || seen.stamp.is_racy(SystemTime::now());
        if about_to_change
            || (depth == Depth::Read && seen.found.as_ref().is_ok_and(stamp_is_blind))
        {
            match fact_found(files, path, &seen.found, depth) {
                Ok(fact) => seen.early = Some(fact),
                Err(reason) => self.evidence.add_reason(reason),
            }
        }
    }
}

impl Seen {
    fn is_still(&self, path: &Path, now: &io::Result<Metadata>) -> bool {
        let (Ok(then), Ok(now)) = (&self.found, now) else {
            return kind_of(&self.found) == kind_of(now);
        };
        // A folder's stamp moves with every temporary file that anyone makes in it.
        let only_mode_counts = then.is_dir() && now.is_dir() && self.depth != Some(Depth::Read);
        then.permissions() == now.permissions()
            && (only_mode_counts || self.stamp == Stamp::at(path, now))
    }

    /// The fact, provided that it is still what the test found.
    fn into_fact(self, path: &Path, depth: Depth, files: &Files) -> Result<Fact, Reason> {
        if self.written {
            return self.early.ok_or(Reason::NotRecorded);
        }
        let now = fs::symlink_metadata(path);
        // What was described by its content can only be compared with its content.
        let patient = (self.early.as_ref()).map(|_| files.waiting_at_most(Duration::MAX));
        let fact = fact_found(patient.as_ref().unwrap_or(files), path, &now, depth)?;
        let is_unchanged =
            self.is_still(path, &now) && self.early.is_none_or(|early| early == fact);
        is_unchanged.then_some(fact).ok_or_else(|| changed(path))
    }
}

impl Recorder {
    /// `own_folders` hold only what the observed work itself puts there.
    pub fn new(files: Arc<Files>, job: Option<&Job>, own_folders: Vec<PathBuf>) -> Arc<Recorder> {
        Recorder::with_functions(files, job, own_folders, None)
    }

    pub fn of_attempt(
        files: Arc<Files>,
        job: &Job,
        own_folders: Vec<PathBuf>,
        function_log: Option<FunctionLog>,
        writes: WritePolicy,
    ) -> Arc<Recorder> {
        Arc::new(Recorder {
            writes: Some(writes),
            ..Recorder::build(files, Some(job), own_folders, function_log)
        })
    }

    pub fn with_functions(
        files: Arc<Files>,
        job: Option<&Job>,
        own_folders: Vec<PathBuf>,
        function_log: Option<FunctionLog>,
    ) -> Arc<Recorder> {
        Arc::new(Recorder::build(files, job, own_folders, function_log))
    }

    fn build(
        files: Arc<Files>,
        job: Option<&Job>,
        own_folders: Vec<PathBuf>,
        function_log: Option<FunctionLog>,
    ) -> Recorder {
        let bytes = |path: PathBuf| path.into_os_string().into_encoded_bytes();
        let own_folders: Vec<_> = own_folders.iter().map(|folder| real(folder)).collect();
        let parents = own_folders.iter().filter_map(|folder| folder.parent());
        let temporary_roots = parents.map(Path::to_owned).collect();
        let mut scratch_prefixes: Vec<_> = own_folders.into_iter().map(bytes).collect();
        let base = job.map(|job| text::to_path(&job.scratch_base));
        let mut output_folder = None;
        if let Some((folder, name)) = base.as_ref().and_then(|b| b.parent().zip(b.file_name())) {
            scratch_prefixes.extend(prefixes_of(output_folder.insert(real(folder)).join(name)));
        }
        let results_file = job.map(|it| &it.results_file).filter(|it| !it.is_empty());
        scratch_prefixes.extend(results_file.map(|it| bytes(real(&text::to_path(it)))));
        Recorder {
            writes: None,
            function_log,
            files,
            scratch_prefixes,
            output_folder,
            temporary_roots,
            state: Mutex::default(),
            shared_work_is_stale: AtomicBool::new(false),
        }
    }

    #[cfg(windows)]
    pub(super) fn for_shared_work(&self) -> Arc<Recorder> {
        Recorder::new(Arc::clone(&self.files), None, Vec::new())
    }

    fn is_always_there(&self, folder: &Path) -> bool {
        (self.output_folder.as_ref()).is_some_and(|output| output.starts_with(folder))
            || self.temporary_roots.iter().any(|root| root == folder)
    }

    /// Whether it is one of the `%t` files that are removed before an attempt. Another run may have
    /// made it since this run listed the folder.
    fn is_cleaned(&self, path: &Path) -> bool {
        path.parent() == self.output_folder.as_deref()
            && text::from_os(path.file_name().unwrap_or_default()).contains(".tmp")
    }

    /// Counts the `%t` files of a second `base` as scratch files, unless the test has used one. If
    /// this returns true, the caller must make their folder and remove them.
    pub fn adopt_scratch_files(&self, base: &Path) -> bool {
        let (base, mut state) = (real(base), self.state.lock());
        let prefixes = prefixes_of(base.clone());
        let is_scratch = |path: &OsString| {
            let bytes = path.as_encoded_bytes();
            prefixes.iter().any(|it| bytes.starts_with(it))
        };
        // lit resolves `%t` for its substitutions, which looks at that path and at its folder.
        let was_only_looked_at = |seen: &Seen| !seen.written && seen.depth < Some(Depth::Read);
        let is_used = |(path, seen): (&OsString, &Seen)| {
            is_scratch(path) && !(was_only_looked_at(seen) && seen.found.is_err())
        };
        let is_free = state.adopted_folder.is_none() && !state.seen.iter().any(is_used);
        if is_free {
            let is_folder = |path: &OsString, seen: &Seen| {
                Some(Path::new(path)) == base.parent() && !matches!(seen.node, Node::Link(_))
            };
            state.seen.retain(|path, seen| {
                !(is_scratch(path) || is_folder(path, seen) && was_only_looked_at(seen))
            });
            state.adopted_folder = base.parent().map(Path::to_owned);
            state.adopted_prefixes = prefixes.into();
        }
        is_free
    }

    pub fn add_reason(&self, reason: Reason) {
        self.state.lock().evidence.add_reason(reason);
    }

    /// Whether the file at a resolved path is an input that has been opened or run.
    pub fn has_read(&self, path: &Path) -> bool {
        let state = self.state.lock();
        (state.seen.get(path.as_os_str())).is_some_and(|it| it.reads > 0 && !it.written)
    }

    /// Says that the read which was just noted only loads code. Returns whether the file is an input.
    pub fn count_as_load(&self, path: &Path) -> bool {
        let mut state = self.state.lock();
        let seen = state
            .seen
            .get_mut(path.as_os_str())
            .filter(|it| it.reads > 0 && !it.written);
        seen.map(|it| it.loads += 1).is_some()
    }

    /// Adds the evidence of work that was done once on behalf of many tests.
    pub fn add_shared_work(&self, work: &Arc<Evidence>) {
        let shared_work = &mut self.state.lock().shared_work;
        if !shared_work.iter().any(|had| Arc::ptr_eq(had, work)) {
            shared_work.push(Arc::clone(work));
        }
    }

    /// After [`finish`](Recorder::finish): whether such work had seen a file that has changed since.
    pub fn had_stale_shared_work(&self) -> bool {
        self.shared_work_is_stale.load(SeqCst)
    }

    pub fn note_detached(&self) {
        self.state.lock().detached = true;
    }

    /// Whether a process made a group or session of its own.
    pub fn saw_detaching(&self) -> bool {
        self.state.lock().detached
    }

    /// Whether the work wrote or listed its own folders, or looked at an `is_meant` path in them.
    pub fn touched_own(&self, is_meant: impl Fn(&Path) -> bool) -> bool {
        let state = self.state.lock();
        let mut paths = state.footprint.paths();
        paths.any(|(path, written)| written || is_meant(path))
    }

    pub fn lines_are_apart(&self) -> bool {
        let state = self.state.lock();
        let depth = |folder: &Path| state.seen.get(folder.as_os_str())?.depth;
        // The footprint does not have the first write to a path outside the scratch files.
        !state.seen.values().any(|it| it.written)
            && (state.footprint).lines_are_apart(|folder| depth(folder) == Some(Depth::Read))
    }

    /// Without a job, every fact is a shared one.
    pub fn finish(&self, job: Option<&Job>) -> Evidence {
        let mut notes = std::mem::take(&mut *self.state.lock());
        let (mut evidence, mut states) = (std::mem::take(&mut notes.evidence), BTreeMap::new());
        let unwritten = notes.seen.iter().filter(|(_, it)| !it.written);
        let files = unwritten
            .filter_map(|(path, it)| Some((Path::new(path), it.found.as_ref().ok()?, &it.uses)));
        let mut order = order_in_time(files);
        let entered = self.function_log.iter().flat_map(FunctionLog::entered);
        let entered: Vec<_> = entered
            .filter(|it| notes.only_ran(it))
            .map(|it| it.fact)
            .collect();
        for (path, mut seen) in notes.seen {
            let Some(depth) = seen.depth else { continue };
            if let (Some(write), Some(before)) = (&seen.write, &seen.early) {
                match write.fact(Path::new(&path), before, &self.files) {
                    Ok(after) => seen.early = Some(after),
                    Err(reason) => evidence.add_reason(reason),
                }
            }
            match seen.into_fact(Path::new(&path), depth, &self.files) {
                Ok(fact) => _ = states.insert(fact.path, fact.state),
                Err(reason) => evidence.add_reason(reason),
            }
        }
        for work in notes.shared_work {
            if let Some(reason) = &work.reason {
                evidence.add_reason(Reason::OfSharedWork(Box::new(reason.clone())));
            }
            for fact @ Fact { path, state } in work.facts() {
                if state.is_addition() {
                    order.extend(matches!(state, State::Modified { .. }).then(|| fact.clone()));
                    continue;
                }
                let had = states.entry(path.clone()).or_insert_with(|| state.clone());
                let filled_in;
                let mut state = state;
                if !had.agrees_with(state) {
                    // One of the two may be from before the file was hashed.
                    *had = self.files.with_known_hash(path, had);
                    filled_in = self.files.with_known_hash(path, state);
                    state = &filled_in;
                }
                if !had.agrees_with(state) {
                    evidence.add_reason(Reason::ChangedDuringRun(path.clone()));
                    self.shared_work_is_stale.store(true, SeqCst);
                } else if had.depth() < state.depth() {
                    had.clone_from(state);
                }
            }
        }
        let facts = states.into_iter().map(|(path, state)| Fact { path, state });
        let facts = facts.chain(order).chain(entered);
        match job {
            Some(job) => Evidence {
                reason: evidence.reason,
                ..Evidence::of(job, facts)
            },
            None => Evidence {
                shared: facts.collect(),
                ..evidence
            },
        }
    }
}
