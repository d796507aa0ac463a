//! What the file system changes whenever a file changes.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use floodlit_proto::{Sha256, sha256};

const SECOND: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified_ns: i64,
    /// Unlike the modification time, programs do not set this back. Where it is not known, it is
    /// the modification time.
    pub changed_ns: i64,
}

impl Stamp {
    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Stamp {
        use std::os::unix::fs::MetadataExt;
        let nanoseconds = |seconds: i64, rest| seconds.saturating_mul(SECOND).saturating_add(rest);
        Stamp {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified_ns: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed_ns: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    #[cfg(not(unix))]
    pub fn of(metadata: &Metadata) -> Stamp {
        let modified_ns = metadata.modified().map_or(i64::MAX, since_epoch);
        Stamp {
            size: metadata.len(),
            modified_ns,
            changed_ns: modified_ns,
            ..Stamp::default()
        }
    }

    /// The stamp of what was `found` at `path`. On Windows, only this has a file's id and change time.
    #[cfg(windows)]
    pub fn at(path: &Path, found: &Metadata) -> Stamp {
        // One that is always racy is never trusted.
        let unknown = || Stamp {
            changed_ns: i64::MAX,
            ..Stamp::of(found)
        };
        match found.is_file() {
            true => super::windows::stamp_at(path).unwrap_or_else(unknown),
            false => Stamp::of(found),
        }
    }

    /// The stamp of what was `found` at a path.
    #[cfg(not(windows))]
    pub fn at(_path: &Path, found: &Metadata) -> Stamp {
        Stamp::of(found)
    }

    pub(super) fn digest(&self) -> Sha256 {
        let (modified, changed) = (self.modified_ns as u64, self.changed_ns as u64);
        let numbers = [self.device, self.inode, self.size, modified, changed];
        sha256(numbers.map(u64::to_le_bytes).as_flattened())
    }

    /// git's rule: a file changed within one tick of the file system's clock before `now` could
    /// change again and keep this stamp.
    pub fn is_racy(&self, now: SystemTime) -> bool {
        let counts_whole_seconds = self.changed_ns % SECOND == 0;
        let tick = Duration::from_millis(if counts_whole_seconds { 2020 } else { 20 });
        self.changed_ns >= since_epoch(now - tick)
    }
}

fn since_epoch(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_nanos() as i64)
}

#[cfg(unix)]
pub fn mode(metadata: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o7777
}

#[cfg(not(unix))]
pub fn mode(metadata: &Metadata) -> u32 {
    // On a folder, the attribute forbids nothing.
    if metadata.permissions().readonly() && !metadata.is_dir() {
        0o555
    } else {
        0o755
    }
}

/// Tells a pipe, a socket and the two kinds of device apart.
#[cfg(unix)]
pub fn special_type(metadata: &Metadata) -> u8 {
    (std::os::unix::fs::MetadataExt::mode(metadata) >> 12) as u8
}

#[cfg(not(unix))]
pub fn special_type(_: &Metadata) -> u8 {
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarse_clock_stays_racy_for_longer() {
        let now = UNIX_EPOCH + Duration::from_secs(101);
        let changed_at = |changed_ns| Stamp {
            changed_ns,
            ..Stamp::default()
        };
        assert!(changed_at(100 * SECOND).is_racy(now));
        assert!(!changed_at(100 * SECOND + 1).is_racy(now));
        assert!(changed_at(101 * SECOND - 1).is_racy(now));
        assert!(!changed_at(98 * SECOND).is_racy(now));
    }
}
