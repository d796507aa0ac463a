//! Which files of a checkout people edit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ignore::WalkBuilder;

use crate::finding::BuildTree;

/// Of the files that a build turns into tools.
const CODE_EXTENSIONS: &str = "c cc cpp cxx cppm h hh hpp hxx inc def td pdll m mm cu rs d f90 go \
    ml swift zig y l cmake";

/// What editors, lit and Python leave beside the sources. Hidden files are left out anyway.
const BY_PRODUCTS: [&str; 4] = ["Output", "__pycache__", "CMakeFiles", "4913"];

/// A folder with one of these is an environment of Python's or conda's, or some program's cache.
const MARKS_OF_GENERATED: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

/// Walks the wanted paths below `folder` that git does not ignore, less hidden files, by-products
/// and build trees. It follows no link.
pub fn walk(
    folder: &Path,
    is_wanted: impl Fn(&ignore::DirEntry) -> bool + Send + Sync + 'static,
) -> impl Iterator<Item = ignore::DirEntry> {
    let mut walk = WalkBuilder::new(folder);
    let is_in_repository = crate::finding::repository_around(folder).is_some();
    // In a repository, the ignore files of the folders around it do not count.
    walk.ignore(false).require_git(is_in_repository);
    walk.filter_entry(move |it| is_wanted(it) && !is_by_product(it));
    walk.build().flatten()
}

pub fn is_folder(entry: &ignore::DirEntry) -> bool {
    entry.file_type().is_some_and(|it| it.is_dir())
}

fn is_by_product(entry: &ignore::DirEntry) -> bool {
    let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
    BY_PRODUCTS.contains(&&*name)
        || name.ends_with('~')
        || name.starts_with('#') && name.ends_with('#')
        || is_folder(entry)
            && (is_build_tree(path) || MARKS_OF_GENERATED.iter().any(|it| path.join(it).exists()))
}

/// A build in the sources' own folder is none.
fn is_build_tree(folder: &Path) -> bool {
    BuildTree::is_cmake(folder) && !folder.join("CMakeLists.txt").exists()
}

pub fn is_code(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    file.ends_with("CMakeLists.txt")
        || (CODE_EXTENSIONS.split_whitespace()).any(|it| extension.eq_ignore_ascii_case(it))
}

/// Whether it starts as no text does.
pub fn is_binary(file: &Path) -> bool {
    let mut start = Vec::new();
    if file.is_file() {
        let _ = File::open(file).and_then(|it| it.take(1024).read_to_end(&mut start));
    }
    start.contains(&0)
}
