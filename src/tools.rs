//! The files that a build makes for the tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use floodlit_client::Selection;

use crate::finding::Build;

/// The suites' tools, the shared libraries in a `lib` beside them, and the build's own.
pub fn files(selection: &Selection, build: Option<&Build>) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::from_iter(selection.tools());
    let top_of = |tool: &PathBuf| {
        let target = tool
            .parent()?
            .join(fs::read_link(tool).unwrap_or_else(|_| tool.clone()));
        Some(target.parent()?.parent()?.to_owned())
    };
    let mut tops: BTreeSet<PathBuf> = files.iter().filter_map(top_of).collect();
    if let Some(Build { tree, .. }) = build {
        files.extend(entries(tree.folder.join("bin")));
        tops.insert(tree.folder.clone());
    }
    let beside = tops.iter().flat_map(|it| entries(it.join("lib")));
    files.extend(beside.filter(|it| is_shared_library(it)));
    files
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|it| it.path())
}

fn is_shared_library(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let mut endings = name.split('.').skip(1);
    endings.any(|it| matches!(it, "so" | "dylib" | "dll"))
}
