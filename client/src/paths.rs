//! Paths as git and `floodlit.toml` write them: from a root, and joined with `/`.

use std::path::Path;

use floodlit_proto::text;

/// The way from `root` down to `path`. Links in both must have been resolved.
pub fn path_from(root: &Path, path: &Path) -> Option<String> {
    let parts = path.strip_prefix(root).ok()?.iter();
    Some(parts.map(text::from_os).collect::<Vec<_>>().join("/"))
}

pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || (path.strip_prefix(folder)).is_some_and(|rest| rest.starts_with('/'))
}

/// The folders above `path`, nearest first. The last is the root, which is empty.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    folders.chain([""])
}

/// The folder, and the name in it.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
