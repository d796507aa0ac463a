//! Chooses the temporary folder as Python's `tempfile` does, for runs in which no Python takes part.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::python_text::absolute_path;

/// The first candidate in which a file can be written.
pub fn choose() -> Option<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let mut candidates = Vec::from_iter(["TMPDIR", "TEMP", "TMP"].into_iter().filter_map(variable));
    if cfg!(windows) {
        candidates.extend(variable("USERPROFILE").map(|it| it.join(r"AppData\Local\Temp")));
        candidates.extend(variable("SYSTEMROOT").map(|it| it.join("Temp")));
        candidates.extend([r"c:\temp", r"c:\tmp", r"\temp", r"\tmp"].map(PathBuf::from));
    } else {
        candidates.extend(["/tmp", "/var/tmp", "/usr/tmp"].map(PathBuf::from));
    }
    candidates.extend(env::current_dir());
    let mut candidates = candidates.iter().map(|it| absolute_path(it));
    candidates.find(|folder| is_writable(folder))
}

fn is_writable(folder: &Path) -> bool {
    tempfile::tempfile_in(folder).is_ok_and(|mut file| file.write_all(b"test").is_ok())
}
