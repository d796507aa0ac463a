//! Selecting the tests that are a changed file, are configured by one, or read one.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use aho_corasick::AhoCorasick;
use floodlit_proto::{Input, Kind, Sha256, text};

use super::git::{ChangeKind, real_path};
use super::scene::{Scene, folders_above, split};
use super::{Reason, ask_each};
use crate::{Memory, history_id};

const INPUTS_FOLDER: &str = "Inputs";

/// Returns the changed files that this accounts for, so that they need no rule, and the signs by
/// which to find readers that history does not know.
pub(super) fn select<'a>(
    scene: &'a Scene,
    memory: &Memory,
    reasons: &mut [Option<Reason>],
) -> (HashSet<&'a str>, Suspects<'a>) {
    let layout = Layout::of(scene);
    let mut explained = select_configured(scene, &layout, reasons);
    let read = select_readers(scene, memory, reasons);

    let mut suspects = Suspects::default();
    for change in &scene.changes {
        let path = &*change.path;
        if explained.contains(path) {
            continue;
        }
        let (folder, name) = split(path);
        suspects.words.insert(name.to_owned());
        let Some(root) = scene.suite_around(path) else {
            // A file out here that a test reads may be built into a tool too.
            continue;
        };
        let is_input = owner_of_inputs(path).is_some();
        let was_test = scene.deleted_scripts.contains(path) && !is_input;
        if layout.tests.contains(path) || was_test && layout.extensions.contains(extension(path)) {
            suspects.words.extend(["%S/*", "%p/*"].map(String::from));
            explained.insert(path);
            continue;
        }
        // A suite that is the whole repository holds the tools' sources too.
        if !root.is_empty() || is_input || layout.own_folders.contains(folder) {
            suspects.add_near(path, &layout);
            suspects
                .folders
                .extend(is_substituted(scene, path).then_some(root));
            explained.extend(read.contains(path).then_some(path));
        }
    }
    (explained, suspects)
}

/// Where the discovered tests are.
struct Layout<'a> {
    tests: HashSet<&'a str>,
    /// The folders with a test in them.
    own_folders: HashSet<&'a str>,
    /// Those with a test in or below them.
    folders: HashSet<&'a str>,
    extensions: HashSet<&'a str>,
}

impl<'a> Layout<'a> {
    fn of(scene: &'a Scene) -> Layout<'a> {
        let paths = scene.test_paths.iter().flatten();
        let tests: HashSet<&str> = paths.map(String::as_str).collect();
        let own_folders: HashSet<&str> = tests.iter().map(|path| split(path).0).collect();
        let with_those_above = |&folder: &&'a str| folders_above(folder).chain([folder]);
        Layout {
            folders: own_folders.iter().flat_map(with_those_above).collect(),
            extensions: tests.iter().map(|path| extension(path)).collect(),
            own_folders,
            tests,
        }
    }
}

/// Selects the tests that changed, that git cannot vouch for, or whose config changed. Returns the
/// changed configs.
fn select_configured<'a>(
    scene: &'a Scene,
    layout: &Layout,
    reasons: &mut [Option<Reason>],
) -> HashSet<&'a str> {
    let changed: HashSet<&str> = scene.changes.iter().map(|it| &*it.path).collect();
    // A deleted config, or a template, is in no test's list, so it is known by its name.
    let is_config = |path: &&str| is_lit_config(path) && layout.folders.contains(split(path).0);
    let mut explained: HashSet<&str> = changed.iter().copied().filter(is_config).collect();
    let configured: HashSet<&str> = explained.iter().map(|path| split(path).0).collect();
    let if_changed = |file: &Path| {
        let path = scene.repository.relative(&real_path(file))?;
        changed.get(&*path).copied()
    };
    let modules = scene.selection.discovery().modules.iter();
    let modules = Vec::from_iter(modules.filter_map(|file| if_changed(file)));
    let mut configs: HashMap<&Path, Option<&str>> = HashMap::new();
    for (index, test) in scene.tests().iter().enumerate() {
        let mut is_configured = !modules.is_empty();
        for file in test.config_files() {
            let found = configs.entry(file).or_insert_with(|| if_changed(file));
            is_configured |= found.is_some();
        }
        let path = scene.test_paths[index].as_deref();
        reasons[index] = match path {
            Some(path) if changed.contains(path) => Some(Reason::Changed),
            _ if is_configured => Some(Reason::Config),
            Some(path) if !scene.tracked.contains(path) || scene.unwatched.contains(path) => {
                Some(Reason::Unwatched)
            }
            Some(path) => {
                let mut folders = folders_above(path);
                folders.find_map(|it| configured.contains(it).then_some(Reason::Config))
            }
            None => Some(Reason::Unwatched),
        };
    }
    explained.extend(configs.into_values().flatten().chain(modules));
    explained
}

/// Returns the changed files that some test has used.
fn select_readers(
    scene: &Scene,
    memory: &Memory,
    reasons: &mut [Option<Reason>],
) -> HashSet<String> {
    let mut read = HashSet::new();
    let Some(history) = memory.history().filter(|_| !scene.changes.is_empty()) else {
        return read;
    };
    let changed: HashSet<&str> = scene.changes.iter().map(|it| &*it.path).collect();
    let came_or_went = (scene.changes.iter()).filter(|it| it.kind != ChangeKind::Edited);
    let reshaped: HashSet<&str> = came_or_went
        .flat_map(|it| folders_above(&it.path))
        .collect();
    let inside = |path: &str| scene.repository.relative(&text::to_path(path));
    let is_affected = |input: &Input| {
        let Some(path) = inside(&input.path) else {
            return false;
        };
        let saw_names = input.kind() == Kind::Absent || !input.sha256.is_empty();
        changed.contains(&*path)
            || saw_names && reshaped.contains(&*path)
            || folders_above(&path).any(|folder| changed.contains(folder))
    };
    let mut readers = HashSet::new();
    history.find_readers(is_affected, |id, paths| {
        readers.insert(id.to_owned());
        read.extend(paths.iter().filter_map(|path| inside(path)));
    });
    if !readers.is_empty() {
        for test in scene.undecided(reasons) {
            let is_reader = readers.contains(&history_id(&scene.tests()[test]));
            reasons[test] = is_reader.then_some(Reason::Reader);
        }
    }
    read
}

/// Signs that a test may read a changed file. Only its history can clear it.
#[derive(Default)]
pub(super) struct Suspects<'a> {
    /// It is in or below one of these.
    folders: HashSet<&'a str>,
    /// Its text has one of these.
    words: HashSet<String>,
}

impl<'a> Suspects<'a> {
    fn add_near(&mut self, path: &'a str, layout: &Layout) {
        let owner = owner_of_inputs(path);
        if let Some(owner) = owner {
            let ways = ["..", split(owner).1].map(|way| format!("{way}/{INPUTS_FOLDER}"));
            self.words.extend(ways);
        }
        let mut folders = folders_above(path);
        let nearest = folders.find(|folder| layout.folders.contains(folder));
        self.folders.extend(owner.or(nearest));
    }

    pub fn select(self, scene: &Scene, memory: &Memory, reasons: &mut [Option<Reason>]) {
        if self.words.is_empty() {
            return;
        }
        let words = AhoCorasick::new(self.words.iter().map(|it| text::to_bytes(it).into_owned()));
        let is_suspect = |test: usize| {
            let path = scene.test_paths[test].as_deref().unwrap_or_default();
            folders_above(path).any(|folder| self.folders.contains(folder))
                || (words.as_ref().ok().zip(scene.content(test)))
                    .is_none_or(|(words, content)| words.is_match(&content))
        };
        let undecided = scene.undecided(reasons);
        let mut judged = HashMap::new();
        for (test, ()) in ask_each(&undecided, |test| is_suspect(test).then_some(())) {
            if history_is_current(scene, memory, test, &mut judged) != Some(true) {
                reasons[test] = Some(Reason::PossibleReader);
            }
        }
    }
}

/// Whether history has all that the test reads. It may not once a source that it read or looked
/// for has changed, as after a pull. `judged` has the answer for each set of inputs.
fn history_is_current(
    scene: &Scene,
    memory: &Memory,
    test: usize,
    judged: &mut HashMap<Sha256, bool>,
) -> Option<bool> {
    let history = memory.history()?;
    let trace = history.trace(&history_id(&scene.tests()[test]))?;
    let is_source = |input: &&Input| {
        let path = scene.repository.relative(&text::to_path(&input.path));
        path.is_some_and(|path| input.kind() != Kind::File || scene.tracked.contains(&path))
    };
    let holds = |digest: &Sha256| {
        history.input_set(digest).is_some_and(|set| {
            let mut sources = set.inputs.iter().filter(is_source);
            sources.all(|input| memory.files().holds(input))
        })
    };
    let mut sets = [trace.inputs.own, trace.inputs.shared].into_iter();
    Some(!trace.incomplete && sets.all(|set| *judged.entry(set).or_insert_with_key(holds)))
}

/// Whether a substitution names the folder of `path`, so that any test may use it unnamed.
fn is_substituted(scene: &Scene, path: &str) -> bool {
    let folder = match owner_of_inputs(path) {
        Some(owner) => format!("{}/{INPUTS_FOLDER}", split(owner).1),
        None => split(split(path).0).1.to_owned(),
    };
    let suites = scene.selection.discovery().suites.iter();
    let mut values = suites.flat_map(|suite| &suite.substitutions);
    values.any(|(_, value)| value.replace('\\', "/").contains(&format!("/{folder}")))
}

/// The folder whose `Inputs` holds `path`.
fn owner_of_inputs(path: &str) -> Option<&str> {
    let folders = folders_above(path).map(split);
    let (owner, _) = folders.filter(|&(_, name)| name == INPUTS_FOLDER).last()?;
    Some(owner)
}

fn is_lit_config(path: &str) -> bool {
    let name = split(path).1;
    let starts = ["lit.cfg", "lit.local.cfg", "lit.site.cfg"];
    starts.iter().any(|start| name.starts_with(start))
}

fn extension(path: &str) -> &str {
    split(path).1.rsplit_once('.').map_or("", |it| it.1)
}
