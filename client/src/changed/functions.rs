//! Selecting the tests whose last pass entered code that has changed since.

use floodlit_inputs::{Evidence, Standing};
use floodlit_lit_compat::Plan;
use floodlit_proto::Sha256;
use floodlit_store::Results;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::checkout::Checkout;
use super::summary::Reason;
use crate::affected::{self, Effect, Judge, entered};
use crate::cache::local::PassReader;
use crate::job::plan_of;
use crate::{Store, history_id};

struct Search<'a> {
    checkout: &'a Checkout<'a>,
    store: &'a Store,
    results: &'a Results,
    reader: PassReader,
    judge: Judge,
    /// By a build's hash, whether it was last seen before the merge base.
    are_outdated: Mutex<FxHashMap<Sha256, bool>>,
}

/// Returns whether the tests that are still left out are known to enter no changed code.
pub(super) fn select(checkout: &Checkout, store: &Store, reasons: &mut [Option<Reason>]) -> bool {
    let left_out = checkout.undecided(reasons);
    let Some(results) = store.results.as_deref().filter(|it| it.has_builds()) else {
        return left_out.is_empty();
    };
    let search = Search {
        judge: Judge::new(
            store,
            checkout.selection,
            affected::allowance(checkout.selection, 0),
        ),
        reader: PassReader::default(),
        are_outdated: Mutex::default(),
        checkout,
        store,
        results,
    };
    let found: Vec<_> = left_out
        .par_iter()
        .map(|test| search.is_affected(*test))
        .collect();
    for (test, _) in left_out.iter().zip(&found).filter(|it| *it.1 == Some(true)) {
        reasons[*test] = Some(Reason::EnteredChange);
    }
    !found.contains(&None)
}

impl Search<'_> {
    /// `None` if no pass says.
    fn is_affected(&self, index: usize) -> Option<bool> {
        let test = &self.checkout.tests()[index];
        let job = match plan_of(test) {
            Plan::Run { job, .. } => job,
            Plan::Decided(_) => return Some(false),
            Plan::Python => return None,
        };
        let (suite, id) = (test.suite().id, history_id(test));
        let roots = &self.checkout.selection.rules()[suite].roots;
        let key = self.store.keys.key(&job, roots, false);
        let mut is_affected = None;
        for (_, evidence) in self.reader.read(self.results, &key, roots, suite) {
            if self.judge.validator.check(&evidence).is_ok() {
                return Some(false);
            } else if self.is_outdated(&evidence) {
                continue;
            }
            match self.judge.standing(&evidence, suite, &id) {
                Standing::Holds | Standing::HoldsByFunction => return Some(false),
                Standing::Affected(Effect::Enters(_) | Effect::Reaches(_)) => {
                    is_affected = Some(true)
                }
                Standing::Affected(Effect::Unknown(_)) | Standing::Refused => {}
            }
        }
        is_affected
    }

    /// Such evidence would count the changes of others, which were tested before they were merged.
    fn is_outdated(&self, evidence: &Evidence) -> bool {
        let mut known = self.are_outdated.lock();
        entered(evidence).any(|(_, hash, _)| {
            *known.entry(hash).or_insert_with(|| {
                let origin = self.results.origin(&hash);
                origin.is_some_and(|it| {
                    self.checkout
                        .repository
                        .lacks(&it.commit, &self.checkout.base)
                })
            })
        })
    }
}
