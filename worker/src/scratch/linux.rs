//! What Linux lets us do with an output folder without putting a file into it, which tests would see.
#![allow(unsafe_code)]

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use floodlit_proto::{sha256, text};
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// A lock on one name in a folder, which all processes respect. It ends with its process.
pub struct NameLock {
    _folder: Option<File>,
}

impl NameLock {
    /// `None` if another has it. On a file system without locks, everyone gets it.
    ///
    /// A folder can only be opened for reading, and so takes only shared locks. Each name therefore
    /// has a byte of the folder, and whoever has locked that byte then asks whether it is alone.
    pub fn try_take(folder: &Path, name: &str) -> Option<NameLock> {
        let byte = u64::from_le_bytes(std::array::from_fn(|at| sha256(name.as_bytes())[at]));
        let call = |folder: &File, command, kind: libc::c_int| {
            // SAFETY: all zeros is a valid `flock`, which the call reads and may write.
            unsafe {
                let mut lock: libc::flock = std::mem::zeroed();
                (lock.l_type, lock.l_len) = (kind as _, 1);
                lock.l_start = byte as libc::off_t & (libc::off_t::MAX >> 1);
                (libc::fcntl(folder.as_raw_fd(), command, &raw mut lock) == 0)
                    .then_some(lock.l_type)
            }
        };
        let folder = File::open(folder).ok();
        let locked = folder.filter(|it| call(it, libc::F_OFD_SETLK, libc::F_RDLCK).is_some());
        let other = (locked.as_ref()).and_then(|it| call(it, libc::F_OFD_GETLK, libc::F_WRLCK));
        (other.is_none_or(|kind| libc::c_int::from(kind) == libc::F_UNLCK))
            .then_some(NameLock { _folder: locked })
    }
}

/// Learns of the names that appear in folders.
#[derive(Default)]
pub struct Watcher {
    inotify: Option<OwnedFd>,
    watches: FxHashMap<PathBuf, i32>,
    /// By watch. A watch that may have missed a name is not here.
    added: FxHashMap<i32, Vec<String>>,
}

impl Watcher {
    /// Call it just before the folder is listed.
    pub fn watch(&mut self, folder: &Path) {
        self.read_events();
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let events = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MOVE_SELF;
        let add = |inotify| inotify::add_watch(inotify, folder, events).ok();
        if let Some(watch) = self.inotify.as_ref().and_then(add) {
            // Two paths of one folder have one watch, which can serve only one of them.
            self.watches.retain(|_, other| *other != watch);
            self.watches.insert(folder.to_owned(), watch);
            self.added.insert(watch, Vec::new());
        }
    }

    /// The names that have appeared since the last call. `None` if they are not all known.
    pub fn take_added(&mut self, folder: &Path) -> Option<Vec<String>> {
        self.read_events();
        (self.added.get_mut(self.watches.get(folder)?)).map(std::mem::take)
    }

    fn read_events(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            match (event.file_name(), self.added.get_mut(&event.wd())) {
                _ if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => self.added.clear(),
                (Some(name), Some(added)) => added.push(text::from_bytes(name.to_bytes()).into()),
                // The folder itself was moved or removed.
                _ => _ = self.added.remove(&event.wd()),
            }
        }
    }
}
