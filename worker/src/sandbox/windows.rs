//! Windows, which confines nothing: a root is a plain folder, and jobs are rewritten to use it.
#![allow(unsafe_code)]

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::text;
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

use super::entry::{Entry, Found};

const WRITABLE: u32 = 0o200;

pub fn enter(root: &Path, _identity: Identity) -> io::Result<()> {
    // It goes into commands that have already been quoted.
    let is_plain = |it: char| it.is_ascii_alphanumeric() || r":\._-".contains(it);
    let shown = text::from_os(root);
    let shown = shown.trim_start_matches(r"\\?\");
    if !shown.chars().all(is_plain) || shown.find(':') != Some(1) {
        return Err(io::Error::other(
            r"--work-dir must be on a drive, with only ASCII letters, digits and ._- in its names, as in C:\work",
        ));
    }
    // SAFETY: on Windows, setting a variable is always sound.
    unsafe {
        env::set_var("TMP", format!(r"{shown}\tmp"));
        env::set_var("PATHEXT", ".COM;.EXE;.BAT;.CMD");
    }
    crate::process::expect_missing_libraries();
    Ok(())
}

pub(super) fn enter_nested(_root: &Path, _identity: Identity) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Ctrl-C reaches all of a console's processes, and is meant for the worker.
pub(super) fn detach() {
    // SAFETY: it only sets a flag.
    unsafe { SetConsoleCtrlHandler(None, true.into()) };
}

pub(super) fn enter_container(_identity: Identity) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn hide_memory() -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub(super) fn may_write(_folder: &Path) -> bool {
    false
}

pub(super) fn open_own_file(_path: &Path) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn remove_tree(folder: &Path) -> io::Result<()> {
    crate::scratch::remove(folder)
}

pub(super) fn free_bytes(folder: &Path) -> io::Result<u64> {
    let name: Vec<_> = folder.as_os_str().encode_wide().chain([0]).collect();
    let mut free = 0;
    // SAFETY: the name ends with 0, and the totals that are not wanted may be null.
    match unsafe { GetDiskFreeSpaceExW(name.as_ptr(), &mut free, null_mut(), null_mut()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(free),
    }
}

pub(super) fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(mode & WRITABLE == 0);
    file.set_permissions(permissions)
}

pub(super) struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Folder> {
        match fs::symlink_metadata(path)?.is_dir() {
            true => Ok(Folder(path.to_owned())),
            false => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn descend(&self, name: &str) -> io::Result<Folder> {
        Folder::open(&self.0.join(text::to_os(name)))
    }

    pub fn look(&self, name: &str) -> io::Result<Found> {
        Ok(match fs::symlink_metadata(self.0.join(text::to_os(name))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Found::Absent,
            Err(error) => return Err(error),
            Ok(found) if found.is_dir() => Found::Folder { mode: 0o755 },
            Ok(found) if found.is_file() => Found::File {
                mode: 0o555
                    | if found.permissions().readonly() {
                        0
                    } else {
                        WRITABLE
                    },
                size: found.len(),
                stamp: [found.creation_time(), found.last_write_time(), 0],
            },
            Ok(_) => Found::Other,
        })
    }

    /// Replaces what was found. A folder gives way only if it is empty.
    pub fn put(&self, name: &str, found: &Found, entry: &Entry) -> io::Result<()> {
        let path = self.0.join(text::to_os(name));
        match (found, entry) {
            (Found::Folder { .. }, Entry::Folder { .. }) | (Found::Absent, _) => {}
            (Found::Folder { .. }, _) => fs::remove_dir(&path)?,
            _ => remove_tree(&path)?,
        }
        match entry {
            Entry::Absent => Ok(()),
            Entry::File { staged } => fs::rename(staged, path),
            Entry::Folder { .. } => fs::create_dir_all(path),
            Entry::Link { .. } => Err(ErrorKind::PermissionDenied.into()),
        }
    }
}
