//! Changes to files, which set a case up or edit it between runs.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

/// Each names its path first. All but `Mode`, `Time` and `GiveAway` replace what is there.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// Every file gets the same time, so that only its content shows an edit.
    Write(&'static str, &'static str),
    /// Copies a file of the tools' folder `built`.
    Install(&'static str, &'static str),
    Link(&'static str, &'static str),
    Folder(&'static str),
    NamedPipe(&'static str),
    Socket(&'static str),
    Remove(&'static str),
    /// The mode is in octal.
    Mode(&'static str, &'static str),
    /// Milliseconds after the time that every file starts with.
    Time(&'static str, u64),
    /// Gives the file to another user, which only root can do.
    GiveAway(&'static str),
}

impl Change {
    pub fn apply(self, folder: &Path, built: &Path) {
        let vacated = |name: &str| {
            let path = folder.join(name);
            remove(&path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };
        let write = |name: &str, content: &[u8]| {
            // A file that is there keeps its inode.
            let path = folder.join(name);
            let is_file = fs::symlink_metadata(&path).is_ok_and(|it| it.is_file());
            fs::write(if is_file { path } else { vacated(name) }, content).unwrap();
        };
        match self {
            Change::Write(name, content) => {
                write(name, content.as_bytes());
                Change::Time(name, 0).apply(folder, built);
            }
            Change::Install(name, source) => {
                write(name, &fs::read(built.join(source)).unwrap());
                Change::Mode(name, "755").apply(folder, built);
                Change::Time(name, 0).apply(folder, built);
            }
            Change::Link(name, target) => symlink(target, vacated(name)).unwrap(),
            Change::Folder(name) => fs::create_dir(vacated(name)).unwrap(),
            Change::NamedPipe(name) => {
                let status = Command::new("mkfifo").arg(vacated(name)).status();
                assert!(status.unwrap().success());
            }
            Change::Socket(name) => {
                // The path of a socket must be short when it is bound.
                UnixListener::bind(built.join("socket")).unwrap();
                fs::rename(built.join("socket"), vacated(name)).unwrap();
            }
            Change::Remove(name) => _ = vacated(name),
            Change::Mode(name, mode) => {
                let mode = Permissions::from_mode(u32::from_str_radix(mode, 8).unwrap());
                fs::set_permissions(folder.join(name), mode).unwrap();
            }
            Change::Time(name, milliseconds) => {
                let time = UNIX_EPOCH + Duration::from_millis(1_600_000_000_000 + milliseconds);
                let file = File::open(folder.join(name)).unwrap();
                file.set_modified(time).unwrap();
            }
            Change::GiveAway(name) => _ = chown(folder.join(name), Some(65534), None),
        }
    }
}

/// Removes whatever is at `path`, even folders that their owner may not enter.
pub fn remove(path: &Path) {
    let Ok(found) = fs::symlink_metadata(path) else {
        return;
    };
    if !found.is_dir() {
        fs::remove_file(path).unwrap();
    } else if fs::remove_dir_all(path).is_err() {
        let mut chmod = Command::new("chmod");
        chmod.args(["-R", "u+rwx"]).arg(path).status().unwrap();
        fs::remove_dir_all(path).unwrap();
    }
}
