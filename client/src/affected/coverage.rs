//! Finds the changed code that no test entered.

use std::collections::BTreeSet;
use std::fs::File;

use floodlit_functions::FunctionSet;
use floodlit_inputs::{Evidence, State};
use floodlit_proto::{Sha256, text};
use floodlit_report::{Note, counted};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Judge;
use super::builds::entered;
use super::comparison::Comparison;

#[derive(Default)]
pub(crate) struct Coverage(Mutex<Totals>);

#[derive(Default)]
struct Totals {
    /// By the numbering of a program's functions and its hash, all that any test entered.
    entered: FxHashMap<(u64, Sha256), FunctionSet>,
    /// By a program's hash, the tests that read it and have no record of its functions.
    unrecorded: FxHashMap<Sha256, usize>,
    unobserved: usize,
}

impl Coverage {
    /// Adds a test that ran, or whose pass holds exactly.
    pub fn add(&self, evidence: Option<&Evidence>) {
        let Some(evidence) = evidence else {
            return self.0.lock().unobserved += 1;
        };
        let recorded: Vec<_> = entered(evidence)
            .filter_map(|(_, hash, it)| Some((hash, FunctionSet::decode_any(it)?)))
            .collect();
        let mut totals = self.0.lock();
        for fact in evidence.shared.iter() {
            if let State::Content { hash, .. } = fact.state
                && !recorded.iter().any(|it| it.0 == hash)
            {
                *totals.unrecorded.entry(hash).or_default() += 1;
            }
        }
        for (hash, (numbering, functions)) in recorded {
            totals
                .entered
                .entry((numbering, hash))
                .or_default()
                .add_all(&functions);
        }
    }

    /// Call it only if every test that could enter the code has been added.
    pub fn note(&self, judge: &Judge) -> Option<Note> {
        // The changes are those since the last build that was tested.
        let mut comparisons = judge.comparisons();
        comparisons.sort_by_key(|it| (it.new_hash, std::cmp::Reverse(it.origin.seen_milliseconds)));
        comparisons.dedup_by_key(|it| it.new_hash);
        let totals = self.0.lock();
        let (mut names, mut unrecorded) = (BTreeSet::new(), 0);
        for comparison in &comparisons {
            let not_entered = totals.not_entered(comparison);
            if !not_entered.is_empty() {
                unrecorded = unrecorded.max(
                    totals
                        .unrecorded
                        .get(&comparison.new_hash)
                        .copied()
                        .unwrap_or(0),
                );
            }
            names.extend(not_entered);
        }
        let text = match unrecorded + totals.unobserved {
            0 => "Changed code that no test entered:".to_owned(),
            count => format!(
                "Changed code that no test entered ({} ran without being recorded):",
                counted(count, "test")
            ),
        };
        (!names.is_empty()).then(|| Note::new(&text, &Vec::from_iter(names)))
    }
}

impl Totals {
    fn not_entered(&self, comparison: &Comparison) -> Vec<String> {
        let entered = self
            .entered
            .get(&(comparison.new.numbering(), comparison.new_hash));
        let added = comparison.changes.added.iter();
        let missed: FunctionSet = added
            .filter(|it| entered.is_none_or(|entered| !entered.contains(*it)))
            .collect();
        let file = (!missed.is_empty()).then(|| File::open(text::to_path(&comparison.path)).ok());
        let names = file
            .flatten()
            .into_iter()
            .flat_map(|file| comparison.new.names(&missed, &file));
        // The tests that enter an ignored function have not run.
        let ignored = comparison.readable_names(comparison.ignored.iter());
        let names = names.filter_map(|(_, name)| Some(name?.readable));
        names
            .filter(|name| !ignored.contains(&Some(name)))
            .collect()
    }
}
