//! Looking for the builds of some sources, and choosing among several.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use floodlit_lit_compat::LoadOptions;

use super::{BuildTree, current_folder, repository_around, shown};
use crate::Failure;

/// How far above a suite a build may stand.
const MOST_LEVELS_UP: usize = 6;
/// Each search of the folders below one ends after so many.
const MOST_FOLDERS: usize = 20_000;

/// A build, with its site config for the suite.
pub type Candidate = (BuildTree, PathBuf);

/// The CMake trees near `config` or the current folder that have a site config for it.
pub fn builds_of(config: &Path, options: &LoadOptions) -> Vec<Candidate> {
    let here = current_folder();
    let may_hold_builds = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        !BuildTree::is_cmake(folder) && (name == "out" || name.to_lowercase().contains("build"))
    };
    let mut folders = BTreeSet::new();
    for start in folders_above(config).chain([&*here]) {
        for child in subfolders(start).take(MOST_FOLDERS) {
            if may_hold_builds(&child) {
                folders.extend(folders_below(&child, 2, |_| true));
            }
            folders.insert(child);
        }
    }
    folders.extend(here.ancestors().map(Path::to_owned));
    folders.retain(|it| BuildTree::is_cmake(it));
    let folders: BTreeSet<PathBuf> = folders.iter().map(|it| BuildTree::at(it).folder).collect();
    let with_site_config = |folder| {
        let tree = BuildTree { folder };
        // In llvm-project, CMake's source folder is `llvm`, and the other projects stand beside it.
        let sources = tree.source_folder()?;
        let site = match config.starts_with(repository_around(&sources).unwrap_or(&sources)) {
            true => tree.site_config(config, options),
            false => tree.usual_site_config(config, options),
        };
        Some((tree, site?))
    };
    folders.into_iter().filter_map(with_site_config).collect()
}

/// Up to the one that holds the checkout, but neither above the home folder nor the system's root.
fn folders_above(config: &Path) -> impl Iterator<Item = &Path> {
    let last = repository_around(config).and_then(Path::parent);
    let home = env::home_dir().unwrap_or_default();
    let is_near = move |folder: &&Path| {
        last.is_none_or(|it| folder.starts_with(it))
            && folder.parent().is_some()
            && home.parent() != Some(folder)
    };
    let folders = config.ancestors().skip(1).take(MOST_LEVELS_UP + 1);
    folders.take_while(is_near)
}

/// `top`, and then the wanted folders below it, the nearest first.
pub fn folders_below(
    top: &Path,
    deepest: usize,
    is_wanted: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = PathBuf> {
    let mut pending = VecDeque::from([(top.to_owned(), 0)]);
    let next = move || {
        let (folder, depth) = pending.pop_front()?;
        if depth < deepest && pending.len() < MOST_FOLDERS {
            let inner = subfolders(&folder).filter(|it| is_wanted(it));
            pending.extend(inner.map(|it| (it, depth + 1)));
        }
        Some(folder)
    };
    iter::from_fn(next).take(MOST_FOLDERS)
}

/// Links count, since a build is often kept on another disk.
fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let entries = entries.filter(|it| it.file_name() != ".git");
    let entries = entries.filter(|it| it.file_type().is_ok_and(|it| !it.is_file()));
    entries.map(|it| it.path()).filter(|it| it.is_dir())
}

/// Asks on the terminal. Without one, or without an answer, it fails with the list.
pub fn choose(config: &Path, mut builds: Vec<Candidate>) -> Result<Candidate, Failure> {
    let suite = shown(config.parent().unwrap_or(config));
    let line = |(number, (tree, _)): (usize, &Candidate)| {
        let kind = tree.cmake_value("CMAKE_BUILD_TYPE");
        let kind = kind.map(|it| format!(" ({it})")).unwrap_or_default();
        format!("  {number}. {}{kind}\n", shown(&tree.folder))
    };
    let list: String = (1..).zip(&builds).map(line).collect();
    let problem = format!("several builds have the tests in {suite}:\n{list}");
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        let count = builds.len();
        let _ = write!(io::stderr(), "floodlit: {problem}");
        loop {
            let _ = write!(io::stderr(), "Which one? [1-{count}] ");
            let mut answer = String::new();
            if !matches!(io::stdin().read_line(&mut answer), Ok(1..)) {
                let _ = writeln!(io::stderr());
                return Err(Failure::usage("no build was chosen"));
            }
            if let Ok(number) = answer.trim().parse::<usize>()
                && (1..=count).contains(&number)
            {
                return Ok(builds.swap_remove(number - 1));
            }
        }
    }
    let example = shown(builds[0].1.parent().unwrap_or(config));
    Err(Failure::usage(format!(
        "{problem}hint: set `build_dir` under [run] in floodlit.toml, or name the tests by their \
         path in one build, such as {example}, which is then remembered"
    )))
}
