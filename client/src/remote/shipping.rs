//! Guessing what a test needs elsewhere, and correcting the guess by what it was seen to miss.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::UNIX_EPOCH;

use floodlit_proto::{Input, InputSet, Job, Kind, Observation, Sha256, text};
use floodlit_store::{Depth, Files, History};
use floodlit_worker::named_paths;

use super::lock;
use super::parcel::{Packer, Parcel, is_plain, modified_seconds};
use super::privacy::Privacy;
use super::tools::{Tool, folders_in, pack_program, teach};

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
        let cell = Arc::clone(lock(&self.0).entry(key).or_default());
        cell.get_or_init(make).clone()
    }
}

/// What goes with one test.
pub(super) struct Shipment {
    pub tools: Vec<Arc<Tool>>,
    /// Others than its tools', which tests share.
    shared: Vec<Arc<Parcel>>,
    pub own: Arc<Parcel>,
    /// History has all that it read on its last pass.
    pub is_known: bool,
    /// What stands for the observation, where there is none.
    pub declared: Option<Observation>,
    /// What is shipped whole, there.
    pub whole_paths: Vec<String>,
    /// Paths that it has been corrected for, and whether in depth.
    corrected: HashSet<(String, bool)>,
}

impl Shipment {
    pub fn whole(shared: Vec<Arc<Parcel>>, paths: Vec<String>, declared: Observation) -> Shipment {
        Shipment {
            tools: Vec::new(),
            shared,
            own: Arc::new(Parcel::merged([])),
            is_known: true,
            declared: Some(declared),
            whole_paths: paths,
            corrected: HashSet::new(),
        }
    }

    pub fn shared(&self) -> Vec<Arc<Parcel>> {
        let tools = self.tools.iter().flat_map(|tool| tool.parcels());
        tools.chain(self.shared.iter().cloned()).collect()
    }
}

/// Inputs of an outcome that differ from this machine's.
#[derive(Default)]
pub(super) struct Mismatches {
    pub own: Vec<Input>,
    pub shared: Vec<Input>,
}

pub(super) struct Shipper {
    pub files: Arc<Files>,
    /// The suites' source and output folders.
    suites: Vec<PathBuf>,
    /// By path and `LD_LIBRARY_PATH`.
    tools: Memo<(PathBuf, Option<String>), Option<Arc<Tool>>>,
    folders: Memo<String, Arc<Parcel>>,
    /// By the digest of the set in history, and those of the tools that cover part of it.
    remembered: Memo<(Sha256, Vec<String>), Arc<Parcel>>,
}

impl Shipper {
    pub fn new(files: Arc<Files>, suites: impl Iterator<Item = PathBuf>) -> Shipper {
        Shipper {
            files,
            suites: suites.map(|it| it.canonicalize().unwrap_or(it)).collect(),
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
        let mut own = Packer::new(&self.files);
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
                && found.kind() == Kind::Folder
                && !is_known
            {
                shared.extend(self.named_folder(found));
            }
        }
        if let Some((history, trace)) = past {
            let load = |digest| history.input_set(digest).unwrap_or_default();
            pack_again(&mut own, &load(&trace.inputs.own));
            let starts: Vec<_> = tools.iter().flat_map(|it| it.parcels().next()).collect();
            let names = starts.iter().map(|it| it.digest.hash.clone()).collect();
            let rest = self.remembered.get((trace.inputs.shared, names), || {
                let mut set = load(&trace.inputs.shared);
                set.inputs.retain(|input| {
                    is_listing(input) || !starts.iter().any(|start| start.has(&input.path))
                });
                let mut packer = Packer::new(&self.files);
                pack_again(&mut packer, &set);
                Arc::new(packer.finish())
            });
            shared.push(rest);
        }
        Some(Shipment {
            tools,
            shared,
            own: Arc::new(own.finish()),
            is_known,
            declared: None,
            whole_paths: Vec::new(),
            corrected: HashSet::new(),
        })
    }

    /// Adds what is really at the paths. False if all that has been tried.
    pub fn correct(&self, shipment: &mut Shipment, job: &Job, wrong: &Mismatches) -> bool {
        let all = wrong.own.iter().chain(&wrong.shared);
        let tried = shipment.corrected.len();
        (shipment.corrected).extend(all.map(|it| (it.path.clone(), !it.sha256.is_empty())));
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
            let lesson = self.truth_of(&wrong.shared, job, &privacy);
            teach(&shipment.tools, &lesson);
            shipment.shared.push(Arc::new(lesson));
        }
        let own = self.truth_of(&wrong.own, job, &privacy);
        shipment.own = Arc::new(Parcel::merged([&*shipment.own, &own]));
        true
    }

    fn truth_of(&self, wrong: &[Input], job: &Job, privacy: &Privacy) -> Parcel {
        let mut packer = Packer::new(&self.files);
        let mut near = HashSet::new();
        for seen in wrong {
            let Some(found) = packer.look(&text::to_path(&seen.path)) else {
                continue;
            };
            let path = text::to_path(&found.path);
            match found.kind() {
                _ if !privacy.allows(&found) => {}
                Kind::File => {
                    packer.read(&path);
                    if found.mode & EXECUTABLE != 0 || found.path.contains(".so") {
                        pack_program(&mut packer, &path, job, &mut Vec::new());
                    }
                    near.extend(path.parent().map(|it| (it.to_owned(), NEAR_A_MISS.levels)));
                }
                Kind::Folder if is_listing(seen) => {
                    packer.list(&path, MOST_LISTED);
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
            pack_around(&mut packer, &folder, reach, privacy);
        }
        packer.finish_removing(|path| {
            is_plain(Path::new(path)) && wrong.iter().any(|seen| seen.path == path)
        })
    }

    fn tool(&self, path: &Path, job: &Job) -> Option<Arc<Tool>> {
        let found = self.files.describe_found("", &path.metadata(), Depth::Look);
        if !found.is_ok_and(|it| it.kind() == Kind::File && it.mode & EXECUTABLE != 0) {
            return None;
        }
        let key = (path.to_owned(), job.env.get("LD_LIBRARY_PATH").cloned());
        let examine = || Tool::examine(path, job, &self.files).map(Arc::new);
        self.tools.get(key, examine)
    }

    /// Only a suite's: commands also name `/usr` and `/tmp`, mostly as text.
    fn named_folder(&self, folder: Input) -> Option<Arc<Parcel>> {
        let privacy = Privacy::new(&self.suites, std::iter::empty());
        let path = text::to_path(&folder.path);
        privacy.is_in_suite(&folder).then(|| {
            self.folders.get(folder.path, || {
                let mut packer = Packer::new(&self.files);
                pack_around(&mut packer, &path, NAMED_FOLDER, &privacy);
                Arc::new(packer.finish())
            })
        })
    }
}

fn is_listing(input: &Input) -> bool {
    input.kind() == Kind::Folder && !input.sha256.is_empty()
}

/// Adds what is now at the paths of an earlier observation.
fn pack_again(packer: &mut Packer, earlier: &InputSet) {
    for input in &earlier.inputs {
        let path = text::to_path(&input.path);
        match input.kind() {
            Kind::Absent | Kind::Other => {}
            Kind::File if !input.sha256.is_empty() => drop(packer.read(&path)),
            _ => {
                let found = packer.look(&path).filter(|_| is_listing(input));
                found.map(|folder| packer.list(&text::to_path(&folder.path), MOST_LISTED));
            }
        }
    }
}

/// Such as a build's log. It would change before it was sent, and keep the tests at home.
fn is_being_written(file: &Input) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    modified_seconds(&file.path).is_some_and(|then| now.abs_diff(then) <= 1)
}

/// Nearest first, while the budget lasts.
fn pack_around(packer: &mut Packer, folder: &Path, reach: Reach, privacy: &Privacy) {
    let start = packer.look(folder).filter(|it| privacy.allows_unasked(it));
    let mut folders = VecDeque::from_iter(start.map(|folder| (folder, 1)));
    let (mut paths, mut bytes) = (0, 0);
    while let Some((folder, level)) = folders.pop_front()
        && paths < REACH_PATHS
        && bytes < REACH_BYTES
    {
        let entries = packer.list(&text::to_path(&folder.path), reach.entries);
        paths += entries.len();
        for entry in entries.into_iter().filter(|it| privacy.allows_unasked(it)) {
            match entry.kind() {
                Kind::Folder if level < reach.levels => folders.push_back((entry, level + 1)),
                Kind::File if is_being_written(&entry) => {}
                Kind::File if entry.size <= reach.file_bytes && bytes < REACH_BYTES => {
                    bytes += entry.size;
                    packer.read(&text::to_path(&entry.path));
                }
                _ => {}
            }
        }
    }
}
