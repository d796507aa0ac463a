//! The tables of programs' functions, each made once and only where that pays.

use std::fs::File;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use floodlit_functions::{NotUnderstood, Table, loaded_size};
use floodlit_inputs::{Depth, State};
use floodlit_proto::{Sha256, text};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Files, Results, Stamp};

/// About how many bytes of a program one core fingerprints in a second, and how many it copies.
const FINGERPRINTED_PER_SECOND: f64 = 120e6;
const COPIED_PER_SECOND: f64 = 800e6;
/// A smaller program takes about as long as starting a test, and is never refused.
const SMALL_BYTES: u64 = 4 << 20;

/// How long one run may spend on tables, and on copies that record.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The number that the run's attempts share.
    pub run: u64,
    pub time: Duration,
}

/// It displays as the end of "the file counts as a whole, since …".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoTable {
    #[error(transparent)]
    NotUnderstood(#[from] NotUnderstood),
    #[error("looking into it would cost more than it saves for so few tests")]
    TooCostly,
}

type Slot = Arc<OnceLock<Result<Arc<Table>, NotUnderstood>>>;

pub struct Tables {
    files: Arc<Files>,
    archive: Weak<Results>,
    by_hash: Mutex<FxHashMap<Sha256, Slot>>,
    loading: Mutex<()>,
    spending: Mutex<Spending>,
}

/// What the last run has been granted.
#[derive(Default)]
struct Spending {
    run: u64,
    seconds: f64,
    granted: Vec<(Stamp, Work)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Fingerprinting,
    Copying,
}

impl Tables {
    /// A table that `archive` has is not made again.
    pub fn new(files: Arc<Files>, archive: Weak<Results>) -> Tables {
        Tables {
            files,
            archive,
            by_hash: Mutex::default(),
            loading: Mutex::default(),
            spending: Mutex::default(),
        }
    }

    /// The table of an earlier build, if it is kept.
    pub fn stored(&self, hash: &Sha256) -> Option<Arc<Table>> {
        let made = |slot: &Slot| slot.get()?.clone().ok();
        let known = || self.by_hash.lock().get(hash).and_then(made);
        known().or_else(|| {
            // Every slot wants the same table at the same moment.
            let _turn = self.loading.lock();
            known().or_else(|| self.add(*hash, self.archive.upgrade()?.table(hash)?.bytes()))
        })
    }

    /// Takes an encoded table that was made elsewhere. `None` if it is damaged.
    pub fn add(&self, hash: Sha256, bytes: &[u8]) -> Option<Arc<Table>> {
        let table = Arc::new(Table::from_bytes(bytes)?);
        self.slot(hash).get_or_init(|| Ok(table)).clone().ok()
    }

    /// The hash and the table of `file`, which is open at `path`. `is_copied` counts the making of
    /// a copy against the allowance too.
    pub fn of(
        &self,
        path: &str,
        file: &File,
        allowance: Allowance,
        is_copied: bool,
    ) -> Result<(Sha256, Arc<Table>), NoTable> {
        let size = loaded_size(file)?;
        let stamp = Stamp::of(&file.metadata().map_err(|_| NotUnderstood::Damaged)?);
        let may =
            |work| size < SMALL_BYTES || self.spending.lock().grant(allowance, stamp, work, size);
        // A file that has never been hashed is most likely a new build, which has no table yet.
        let is_new = !self.files.knows_hash(path, stamp);
        if is_copied && !may(Work::Copying) || is_new && !may(Work::Fingerprinting) {
            return Err(NoTable::TooCostly);
        }
        let is_racy = stamp.is_racy(SystemTime::now());
        let hash = self.hash_at(path).ok_or(NotUnderstood::Damaged)?;
        if let Some(table) = self.stored(&hash) {
            return Ok((hash, table));
        } else if !may(Work::Fingerprinting) {
            return Err(NoTable::TooCostly);
        }
        let make = || {
            let table = Table::of(file)?;
            // A table must never be filed under another build's hash.
            let is_unchanged = [file.metadata(), text::to_path(path).metadata()]
                .iter()
                .all(|now| now.as_ref().is_ok_and(|it| Stamp::of(it) == stamp))
                && (!is_racy || self.hash_at(path) == Some(hash));
            is_unchanged
                .then(|| Arc::new(table))
                .ok_or(NotUnderstood::Damaged)
        };
        Ok((hash, self.slot(hash).get_or_init(make).clone()?))
    }

    /// As [`Tables::of`], for a caller that has not opened the file.
    pub fn at(&self, path: &str, allowance: Allowance) -> Result<(Sha256, Arc<Table>), NoTable> {
        let file = File::open(text::to_path(path)).map_err(|_| NotUnderstood::Damaged)?;
        self.of(path, &file, allowance, false)
    }

    /// The hash of the file that is at `path` now.
    pub fn hash_at(&self, path: &str) -> Option<Sha256> {
        match self.files.fact(path, Depth::Read).ok()?.state {
            State::Content { hash, .. } => Some(hash),
            _ => None,
        }
    }

    /// Frees the memory of the tables. A session calls it between runs.
    pub fn forget_all(&self) {
        self.by_hash.lock().clear();
    }

    fn slot(&self, hash: Sha256) -> Slot {
        Arc::clone(self.by_hash.lock().entry(hash).or_default())
    }
}

impl Spending {
    fn grant(&mut self, allowance: Allowance, file: Stamp, work: Work, bytes: u64) -> bool {
        if self.run != allowance.run {
            *self = Spending {
                run: allowance.run,
                ..Spending::default()
            };
        }
        if self.granted.contains(&(file, work)) {
            return true;
        }
        let rate = match work {
            Work::Fingerprinting => FINGERPRINTED_PER_SECOND,
            Work::Copying => COPIED_PER_SECOND,
        };
        let seconds = self.seconds + bytes as f64 / rate;
        let fits = seconds <= allowance.time.as_secs_f64();
        if fits {
            self.seconds = seconds;
            self.granted.push((file, work));
        }
        fits
    }
}
