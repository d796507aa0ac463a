//! Removing what a test left, whatever it did to the modes.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::path::Path;

/// Removes a file or a tree, even one that a test made read-only.
pub fn remove(path: &Path) -> io::Result<()> {
    let attempt = || match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        // On Windows, a link to a folder goes as a folder does.
        Ok(_) if cfg!(windows) && path.is_dir() => fs::remove_dir(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    attempt().or_else(|_| {
        open_up(path);
        attempt()
    })
}

fn open_up(path: &Path) {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else {
            continue;
        };
        if let Some(permissions) = for_removal(&found) {
            let _ = fs::set_permissions(&path, permissions);
        }
        if found.is_dir() {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| entry.path()));
        }
    }
}

#[cfg(unix)]
fn for_removal(found: &Metadata) -> Option<Permissions> {
    (found.is_dir()).then(|| std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

/// Not every file system lets a read-only file be removed.
#[cfg(windows)]
#[expect(clippy::permissions_set_readonly_false, reason = "that is about Unix")]
fn for_removal(found: &Metadata) -> Option<Permissions> {
    let mut permissions = found.permissions();
    permissions.set_readonly(false);
    (!found.is_symlink()).then_some(permissions)
}
