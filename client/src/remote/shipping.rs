//! Guessing what a test needs elsewhere, and correcting the guess by what it was seen to miss.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use floodlit_inputs::{Depth, Evidence, Fact, State};
use floodlit_lit_compat::syntax::named_paths;
use floodlit_proto::{Job, Sha256, text};
use floodlit_store::{Files, History};
use parking_lot::Mutex;

use super::bundle::{BundleBuilder, FileToShip, InputBundle, is_plain, modified};
use super::privacy::Privacy;
use super::tools::{Tool, add_missed_files, add_program, folders_in};
use super::windows_paths::{paths_to_move, take_system_for_ours};

const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
const EXECUTABLE: u32 = 0o111;
/// Of a folder that a test listed.
const MOST_LISTED: usize = 50_000;

/// How much of a folder is sent on the chance that it is needed.
#[derive(Clone, Copy)]
struct Reach {
    levels: u32,
    /// A larger folder is passed over.
    entries: usize,
    /// A larger file goes without its content.
    file_bytes: u64,
}

const NAMED_FOLDER: Reach = Reach {
    levels: u32::MAX,
    entries: 2000,
    file_bytes: 16 << 20,
};
/// Two levels take in a library with its packages. Python gives up at the first that it misses.
const NEAR_A_MISS: Reach = Reach {
    levels: 2,
    entries: 400,
    file_bytes: 2 << 20,
};
const REACH_PATHS: usize = 5000;
const REACH_BYTES: u64 = 64 << 20;

/// Works out each value once, while others wait for it.
pub(super) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Memo(Mutex::default())
    }

    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let cell = Arc::clone(self.0.lock().entry(key).or_default());
        cell.get_or_init(make).clone()
    }
}

/// What goes with one test.
pub(super) struct Shipment {
    pub tools: Vec<Arc<Tool>>,
    /// The bundles that it shares with other tests, beside those of its tools.
    shared: Vec<Arc<InputBundle>>,
    pub own: Arc<InputBundle>,
    /// History has all that it read on its last pass.
    pub is_known: bool,
    /// It has whole folders, since reads cannot be observed.
    pub is_whole: bool,
    /// The inputs that the commands name, if a pass with whole folders may be cached by those.
    pub declared: Option<Evidence>,
    /// The paths that a Windows worker moves.
    pub whole_paths: Vec<String>,
    /// Paths that it has been corrected for, each with the depth.
    corrected: BTreeSet<(String, Depth)>,
}

impl Shipment {
    pub fn whole(
        shared: Vec<Arc<InputBundle>>,
        paths: Vec<String>,
        declared: Option<Evidence>,
    ) -> Shipment {
        Shipment {
            tools: Vec::new(),
            shared,
            own: Arc::new(InputBundle::merged([])),
            is_known: true,
            is_whole: true,
            declared,
            whole_paths: paths,
            corrected: BTreeSet::new(),
        }
    }

    pub fn has_links(&self) -> bool {
        let mut bundles = self.shared().into_iter().chain([Arc::clone(&self.own)]);
        bundles.any(|bundle| bundle.files.values().any(FileToShip::is_link))
    }

    pub fn shared(&self) -> Vec<Arc<InputBundle>> {
        let tools = self.tools.iter().flat_map(|tool| tool.bundles());
        tools.chain(self.shared.iter().cloned()).collect()
    }
}

/// The facts of a remote attempt that are not true on this machine.
pub(super) struct Mismatches<'a> {
    pub own: Vec<&'a Fact>,
    pub shared: Vec<&'a Fact>,
}

impl Mismatches<'_> {
    pub fn all(&self) -> impl Iterator<Item = &Fact> {
        self.own.iter().chain(&self.shared).copied()
    }
}

pub(super) struct InputShipper {
    files: Arc<Files>,
    /// The suites' source and output folders.
    suites: Vec<PathBuf>,
    /// By path and `LD_LIBRARY_PATH`.
    tools: Memo<(PathBuf, Option<String>), Option<Arc<Tool>>>,
    folders: Memo<String, Arc<InputBundle>>,
    /// By the digest of the set in history, and those of the tools that cover part of it.
    remembered: Memo<(Sha256, Vec<String>), Arc<InputBundle>>,
}

impl InputShipper {
    pub fn new(files: Arc<Files>, suites: impl Iterator<Item = PathBuf>) -> InputShipper {
        InputShipper {
            files,
            suites: suites
                .map(|it| dunce::canonicalize(&it).unwrap_or(it))
                .collect(),
            tools: Memo::new(),
            folders: Memo::new(),
            remembered: Memo::new(),
        }
    }

    /// `None` if its last pass depended on more than files, so that none elsewhere would stand.
    pub fn guess(&self, job: &Job, history: Option<&History>, id: &str) -> Option<Shipment> {
        let past = history.and_then(|history| Some((history, history.trace(id)?)));
        if let Some((_, trace)) = past.as_ref().filter(|it| !it.1.uncacheable.is_empty()) {
            tracing::debug!(test = job.name, trace.uncacheable, "it stays here");
            return None;
        }
        let is_known = past.is_some();
        let mut own = BundleBuilder::new(&self.files);
        let (mut tools, mut shared) = (Vec::<Arc<Tool>>::new(), Vec::new());
        let output_folder = text::to_path(&job.scratch_base).with_file_name("");
        for folder in [text::to_path(&job.directory), output_folder] {
            own.look(&folder);
        }
        let mut seen = HashSet::new();
        for path in named_paths(job).filter(|path| seen.insert(path.clone())) {
            if let Some(tool) = self.tool(&path, job) {
                tool.count_user();
                tools.push(tool);
            } else if let Some(found) = own.read(&path)
                && found.state.is_folder()
                && !is_known
            {
                shared.extend(self.named_folder(found));
            }
        }
        if let Some((history, trace)) = past {
            let load = |digest| Fact::from_set(history.input_set(digest).unwrap_or_default());
            add_earlier_inputs(&mut own, &load(&trace.inputs.own));
            let starts: Vec<_> = tools.iter().flat_map(|it| it.bundles().next()).collect();
            let names = starts.iter().map(|it| it.digest.hash.clone()).collect();
            let rest = self.remembered.get((trace.inputs.shared, names), || {
                let mut set = load(&trace.inputs.shared);
                set.retain(|input| {
                    is_listing(input)
                        || !starts
                            .iter()
                            .any(|start| start.files.contains_key(&input.path))
                });
                let mut builder = BundleBuilder::new(&self.files);
                add_earlier_inputs(&mut builder, &set);
                Arc::new(builder.finish())
            });
            shared.push(rest);
        }
        Some(Shipment {
            tools,
            shared,
            own: Arc::new(own.finish()),
            is_known,
            is_whole: false,
            declared: None,
            whole_paths: Vec::from_iter(
                cfg!(windows)
                    .then(|| paths_to_move(job))
                    .into_iter()
                    .flatten(),
            ),
            corrected: BTreeSet::new(),
        })
    }

    pub fn take_system_for_ours(&self, evidence: &mut Evidence) {
        take_system_for_ours(evidence, &self.files);
    }

    /// Adds what is really at the paths. False if all that has been tried.
    pub fn correct(&self, shipment: &mut Shipment, job: &Job, wrong: &Mismatches) -> bool {
        let tried = shipment.corrected.len();
        (shipment.corrected).extend(wrong.all().map(|it| (it.path.clone(), it.state.depth())));
        if shipment.corrected.len() == tried {
            return false;
        }
        let programs = shipment.tools.iter().flat_map(|tool| &tool.places);
        let beside = programs.filter_map(|program| Some(program.parent()?.to_owned()));
        let searched = SEARCH_PATHS
            .into_iter()
            .flat_map(|name| folders_in(job, name));
        let privacy = Privacy::new(&self.suites, beside.chain(searched));
        if !wrong.shared.is_empty() {
            let missed = self.as_it_is_here(&wrong.shared, job, &privacy);
            add_missed_files(&shipment.tools, &missed);
            shipment.shared.push(Arc::new(missed));
        }
        let own = self.as_it_is_here(&wrong.own, job, &privacy);
        shipment.own = Arc::new(InputBundle::merged([&*shipment.own, &own]));
        true
    }

    fn as_it_is_here(&self, wrong: &[&Fact], job: &Job, privacy: &Privacy) -> InputBundle {
        let mut builder = BundleBuilder::new(&self.files);
        let mut near = HashSet::new();
        for seen in wrong {
            let Some(found) = builder.look(&text::to_path(&seen.path)) else {
                continue;
            };
            let path = text::to_path(&found.path);
            match found.state.outline() {
                _ if !privacy.allows(&found) => {}
                State::File { mode, .. } => {
                    builder.read(&path);
                    if mode & EXECUTABLE != 0 || found.path.contains(".so") {
                        add_program(&mut builder, &path, job, &mut Vec::new());
                    }
                    near.extend(path.parent().map(|it| (it.to_owned(), NEAR_A_MISS.levels)));
                }
                State::Folder { .. } if is_listing(seen) => {
                    builder.list(&path, MOST_LISTED);
                    near.insert((path, 1));
                }
                _ => {}
            }
        }
        for (folder, levels) in near {
            let reach = Reach {
                levels,
                ..NEAR_A_MISS
            };
            add_nearby(&mut builder, &folder, reach, privacy);
        }
        builder.finish_removing(|path| {
            is_plain(Path::new(path)) && wrong.iter().any(|seen| seen.path == path)
        })
    }

    fn tool(&self, path: &Path, job: &Job) -> Option<Arc<Tool>> {
        let found = self.files.fact_found("", &path.metadata(), Depth::Look);
        if !found.is_ok_and(|it| it.state.is_file() && it.state.mode() & EXECUTABLE != 0) {
            return None;
        }
        let key = (path.to_owned(), job.env.get("LD_LIBRARY_PATH").cloned());
        let examine = || Tool::examine(path, job, &self.files).map(Arc::new);
        self.tools.get(key, examine)
    }

    /// Only a suite's folders are shipped, since commands also name `/usr` and `/tmp`, mostly as text.
    fn named_folder(&self, folder: Fact) -> Option<Arc<InputBundle>> {
        let privacy = Privacy::new(&self.suites, std::iter::empty());
        let path = text::to_path(&folder.path);
        privacy.is_in_suite(&folder).then(|| {
            self.folders.get(folder.path, || {
                let mut builder = BundleBuilder::new(&self.files);
                add_nearby(&mut builder, &path, NAMED_FOLDER, &privacy);
                Arc::new(builder.finish())
            })
        })
    }
}

fn is_listing(fact: &Fact) -> bool {
    matches!(fact.state, State::Listing { .. })
}

/// Adds what is now at the paths of an earlier observation.
fn add_earlier_inputs(builder: &mut BundleBuilder, earlier: &[Fact]) {
    for input in earlier {
        let path = text::to_path(&input.path);
        match input.state {
            State::Absent
            | State::Special { .. }
            | State::Unknown
            | State::Modified { .. }
            | State::Entered { .. } => {}
            State::Content { .. } | State::Stamped { .. } => drop(builder.read(&path)),
            _ => {
                let found = builder.look(&path).filter(|_| is_listing(input));
                found.map(|folder| builder.list(&text::to_path(&folder.path), MOST_LISTED));
            }
        }
    }
}

/// A file such as a build's log would change before it was sent, and the tests would run here.
fn is_being_written(file: &Fact) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    modified(&file.path).is_some_and(|then| now.abs_diff(then.as_secs()) <= 1)
}

/// Nearest first, while the budget lasts.
fn add_nearby(builder: &mut BundleBuilder, folder: &Path, reach: Reach, privacy: &Privacy) {
    let start = builder.look(folder).filter(|it| privacy.allows_unasked(it));
    let mut folders = VecDeque::from_iter(start.map(|folder| (folder, 1)));
    let (mut paths, mut bytes) = (0, 0);
    while let Some((folder, level)) = folders.pop_front()
        && paths < REACH_PATHS
        && bytes < REACH_BYTES
    {
        let entries = builder.list(&text::to_path(&folder.path), reach.entries);
        paths += entries.len();
        for entry in entries.into_iter().filter(|it| privacy.allows_unasked(it)) {
            match entry.state {
                State::Folder { .. } if level < reach.levels => {
                    folders.push_back((entry, level + 1))
                }
                State::File { .. } if is_being_written(&entry) => {}
                State::File { size, .. } if size <= reach.file_bytes && bytes < REACH_BYTES => {
                    bytes += size;
                    builder.read(&text::to_path(&entry.path));
                }
                _ => {}
            }
        }
    }
}
