//! What `update` does differently on each system.

pub use system::{folders_with, is_open_to_all, is_program};

#[cfg(unix)]
mod system {
    use std::collections::BTreeMap;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::path::{Path, PathBuf};
    use std::{fs, io};

    use floodlit_proto::text;

    pub fn is_program(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    }

    /// A folder that users share, as they do /tmp, has the sticky bit.
    pub fn is_open_to_all(folder: &Path) -> bool {
        fs::metadata(folder).is_ok_and(|it| it.permissions().mode() & 0o1002 == 0o1002)
    }

    /// Folders for PATH that have the programs under their names. A program's own folder will not
    /// do, since /usr/bin may have an `llc` beside the test's `sed`.
    pub fn folders_with(
        programs: &BTreeMap<String, PathBuf>,
        empty: &Path,
    ) -> io::Result<Vec<PathBuf>> {
        for (name, program) in programs {
            symlink(program, empty.join(text::to_os(name)))?;
        }
        Ok(vec![empty.to_owned()])
    }
}

#[cfg(not(unix))]
mod system {
    use std::collections::BTreeMap;
    use std::io;
    use std::path::{Path, PathBuf};

    pub fn is_program(path: &Path) -> bool {
        path.is_file() && (path.extension()).is_some_and(|it| it.eq_ignore_ascii_case("exe"))
    }

    pub fn is_open_to_all(_: &Path) -> bool {
        false
    }

    /// Links need a privilege here, so these are the programs' own folders.
    pub fn folders_with(
        programs: &BTreeMap<String, PathBuf>,
        _empty: &Path,
    ) -> io::Result<Vec<PathBuf>> {
        let folders = programs.values().filter_map(|it| it.parent());
        Ok(folders.map(Path::to_owned).collect())
    }
}
