//! A build tree: what CMake's cache says of it, and where its site configs are.

use std::path::{Path, PathBuf};

use floodlit_lit_compat::LoadOptions;
use floodlit_lit_compat::python_text::real_path;
use floodlit_proto::text;

use super::search::folders_below;
use super::site_config::{is_site_config, loaded_by, mapped_by, read_start};

const CMAKE_CACHE: &str = "CMakeCache.txt";
const LLVM_LITS: [&str; 2] = ["bin/llvm-lit", "bin/llvm-lit.py"];
/// Where LLVM's build puts the other projects.
const PROJECT_FOLDERS: [&str; 3] = ["", "tools", "projects"];
const DEEPEST_SITE_CONFIG: usize = 6;

#[derive(Clone, PartialEq, Eq)]
pub struct BuildTree {
    /// With links resolved.
    pub folder: PathBuf,
}

impl BuildTree {
    pub fn at(folder: &Path) -> BuildTree {
        BuildTree {
            folder: real_path(folder),
        }
    }

    pub fn is_cmake(folder: &Path) -> bool {
        folder.join(CMAKE_CACHE).is_file()
    }

    /// The tree of CMake's, or with an `llvm-lit`, that holds `path`.
    pub fn around(path: &Path) -> Option<BuildTree> {
        let has_lit = |folder: &Path| LLVM_LITS.iter().any(|it| folder.join(it).is_file());
        let mut folders = path.ancestors();
        let folder = folders.find(|it| BuildTree::is_cmake(it) || has_lit(it));
        folder.map(BuildTree::at)
    }

    /// As [`BuildTree::around`], or else the folder that stands to `site` as the sources do to
    /// `config`.
    pub fn of_site_config(site: &Path, config: &Path) -> Option<BuildTree> {
        BuildTree::around(site).or_else(|| {
            let pairs = site.ancestors().zip(config.ancestors()).skip(1);
            let mut differing = pairs.filter(|(a, b)| a.file_name() != b.file_name());
            differing.next().map(|(folder, _)| BuildTree::at(folder))
        })
    }

    /// The tree whose own `llvm-lit` this is.
    pub fn of_lit(lit: &Path) -> Option<BuildTree> {
        let lit = real_path(lit);
        let folder = lit.ancestors().nth(2)?;
        (LLVM_LITS.iter().any(|it| lit.ends_with(it))).then(|| BuildTree::at(folder))
    }

    /// An entry of CMake's cache, unless it is empty.
    pub fn cmake_value(&self, name: &str) -> Option<String> {
        let cache = read_start(&self.folder.join(CMAKE_CACHE));
        let entry = |line| str::strip_prefix(line, name)?.strip_prefix(':');
        let (_type, value) = cache.lines().find_map(entry)?.split_once('=')?;
        (!value.is_empty()).then(|| value.to_owned())
    }

    pub fn source_folder(&self) -> Option<PathBuf> {
        let folder = self.cmake_value("CMAKE_HOME_DIRECTORY")?;
        Some(real_path(&text::to_path(&folder)))
    }

    /// The lit that the check targets run, if it is not the tree's own.
    pub(super) fn external_lit(&self) -> Option<PathBuf> {
        Some(text::to_path(&self.cmake_value("LLVM_EXTERNAL_LIT")?))
    }

    pub(super) fn own_lits(&self) -> [PathBuf; 2] {
        LLVM_LITS.map(|it| self.folder.join(it))
    }

    /// Looks only where `llvm-lit` says, and where a build usually puts it.
    pub(super) fn usual_site_config(
        &self,
        config: &Path,
        options: &LoadOptions,
    ) -> Option<PathBuf> {
        let mapped = self.own_lits().iter().find_map(|it| mapped_by(it, config));
        mapped.or_else(|| {
            let folder = config.parent()?;
            let ends = (folder.ancestors()).filter_map(|above| folder.strip_prefix(above).ok());
            let places =
                ends.flat_map(|end| PROJECT_FOLDERS.map(|it| self.folder.join(it).join(end)));
            first_that_loads(places, config, options)
        })
    }

    /// Looks through the whole tree, if it is not in a usual place.
    pub(super) fn site_config(&self, config: &Path, options: &LoadOptions) -> Option<PathBuf> {
        // Its text may not show what it loads, but CMake has put it where the suite is in the sources.
        let mirrored = || {
            let way_down = config.parent()?.strip_prefix(self.source_folder()?).ok()?;
            let site = site_config_in(&self.folder.join(way_down), options)?;
            loaded_by(&site).is_none().then_some(site)
        };
        let anywhere = || {
            let is_wanted = |it: &Path| !it.ends_with("CMakeFiles") && !BuildTree::is_cmake(it);
            let folders = folders_below(&self.folder, DEEPEST_SITE_CONFIG, is_wanted);
            first_that_loads(folders, config, options)
        };
        (self.usual_site_config(config, options))
            .or_else(mirrored)
            .or_else(anywhere)
    }
}

fn first_that_loads(
    folders: impl Iterator<Item = PathBuf>,
    config: &Path,
    options: &LoadOptions,
) -> Option<PathBuf> {
    let mut sites = folders.filter_map(|it| site_config_in(&it, options));
    sites.find(|site| loaded_by(site).is_some_and(|it| it == config))
}

fn site_config_in(folder: &Path, options: &LoadOptions) -> Option<PathBuf> {
    let site = options
        .lit_config_in(folder)
        .filter(|it| is_site_config(it));
    site.map(|it| real_path(&it))
}
