//! Gives one attempt at a time a test's `%t` files, and removes those that were there before.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io, thread};

use floodlit_proto::text;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::platform::{NameLock, Watcher};
use super::remove::remove;
use crate::stop::Cancel;

/// A folder that has been listed this often is watched for new names from then on.
const LISTINGS_BEFORE_WATCHING: u32 = 8;

/// What an output folder holds. Listing it for each of its thousands of tests would take quadratic
/// time.
#[derive(Default)]
struct Listing {
    run: u64,
    names: BTreeSet<String>,
    times_listed: u32,
    /// The tests that have run since this run first came here, and may have added files.
    attempted: FxHashSet<String>,
}

#[derive(Default)]
pub struct OutputFolders {
    listings: Mutex<FxHashMap<PathBuf, Arc<Mutex<Listing>>>>,
    watcher: Mutex<Watcher>,
    claimed: Mutex<FxHashSet<PathBuf>>,
}

/// No other attempt uses or cleans the same `%t` files until this is dropped.
pub struct Claim<'a> {
    folders: &'a OutputFolders,
    name: PathBuf,
    against_other_runs: Option<NameLock>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.against_other_runs = None;
        self.folders.claimed.lock().remove(&self.name);
    }
}

impl OutputFolders {
    /// Makes the output folder, waits until no other attempt has the `%t*` files of the test at
    /// `scratch_base`, and removes them. `None` for a job that has no such files.
    pub fn claim(
        &self,
        scratch_base: &str,
        run: u64,
        cancel: &Cancel,
    ) -> io::Result<Option<Claim<'_>>> {
        let base = text::to_path(scratch_base);
        let (Some(folder), Some(name)) = (base.parent(), base.file_name()) else {
            return Ok(None);
        };
        if !folder.is_dir() {
            fs::create_dir_all(folder)?;
        }
        let prefix = text::from_os(name) + ".tmp";
        // The `%t*` of `a.ll` also matches the files of a test that is named `a.ll.tmp2.ll`.
        let shortest = prefix.split_inclusive(".tmp").next().unwrap_or(&prefix);
        let mut has_waited = false;
        let claim = loop {
            match self.try_claim(folder, shortest) {
                Some(claim) => break claim,
                None if cancel.is_cancelled() => return Err(io::ErrorKind::Interrupted.into()),
                None => has_waited = true,
            }
            // Two runs that ask at the same moment both give way, so they wait unequally long.
            let spread = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros() % 10;
            thread::sleep(Duration::from_millis(5 + u64::from(spread)));
        };
        for name in self.take_names(folder, &prefix, run, has_waited)? {
            remove(&folder.join(text::to_os(&name)))?;
        }
        Ok(Some(claim))
    }

    fn try_claim(&self, folder: &Path, name: &str) -> Option<Claim<'_>> {
        let path = folder.join(text::to_os(name));
        let is_free = self.claimed.lock().insert(path.clone());
        let mut claim = is_free.then(|| Claim {
            folders: self,
            name: path,
            against_other_runs: None,
        })?;
        claim.against_other_runs = Some(NameLock::try_take(folder, name)?);
        Some(claim)
    }

    /// The names in `folder` that start with `prefix`. Some may be gone already.
    fn take_names(
        &self,
        folder: &Path,
        prefix: &str,
        run: u64,
        was_used: bool,
    ) -> io::Result<Vec<String>> {
        let shared = Arc::clone(self.listings.lock().entry(folder.to_owned()).or_default());
        let listing = &mut *shared.lock();
        if listing.run != run {
            *listing = Listing {
                run,
                ..Listing::default()
            };
        }
        let is_repeat = !listing.attempted.insert(prefix.to_owned()) || was_used;
        if listing.times_listed == 0 || is_repeat {
            let is_watched = listing.times_listed > LISTINGS_BEFORE_WATCHING;
            match is_watched.then(|| self.watcher.lock().take_added(folder)) {
                Some(Some(added)) => listing.names.extend(added),
                _ => {
                    if listing.times_listed >= LISTINGS_BEFORE_WATCHING {
                        self.watcher.lock().watch(folder);
                    }
                    let names = fs::read_dir(folder)?.map(|it| Ok(text::from_os(it?.file_name())));
                    listing.names = names.collect::<io::Result<_>>()?;
                    listing.times_listed += 1;
                }
            }
        }
        let from_prefix = listing.names.range(prefix.to_owned()..);
        let own = from_prefix.take_while(|name| name.starts_with(prefix));
        let own: Vec<String> = own.cloned().collect();
        own.iter().for_each(|name| _ = listing.names.remove(name));
        Ok(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_attempt_starts_clean_and_a_folder_is_listed_only_a_few_times() {
        let (folder, folders) = (tempfile::tempdir().unwrap(), OutputFolders::default());
        for attempt in 0..200 {
            let base = text::from_os(folder.path().join(format!("{}.ll", attempt / 2)));
            let _claim = folders.claim(&base, 1, &Cancel::default()).unwrap();
            fs::File::create_new(format!("{base}.tmp.o")).unwrap();
        }
        let times_listed = folders.listings.lock()[folder.path()].lock().times_listed;
        assert!(
            times_listed < 20 || !cfg!(target_os = "linux"),
            "{times_listed}"
        );
    }

    #[test]
    fn files_that_are_claimed_are_not_cleaned() {
        let (folder, cancelled) = (tempfile::tempdir().unwrap(), Cancel::default());
        cancelled.cancel();
        let base = |name: &str| text::from_os(folder.path().join(name));
        let (ours, theirs) = (OutputFolders::default(), OutputFolders::default());
        let held = ours.claim(&base("a.ll.tmp2.ll"), 1, &cancelled).unwrap();
        fs::write(base("a.ll.tmp2.ll.tmp"), "").unwrap();
        assert!(ours.claim(&base("a.ll"), 1, &cancelled).is_err());
        assert!(ours.claim(&base("b.ll"), 1, &cancelled).is_ok());
        if cfg!(target_os = "linux") {
            assert!(theirs.claim(&base("a.ll.tmp2.ll"), 2, &cancelled).is_err());
        }
        assert!(Path::new(&base("a.ll.tmp2.ll.tmp")).exists());
        drop(held);
        assert!(theirs.claim(&base("a.ll"), 2, &cancelled).is_ok());
    }
}
