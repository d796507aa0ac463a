//! Finds a program as lit does: the first name on PATH that is no folder, executable or not.

use std::env;
use std::path::Path;

use floodlit_proto::text;

use crate::python_text::absolute_path;

/// `path` is the value of PATH. The result is absolute.
pub fn which(name: &str, path: &str) -> Option<String> {
    let direct = text::to_path(name);
    if direct.is_absolute() && direct.is_file() {
        return Some(normalize(&direct));
    }
    let (separator, default_path, endings) = match cfg!(windows) {
        true => (';', r".;C:\bin", env::var("PATHEXT").unwrap_or_default()),
        false => (':', "/bin:/usr/bin", String::new()),
    };
    let folders = if path.is_empty() { default_path } else { path }.split(separator);
    let mut candidates = folders.flat_map(|folder| {
        let named =
            move |ending| text::to_path(folder).join(text::to_os(&format!("{name}{ending}")));
        endings.split(';').map(named)
    });
    let found = candidates.find(|path| path.metadata().is_ok_and(|found| !found.is_dir()))?;
    Some(normalize(&found))
}

/// `FileCheck`, also with a version or `.exe` after it.
pub fn is_filecheck(program: &str) -> bool {
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program);
    let stem = name.split(['-', '.']).next().unwrap_or(name);
    stem == "FileCheck" || (cfg!(windows) && stem.eq_ignore_ascii_case("FileCheck"))
}

/// Python's `normcase(abspath(path))`.
fn normalize(path: &Path) -> String {
    let normal = text::from_os(absolute_path(path));
    if cfg!(windows) {
        normal.to_lowercase()
    } else {
        normal
    }
}
