//! What is shipped where reads cannot be observed, as by some Windows workers: whole folders.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use floodlit_inputs::{Depth, Fact, Reason, State};
use floodlit_lit_compat::syntax::named_paths;
use floodlit_proto::{Digest, Job, text};
use floodlit_store::Files;
use floodlit_worker::declared_evidence;

use super::bundle::{FileToShip, InputBundle, OUTPUT_FOLDER};
use super::problems::Problems;
use super::shipping::{Memo, Shipment};
use super::unobserved::{climbs_out, forgives_failure};
use super::windows_paths::system_folder;
use crate::Selection;

/// Of one folder.
const MOST_PATHS: usize = 200_000;
const MOST_BYTES: u64 = 16 << 30;
const PROGRAM_ENDINGS: [&str; 4] = ["bat", "cmd", "com", "exe"];

pub(super) struct FolderShipper {
    files: Arc<Files>,
    problems: Arc<Problems>,
    /// The suites' source and output folders.
    suites: Vec<PathBuf>,
    /// From `floodlit.toml`. They go with every test.
    configured: Vec<PathBuf>,
    /// Each machine has its own.
    system: Option<PathBuf>,
    /// `None` for one that cannot be shipped.
    trees: Memo<PathBuf, Option<Arc<Tree>>>,
}

/// A folder with all that is in it, or one file.
struct Tree {
    bundle: Arc<InputBundle>,
    contents: HashSet<Digest>,
}

impl FolderShipper {
    pub fn new(files: Arc<Files>, selection: &Selection, problems: Arc<Problems>) -> FolderShipper {
        let suites = selection.discovery().suites.iter();
        let configs = selection.rules().iter().map(|rules| &rules.config);
        let configured =
            configs.flat_map(|it| it.fleet.ship.iter().map(|path| normal(&it.root.join(path))));
        FolderShipper {
            files,
            problems,
            suites: (suites
                .flat_map(|it| [&it.source_root, &it.exec_root])
                .cloned())
            .collect(),
            configured: configured.collect(),
            system: system_folder().map(Path::to_owned),
            trees: Memo::new(),
        }
    }

    /// `None` if the test has to run here.
    pub fn shipment(&self, job: &Job, declares_inputs: bool) -> Option<Shipment> {
        let places = self.places(job)?;
        let trees = places.iter().map(|place| self.tree(place));
        let trees: Vec<_> = trees.collect::<Option<_>>()?;
        let mut declared = declares_inputs.then(|| declared_evidence(job, &self.files));
        if let Some(declared) = &mut declared {
            let was_shipped = |fact: &Fact| match fact.state {
                _ if is_in(&text::to_path(&fact.path), self.system.as_slice()) => true,
                State::Content { size, hash, .. } => {
                    let content = Digest::from_hash(&hash, size);
                    trees.iter().any(|tree| tree.contents.contains(&content))
                }
                ref state => !state.is_file(),
            };
            if !declared.facts().all(was_shipped) {
                declared.add_reason(Reason::DeclaredInputChanged);
            }
        }
        let bundles = trees.iter().map(|tree| Arc::clone(&tree.bundle)).collect();
        let places = places.iter().map(text::from_os).collect();
        Some(Shipment::whole(bundles, places, declared))
    }

    /// The test's suite, the folders of its programs, and whatever else its commands name.
    fn places(&self, job: &Job) -> Option<Vec<PathBuf>> {
        let own = [&job.test_file, &job.directory].map(|path| text::to_path(path));
        let holds_test =
            |suite: &&PathBuf| own.iter().any(|it| is_in(it, std::slice::from_ref(suite)));
        let mut folders = self.configured.clone();
        folders.extend(self.suites.iter().filter(holds_test).cloned());
        let (mut loose, mut may_lack_files) = (Vec::new(), climbs_out(job));
        for path in named_paths(job).chain(own).map(|path| normal(&path)) {
            if is_in(&path, self.system.as_slice()) {
                may_lack_files |= path.exists();
            } else if path.is_dir() {
                folders.push(path);
            } else if let Some(folder) = path.parent().filter(|_| is_program(&path)) {
                // A virtual environment's programs start a Python that lies elsewhere.
                may_lack_files |= folder.with_file_name("pyvenv.cfg").exists();
                folders.push(folder.to_owned());
            } else {
                loose.push(path);
            }
        }
        // These are only where a program was looked for in vain.
        let search_path = job.env.get("PATH").into_iter().flat_map(env::split_paths);
        let searched: Vec<_> = search_path.map(|it| fold_case(&normal(&it))).collect();
        let is_miss = |path: &Path| {
            !path.exists()
                && path
                    .parent()
                    .is_some_and(|it| searched.contains(&fold_case(it)))
        };
        loose.retain(|path| !is_in(path, &folders) && !is_miss(path));
        // At a path that is not shipped, the test would see the worker's own disk.
        if !loose.iter().all(|path| path.is_file())
            || (may_lack_files || !loose.is_empty()) && forgives_failure(job)
        {
            return None;
        }
        folders.sort_by_key(|folder| folder.as_os_str().len());
        let mut places = Vec::new();
        for path in folders.into_iter().chain(loose) {
            if !is_in(&path, &places) {
                places.push(path);
            }
        }
        Some(places)
    }

    fn tree(&self, place: &Path) -> Option<Arc<Tree>> {
        self.trees.get(fold_case(place), || {
            let inputs = self.read_tree(place).inspect_err(|cause| {
                let place = place.display();
                let text = format!("tests ran here, since {place} cannot be shipped: {cause}");
                self.problems.warn(text);
            });
            let bundle = Arc::new(InputBundle::of(inputs.ok()?));
            let contents = bundle.contents().map(|(digest, _)| digest).collect();
            Some(Arc::new(Tree { bundle, contents }))
        })
    }

    /// A link is shipped as what it leads to: few accounts on Windows may make one.
    fn read_tree(&self, place: &Path) -> io::Result<BTreeMap<String, FileToShip>> {
        let holds_home = env::home_dir().is_some_and(|home| is_in(&home, &[place.to_owned()]));
        if holds_home || place.parent().is_none() {
            return Err(io::Error::other("it is a whole drive, or holds your home"));
        }
        let (mut pending, mut found, mut bytes) = (vec![place.to_owned()], Vec::new(), 0);
        while let Some(path) = pending.pop() {
            let metadata = match fs::metadata(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            if metadata.is_dir() {
                for entry in fs::read_dir(&path)? {
                    let entry = entry?;
                    let is_left_out = entry.file_name() == ".git"
                        || entry.file_name() == OUTPUT_FOLDER && is_in(&path, &self.suites);
                    pending.extend((!is_left_out).then(|| entry.path()));
                }
            }
            bytes += metadata.len();
            found.push((text::from_os(path), metadata));
            if found.len() > MOST_PATHS || bytes > MOST_BYTES {
                return Err(io::Error::other("it has over 200,000 files, or 16 GiB"));
            }
        }
        let describe = |(path, metadata): (String, fs::Metadata)| {
            let depth = if metadata.is_file() {
                Depth::Read
            } else {
                Depth::Look
            };
            let fact = self.files.fact_found(&path, &Ok(metadata), depth)?;
            Ok((path, FileToShip::of(&fact.path, fact.state)))
        };
        found.into_iter().map(describe).collect()
    }
}

/// On Windows, without `..` and with backslashes.
fn normal(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    absolute.components().collect()
}

fn fold_case(path: &Path) -> PathBuf {
    text::to_path(&text::from_os(path).to_lowercase())
}

fn is_in(path: &Path, folders: &[PathBuf]) -> bool {
    let path = fold_case(path);
    folders.iter().any(|it| path.starts_with(fold_case(it)))
}

fn is_program(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    PROGRAM_ENDINGS
        .iter()
        .any(|it| ending.eq_ignore_ascii_case(it))
        && path.is_file()
}
