//! One copy of a large library on huge pages, for every parent that has loaded it.
//!
//! A parent's private copy pays only after many forks of that one tool. This one is made once, and
//! then serves even a tool that is used five times.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use floodlit_shim::Remapping;
use floodlit_store::Stamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::process::Pid;

use crate::huge_pages::{Budget, FORKS_BEFORE_COPYING, Grant, HUGE_PAGE, huge_file};
use crate::observe::unobserved;

/// A file with less code than this has too few whole huge pages to matter.
const LEAST_CODE: u64 = 2 * HUGE_PAGE;
/// A run starts with its longest tests, which fork seldom and gain the most.
const TIME_BEFORE_COPYING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct SharedCode(Mutex<FxHashMap<Stamp, Weak<LargeFile>>>);

struct LargeFile {
    path: PathBuf,
    stamp: Stamp,
    forks: AtomicU32,
    first_loaded: Instant,
    is_being_copied: AtomicBool,
    copy: OnceLock<Option<(File, Grant)>>,
}

/// Where one parent has a large file.
pub struct Loaded {
    file: Arc<LargeFile>,
    /// Those that still come from the file itself.
    parts: Mutex<Vec<Remapping>>,
}

impl SharedCode {
    /// The large ones among a parent's `files`. `None` if one of them cannot be shared.
    pub fn loaded_by<'a>(
        &self,
        parent: Pid,
        files: impl Iterator<Item = (&'a Path, Stamp)>,
    ) -> Option<Vec<Loaded>> {
        let maps = fs::read(format!("/proc/{}/smaps", parent.as_raw_nonzero())).ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let mut loaded = Vec::new();
        for (path, stamp) in files.filter(|(_, stamp)| stamp.size >= LEAST_CODE) {
            let parts = constant_parts(&maps, &fs::canonicalize(path).ok()?.to_string_lossy());
            let code = parts.iter().filter(|part| part.is_code);
            if code.map(|part| part.length).sum::<u64>() < LEAST_CODE {
                continue;
            }
            let is_aligned = |part: &Remapping| part.address % HUGE_PAGE == part.offset % HUGE_PAGE;
            if !parts.iter().any(is_aligned) {
                return None;
            }
            let (file, parts) = (self.file(path, stamp), Mutex::new(parts));
            loaded.push(Loaded { file, parts });
        }
        Some(loaded)
    }

    fn file(&self, path: &Path, stamp: Stamp) -> Arc<LargeFile> {
        let mut files = self.0.lock();
        files.retain(|_, file| file.strong_count() > 0);
        let known = files.get(&stamp).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let file = Arc::new(LargeFile {
                path: path.to_owned(),
                stamp,
                forks: AtomicU32::new(0),
                first_loaded: Instant::now(),
                is_being_copied: AtomicBool::new(false),
                copy: OnceLock::new(),
            });
            files.insert(stamp, Arc::downgrade(&file));
            file
        })
    }
}

impl Loaded {
    /// Counts a fork, and calls `remap` for each part once the copy is there. Returns false if
    /// there never will be one.
    pub fn before_fork(
        &self,
        budget: &Arc<Budget>,
        mut remap: impl FnMut(&Remapping, &File) -> io::Result<()>,
    ) -> io::Result<bool> {
        let is_due = self.file.forks.fetch_add(1, Relaxed) >= FORKS_BEFORE_COPYING
            || self.file.first_loaded.elapsed() >= TIME_BEFORE_COPYING;
        if is_due && !self.file.is_being_copied.swap(true, Relaxed) {
            let (file, budget) = (Arc::clone(&self.file), Arc::clone(budget));
            let copy = unobserved(move || file.copy_within(&budget));
            self.file.copy.get_or_init(|| copy.ok().flatten());
        }
        match self.file.copy.get() {
            Some(Some((copy, _))) => {
                let mut parts = self.parts.lock();
                parts.drain(..).try_for_each(|part| remap(&part, copy))?;
                Ok(true)
            }
            Some(None) => Ok(false),
            None => Ok(true),
        }
    }
}

impl LargeFile {
    fn copy_within(&self, budget: &Arc<Budget>) -> Option<(File, Grant)> {
        let grant = budget.grant(self.stamp.size)?;
        let mut original = File::open(&self.path).ok()?;
        let mut copy = huge_file(self.stamp.size).ok()?;
        io::copy(&mut original, &mut copy).ok()?;
        (Stamp::of(&original.metadata().ok()?) == self.stamp).then_some((copy, grant))
    }
}

/// The read-only mappings of `path` that hold the file's own bytes: neither the loader nor a
/// constructor has written to them.
fn constant_parts(smaps: &str, path: &str) -> Vec<Remapping> {
    let (mut parts, mut current) = (Vec::new(), None);
    for line in smaps.lines() {
        match line.strip_prefix("Anonymous:") {
            Some(size) => parts.extend(current.take().filter(|_| size.trim() == "0 kB")),
            None => current = current.or_else(|| read_only_mapping(line, path)),
        }
    }
    parts
}

fn read_only_mapping(line: &str, path: &str) -> Option<Remapping> {
    let fields: Vec<_> = line.strip_suffix(path)?.split_whitespace().collect();
    let [range, access @ ("r--p" | "r-xp"), offset, _device, _inode] = fields[..] else {
        return None;
    };
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = range.split_once('-')?;
    Some(Remapping {
        address: number(start)?,
        length: number(end)?.checked_sub(number(start)?)?,
        offset: number(offset)?,
        is_code: access == "r-xp",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_untouched_read_only_mappings_of_that_file_are_constant() {
        let mapping = |start: u64, access, path, written| {
            let end = start + 0x1000;
            format!(
                "{start:x}-{end:x} {access} 00002000 fe:00 7    {path}\n\
                 Rss: 4 kB\nAnonymous:   {written} kB\nVmFlags: rd\n"
            )
        };
        let smaps = [
            mapping(0x1000, "r-xp", "/a b/lib.so", 0),
            mapping(0x2000, "r-xp", "/a b/lib.so", 4),
            mapping(0x3000, "rw-p", "/a b/lib.so", 0),
            mapping(0x4000, "r--p", "/other/a b/lib.so", 0),
            mapping(0x5000, "r--p", "/a b/lib.so (deleted)", 0),
            mapping(0x6000, "r--p", "/a b/lib.so", 0),
        ];
        let parts = constant_parts(&smaps.concat(), "/a b/lib.so");
        let found: Vec<_> = (parts.iter().map(|it| (it.address, it.is_code))).collect();
        assert_eq!(found, [(0x1000, true), (0x6000, false)]);
    }
}
