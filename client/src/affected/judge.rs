//! Asks the validator how far a stored pass holds, and compares builds for it.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use floodlit_functions::{FunctionSet, NotUnderstood};
use floodlit_inputs::{BuildComparer, Evidence, Fact, Rebuilt, Standing, Validator};
use floodlit_proto::{Sha256, text};
use floodlit_store::{Allowance, NoTable, Stamp};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::builds::Builds;
use super::comparison::{Comparison, Effect, as_a_whole};
use super::linking::Linkages;
use crate::{Selection, Store};

/// What is expected of a test that has never run.
const USUAL_SECONDS: f64 = 0.05;
/// The share of the tests' time that recording may cost, in a run that spares none of them.
const SHARE_TO_RECORD: f64 = 0.05;
/// The share of the run's time that it may stake on a hash which could spare it all.
const SHARE_TO_HASH: f64 = 0.2;
/// A run that spares tests may spend this much, and a share of their time. It never spends more
/// than running them would take.
const SECONDS_TO_SPARE: f64 = 2.0;
const SHARE_TO_SPARE: f64 = 0.25;

pub(crate) fn expected_seconds(selection: &Selection) -> impl Iterator<Item = f64> {
    let times = selection.chosen.iter().map(|it| it.expected_seconds());
    times.map(|it| if it > 0.0 { it } else { USUAL_SECONDS })
}

/// How long a run's lookups may wait to learn whether rewritten files still have the same content.
pub(crate) fn time_for_hashes(selection: &Selection, slots: usize) -> Duration {
    let even = expected_seconds(selection).sum::<f64>() / slots as f64;
    let wall = expected_seconds(selection).fold(even, f64::max);
    Duration::try_from_secs_f64(SHARE_TO_HASH * wall).unwrap_or(Duration::MAX)
}

/// How long a run may spend on looking into programs.
pub(crate) fn allowance(selection: &Selection, run: u64) -> Allowance {
    let total: f64 = expected_seconds(selection).sum();
    let seconds = match (0..selection.rules.len()).any(|suite| selection.spares(suite)) {
        true => total.min(SECONDS_TO_SPARE + SHARE_TO_SPARE * total),
        false => SHARE_TO_RECORD * total,
    };
    let time = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    Allowance { run, time }
}

/// The older build's hash, the newer one's path and stamp, and the suite that chooses what to ignore.
type Pair = (Sha256, String, Stamp, usize);
type Compared = Result<Arc<Comparison>, Effect>;

/// There is one for each run.
pub(crate) struct Judge {
    pub validator: Validator,
    pub builds: Builds,
    /// The ids in history of the tests that are never spared by function.
    misses: HashSet<String>,
    comparisons: Mutex<FxHashMap<Pair, Arc<OnceLock<Compared>>>>,
    linkages: Linkages,
    /// The ignored functions that a test entered, and that would otherwise have made it run.
    used_stamps: Mutex<BTreeSet<String>>,
}

struct ForTest<'a> {
    judge: &'a Judge,
    suite: usize,
    history_id: &'a str,
}

impl Judge {
    pub fn new(store: &Store, selection: &Selection, allowance: Allowance) -> Judge {
        Judge {
            validator: Validator::new(store.files().clone()),
            builds: Builds::new(store, selection, allowance),
            misses: store
                .history()
                .into_iter()
                .flat_map(|it| it.misses())
                .collect(),
            comparisons: Mutex::default(),
            linkages: Linkages::default(),
            used_stamps: Mutex::default(),
        }
    }

    /// A pass then does not stand if checking it would take more hashing than that.
    pub fn wait_for_hashes_at_most(&mut self, store: &Store, time: Duration) {
        self.validator = Validator::new(Arc::new(store.files().waiting_at_most(time)));
    }

    pub fn standing(
        &self,
        evidence: &Evidence,
        suite: usize,
        history_id: &str,
    ) -> Standing<Effect> {
        let test = ForTest {
            judge: self,
            suite,
            history_id,
        };
        self.validator.check_by_function(evidence, &test)
    }

    /// Why the program of a broken fact was not judged by function. `None` for any other file.
    pub fn why_as_a_whole(&self, fact: &Fact) -> Option<String> {
        let is_read = fact.state.is_read_file() && text::to_path(&fact.path).is_file();
        match is_read.then(|| self.builds.current_table(&fact.path))? {
            Ok(_) | Err(NoTable::NotUnderstood(NotUnderstood::NotAProgram)) => None,
            Err(cause) => Some(as_a_whole(&fact.path, cause)),
        }
    }

    pub fn used_stamps(&self) -> Vec<String> {
        self.used_stamps.lock().iter().cloned().collect()
    }

    pub(super) fn comparisons(&self) -> Vec<Arc<Comparison>> {
        let comparisons = self.comparisons.lock();
        comparisons
            .values()
            .filter_map(|it| it.get()?.clone().ok())
            .collect()
    }

    fn comparison(&self, rebuilt: &Rebuilt, suite: usize) -> Compared {
        let found = text::to_path(rebuilt.path).metadata();
        let stamp =
            Stamp::of(&found.map_err(|error| Effect::Unknown(as_a_whole(rebuilt.path, error)))?);
        if stamp.is_racy(SystemTime::now()) {
            return Err(Effect::Unknown(as_a_whole(
                rebuilt.path,
                "it is being written",
            )));
        }
        let pair = (rebuilt.hash, rebuilt.path.to_owned(), stamp, suite);
        let slot = Arc::clone(self.comparisons.lock().entry(pair).or_default());
        let compare =
            || Comparison::new(&self.builds, rebuilt.path, &rebuilt.hash, suite).map(Arc::new);
        slot.get_or_init(compare).clone()
    }
}

impl BuildComparer for ForTest<'_> {
    type Effect = Effect;

    fn compare(&self, rebuilt: &[Rebuilt], evidence: &Evidence) -> Result<(), Effect> {
        let judge = self.judge;
        if judge.misses.contains(self.history_id) {
            let cause = "it has once failed without entering changed code, so it is never spared";
            return Err(Effect::Reaches(cause.into()));
        }
        let mut compared = Vec::new();
        for rebuilt in rebuilt {
            let comparison = judge.comparison(rebuilt, self.suite)?;
            let entered = FunctionSet::decode(rebuilt.functions, comparison.old.numbering());
            let unknown =
                || Effect::Unknown(as_a_whole(rebuilt.path, "another floodlit recorded it"));
            compared.push((comparison, entered.ok_or_else(unknown)?));
        }
        let affected = compared
            .iter()
            .filter(|(it, entered)| it.counted.meets(entered));
        let affected = affected.map(|(it, entered)| (Arc::clone(it), it.counted.common(entered)));
        let affected: Vec<_> = affected.collect();
        if !affected.is_empty() {
            return Err(Effect::Enters(affected));
        }
        for (comparison, _) in &compared {
            if let Some(part) = comparison.changes.whole {
                return Err(Effect::Reaches(as_a_whole(
                    &comparison.path,
                    format!("{part} changed"),
                )));
            }
            judge.linkages.check(comparison, evidence, &judge.builds)?;
        }
        for (comparison, entered) in &compared {
            let ignored = comparison.readable_names(comparison.ignored.common(entered).iter());
            let commit = comparison
                .changes
                .commit_differs
                .then_some("a commit's hash in a string");
            let mut used = judge.used_stamps.lock();
            used.extend(
                ignored
                    .into_iter()
                    .flatten()
                    .chain(commit)
                    .map(str::to_owned),
            );
        }
        Ok(())
    }
}
