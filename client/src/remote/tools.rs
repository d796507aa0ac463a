//! What a run knows of each program that its tests name.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use floodlit_proto::{Job, text};
use floodlit_store::Files;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::bundle::{BundleBuilder, InputBundle};
use super::programs::{Start, start_of};
use super::windows_imports::{is_program_or_library, libraries_of};

/// Until it is known what a tool needs, the number of its tests that are sent doubles this often.
const WIDEN_EVERY: Duration = Duration::from_secs(2);
/// Linux's limit on scripts that are each other's interpreters.
const MOST_INTERPRETERS: usize = 4;

pub(crate) struct Tool {
    /// Where it is named and where it really is, and the same for its interpreters.
    pub places: Vec<PathBuf>,
    start: Arc<InputBundle>,
    /// What its tests have turned out to need.
    missed_files: Mutex<Option<Arc<InputBundle>>>,
    /// Tests that name it.
    users: AtomicU32,
    /// Tests that have asked to be sent before it was known what the tool needs.
    waiting_tests: AtomicU32,
    /// Whether one of its tests has ended, so that it is known what the tool needs.
    is_known: watch::Sender<bool>,
}

impl Tool {
    /// `None` if the file is no program.
    pub fn examine(program: &Path, job: &Job, files: &Files) -> Option<Tool> {
        let (mut builder, mut places) = (BundleBuilder::new(files), Vec::new());
        add_program(&mut builder, program, job, &mut places).then(|| Tool {
            places,
            start: Arc::new(builder.finish()),
            missed_files: Mutex::default(),
            users: AtomicU32::new(0),
            waiting_tests: AtomicU32::new(0),
            is_known: watch::Sender::new(false),
        })
    }

    pub fn count_user(&self) {
        self.users.fetch_add(1, Relaxed);
    }

    pub fn bundles(&self) -> impl Iterator<Item = Arc<InputBundle>> + use<> {
        [
            Some(Arc::clone(&self.start)),
            self.missed_files.lock().clone(),
        ]
        .into_iter()
        .flatten()
    }
}

/// Adds a program with its loader and libraries, or its interpreter. False if it is no program.
pub(super) fn add_program(
    builder: &mut BundleBuilder,
    program: &Path,
    job: &Job,
    places: &mut Vec<PathBuf>,
) -> bool {
    let library_path = job.env.get("LD_LIBRARY_PATH").map(String::as_str);
    let Some(found) = builder.read(program).filter(|it| it.state.is_file()) else {
        return false;
    };
    let real = text::to_path(&found.path);
    if cfg!(windows) {
        let is_program = is_program_or_library(&real);
        if is_program {
            for library in libraries_of(&real, &folders_in(job, "PATH")) {
                builder.read(&library);
            }
            places.push(real);
        }
        return is_program;
    }
    let Some(start) = start_of(&real, library_path) else {
        return false;
    };
    places.extend([program.to_owned(), real]);
    match start {
        Start::Binary(None) => {}
        Start::Binary(Some(linked)) => {
            for folder in folders_in(job, "LD_LIBRARY_PATH") {
                builder.look(&folder);
            }
            let libraries = linked.libraries.into_iter().map(|(_, path)| path);
            for path in libraries.chain([linked.loader, "/etc/ld.so.cache".into()]) {
                builder.read(&path);
            }
        }
        Start::Script(_) if places.len() > 2 * MOST_INTERPRETERS => {}
        // After `/usr/bin/env` comes the name of the real interpreter.
        Start::Script(words) => {
            let search_path = folders_in(job, "PATH");
            for word in words.iter().map(|word| text::to_path(word)) {
                let mut candidates = search_path.iter().map(|it| it.join(&word));
                let interpreter = candidates.find(|path| path.is_file()).unwrap_or(word);
                add_program(builder, &interpreter, job, places);
            }
        }
    }
    true
}

pub(super) fn folders_in(job: &Job, variable: &str) -> Vec<PathBuf> {
    let list = job.env.get(variable).map(|list| text::to_os(list));
    list.iter().flat_map(std::env::split_paths).collect()
}

/// Holds a test back while others find out what its tools need, but not for long: the first may
/// be a slow one.
pub(super) async fn wait_for_first_tests(tools: &[Arc<Tool>]) {
    // All tests wait in one order, so that no two wait for each other.
    let mut tools: Vec<&Arc<Tool>> = tools.iter().collect();
    tools.sort_by_key(|tool| Arc::as_ptr(tool));
    for tool in tools.into_iter().filter(|tool| !*tool.is_known.borrow()) {
        let patience = WIDEN_EVERY * (tool.waiting_tests.fetch_add(1, Relaxed) + 1).ilog2();
        let mut is_known = tool.is_known.subscribe();
        let _ = tokio::time::timeout(patience, is_known.wait_for(|is_known| *is_known)).await;
    }
}

pub(super) fn mark_known(tools: &[Arc<Tool>]) {
    for tool in tools {
        (tool.is_known).send_if_modified(|is_known| !std::mem::replace(is_known, true));
    }
}

/// Which program missed a file is not known. It is taken to be a new one, or else the rarest, so
/// that Python's library does not travel with every test that uses FileCheck.
pub(super) fn add_missed_files(tools: &[Arc<Tool>], missed: &InputBundle) {
    let mut candidates: Vec<_> = tools.iter().filter(|it| !*it.is_known.borrow()).collect();
    if candidates.is_empty() {
        candidates.extend(tools.iter().min_by_key(|tool| tool.users.load(Relaxed)));
    }
    for tool in candidates {
        let mut missed_files = tool.missed_files.lock();
        let merged = InputBundle::merged(missed_files.as_deref().into_iter().chain([missed]));
        *missed_files = Some(Arc::new(merged));
    }
}
