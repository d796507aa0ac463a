//! What a run knows of each program that its tests name.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use floodlit_proto::{Job, Kind, text};
use floodlit_store::Files;
use tokio::sync::watch;

use super::lock;
use super::parcel::{Packer, Parcel};
use super::programs::{Start, start_of};

/// While a tool is being learned, the tests let through double this often.
const WIDEN_EVERY: Duration = Duration::from_secs(2);
/// Linux's limit on scripts that are each other's interpreters.
const MOST_INTERPRETERS: usize = 4;

pub(crate) struct Tool {
    /// Where it is named and where it really is, and the same for its interpreters.
    pub places: Vec<PathBuf>,
    start: Arc<Parcel>,
    /// What its tests have turned out to need.
    lessons: Mutex<Option<Arc<Parcel>>>,
    /// Tests that name it.
    users: AtomicU32,
    /// Tests that have asked to go while it was not yet learned.
    scouts: AtomicU32,
    /// Whether a test of it has been seen through.
    learned: watch::Sender<bool>,
}

impl Tool {
    /// `None` if the file is no program.
    pub fn examine(program: &Path, job: &Job, files: &Files) -> Option<Tool> {
        let (mut packer, mut places) = (Packer::new(files), Vec::new());
        pack_program(&mut packer, program, job, &mut places).then(|| Tool {
            places,
            start: Arc::new(packer.finish()),
            lessons: Mutex::default(),
            users: AtomicU32::new(0),
            scouts: AtomicU32::new(0),
            learned: watch::Sender::new(false),
        })
    }

    pub fn count_user(&self) {
        self.users.fetch_add(1, Relaxed);
    }

    pub fn parcels(&self) -> impl Iterator<Item = Arc<Parcel>> + use<> {
        [Some(Arc::clone(&self.start)), lock(&self.lessons).clone()]
            .into_iter()
            .flatten()
    }
}

/// Adds a program with its loader and libraries, or its interpreter. False if it is no program.
pub(super) fn pack_program(
    packer: &mut Packer,
    program: &Path,
    job: &Job,
    places: &mut Vec<PathBuf>,
) -> bool {
    let library_path = job.env.get("LD_LIBRARY_PATH").map(String::as_str);
    let Some(found) = packer.read(program).filter(|it| it.kind() == Kind::File) else {
        return false;
    };
    let real = text::to_path(&found.path);
    let Some(start) = start_of(&real, library_path) else {
        return false;
    };
    places.extend([program.to_owned(), real]);
    match start {
        Start::Binary(None) => {}
        Start::Binary(Some(linked)) => {
            for folder in folders_in(job, "LD_LIBRARY_PATH") {
                packer.look(&folder);
            }
            let libraries = linked.libraries.into_iter().map(|(_, path)| path);
            for path in libraries.chain([linked.loader, "/etc/ld.so.cache".into()]) {
                packer.read(&path);
            }
        }
        Start::Script(_) if places.len() > 2 * MOST_INTERPRETERS => {}
        // After `/usr/bin/env` comes the name of the real interpreter.
        Start::Script(words) => {
            let search_path = folders_in(job, "PATH");
            for word in words.iter().map(|word| text::to_path(word)) {
                let mut candidates = search_path.iter().map(|it| it.join(&word));
                let interpreter = candidates.find(|path| path.is_file()).unwrap_or(word);
                pack_program(packer, &interpreter, job, places);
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
pub(super) async fn wait_for_scouts(tools: &[Arc<Tool>]) {
    // All tests wait in one order, so that no two wait for each other.
    let mut tools: Vec<&Arc<Tool>> = tools.iter().collect();
    tools.sort_by_key(|tool| Arc::as_ptr(tool));
    for tool in tools.into_iter().filter(|tool| !*tool.learned.borrow()) {
        let patience = WIDEN_EVERY * (tool.scouts.fetch_add(1, Relaxed) + 1).ilog2();
        let mut learned = tool.learned.subscribe();
        let _ = tokio::time::timeout(patience, learned.wait_for(|learned| *learned)).await;
    }
}

pub(super) fn mark_learned(tools: &[Arc<Tool>]) {
    for tool in tools {
        (tool.learned).send_if_modified(|learned| !std::mem::replace(learned, true));
    }
}

/// Which program missed a file is not known. It is taken to be a new one, or else the rarest, so
/// that Python's library does not travel with every test that uses FileCheck.
pub(super) fn teach(tools: &[Arc<Tool>], lesson: &Parcel) {
    let mut pupils: Vec<_> = tools.iter().filter(|it| !*it.learned.borrow()).collect();
    if pupils.is_empty() {
        pupils.extend(tools.iter().min_by_key(|tool| tool.users.load(Relaxed)));
    }
    for tool in pupils {
        let mut lessons = lock(&tool.lessons);
        let merged = Parcel::merged(lessons.as_deref().into_iter().chain([lesson]));
        *lessons = Some(Arc::new(merged));
    }
}
