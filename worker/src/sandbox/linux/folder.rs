//! Changing a folder through its descriptor, so that no link is followed.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use floodlit_proto::text;
use rustix::fs::{self as calls, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::path::Arg;

use crate::sandbox::entry::{Entry, Found};

/// Deeper folders that a test has closed are left behind.
const MAX_DEPTH: usize = 256;

pub(in crate::sandbox) struct Folder(OwnedFd);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Folder> {
        Folder::at(CWD, path)
    }

    /// A link is `NotADirectory`.
    pub fn descend(&self, name: &str) -> io::Result<Folder> {
        Folder::at(&self.0, text::to_os(name))
    }

    #[allow(clippy::unnecessary_cast)] // The fields' types differ between architectures.
    pub fn look(&self, name: &str) -> io::Result<Found> {
        let name = text::to_os(name);
        let stat = match calls::statat(&self.0, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(Found::Absent),
            stat => stat?,
        };
        let mode = stat.st_mode & 0o7777;
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Found::File {
                mode,
                size: stat.st_size as u64,
                stamp: [
                    stat.st_ino as u64,
                    stat.st_ctime as u64,
                    stat.st_ctime_nsec as u64,
                ],
            },
            FileType::Directory => Found::Folder { mode },
            FileType::Symlink => {
                let target = calls::readlinkat(&self.0, &name, Vec::new())?;
                Found::Link {
                    target: text::from_bytes(target.as_bytes()).into_owned(),
                }
            }
            _ => Found::Other,
        })
    }

    /// Replaces what was found. A folder gives way only if it is empty.
    pub fn put(&self, name: &str, found: &Found, entry: &Entry) -> io::Result<()> {
        let mode = calls::fstat(&self.0)?.st_mode & 0o7777;
        if mode & 0o200 != 0 {
            return self.replace(name, found, entry);
        }
        self.set_mode(mode | 0o200)?;
        self.replace(name, found, entry).and(self.set_mode(mode))
    }

    fn replace(&self, name: &str, found: &Found, entry: &Entry) -> io::Result<()> {
        let os_name = text::to_os(name);
        match (found, entry) {
            (Found::Folder { .. }, Entry::Folder { .. }) | (Found::Absent, _) => {}
            (Found::Folder { .. }, _) => calls::unlinkat(&self.0, &os_name, AtFlags::REMOVEDIR)?,
            (_, Entry::File { .. }) => {}
            _ => calls::unlinkat(&self.0, &os_name, AtFlags::empty())?,
        }
        match entry {
            Entry::Absent => {}
            Entry::File { staged } => match calls::renameat(CWD, *staged, &self.0, &os_name) {
                Err(Errno::XDEV) => self.copy_in(staged, name)?,
                renamed => renamed?,
            },
            Entry::Link { target } => calls::symlinkat(text::to_os(target), &self.0, &os_name)?,
            Entry::Folder { mode } => match calls::mkdirat(&self.0, &os_name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => self.descend(name)?.set_mode(*mode)?,
                Err(error) => return Err(error.into()),
            },
        }
        Ok(())
    }

    /// In a container, the worker's folder is often on a volume of its own.
    fn copy_in(&self, staged: &Path, name: &str) -> io::Result<()> {
        let (name, found) = (text::to_os(name), fs::metadata(staged)?);
        calls::unlinkat(&self.0, &name, AtFlags::empty()).ok();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut copy = File::from(calls::openat(&self.0, &name, flags, Mode::empty())?);
        calls::chmod(staged, Mode::RUSR)?;
        io::copy(&mut File::open(staged)?, &mut copy)?;
        copy.set_modified(found.modified()?)?;
        copy.set_permissions(found.permissions())?;
        fs::remove_file(staged)
    }

    fn at(folder: impl std::os::fd::AsFd, name: impl Arg) -> io::Result<Folder> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Folder(calls::openat(folder, name, flags, Mode::empty())?))
    }

    /// fchmod refuses a descriptor opened with O_PATH, which is all that a closed folder gives.
    fn set_mode(&self, mode: u32) -> io::Result<()> {
        let path = format!("/proc/self/fd/{}", self.0.as_raw_fd());
        Ok(calls::chmod(path, Mode::from_raw_mode(mode))?)
    }

    fn make_removable(&self, depth: usize) -> io::Result<()> {
        self.set_mode(0o700)?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        for entry in Dir::new(calls::openat(&self.0, ".", flags, Mode::empty())?)? {
            let entry = entry?;
            let name: &CStr = entry.file_name();
            if depth < MAX_DEPTH
                && ![c".", c".."].contains(&name)
                && let Ok(inner) = Folder::at(&self.0, name)
            {
                inner.make_removable(depth + 1)?;
            }
        }
        Ok(())
    }
}

pub(in crate::sandbox) fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    Ok(calls::fchmod(file, Mode::from_raw_mode(mode))?)
}

/// 0 also when no more files can be made.
pub(in crate::sandbox) fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = calls::statvfs(folder)?;
    let is_out_of_inodes = disk.f_files > 0 && disk.f_favail == 0;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize) * u64::from(!is_out_of_inodes))
}

/// Also removes folders that may not be written or read.
pub(crate) fn remove_tree(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        Folder::open(folder)?.make_removable(0)?;
        fs::remove_dir_all(folder)
    })
}
