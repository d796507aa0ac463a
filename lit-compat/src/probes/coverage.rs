//! Finds the changed code of a lit that the probes did not run.

use std::collections::BTreeSet;

use super::bench::Trial;
use crate::construct::Construct;
use crate::python::Site;

/// Changed code that was not reached, or a new condition that always came out the same way.
pub struct Gap {
    pub place: String,
    /// The last site on the way there that was reached.
    after: Option<usize>,
    /// For a function that no probe calls, the construct that needs it.
    pub construct: Option<Construct>,
}

impl Gap {
    pub fn follows(&self, trial: &Trial) -> bool {
        self.after.is_some_and(|it| trial.reached.contains(&it))
    }
}

/// The first site is the import of the package.
pub fn reached(trials: &[Trial]) -> BTreeSet<usize> {
    let by_probes = trials.iter().flat_map(|it| &it.reached);
    by_probes.copied().chain([0]).collect()
}

/// The strings and numbers that are new in code that ran. A change may apply to just those.
pub fn constants(sites: &[Site], trials: &[Trial]) -> BTreeSet<String> {
    let sites = reached(trials).into_iter().filter_map(|it| sites.get(it));
    sites.flat_map(|it| it.constants.clone()).collect()
}

pub fn gaps(sites: &[Site], trials: &[Trial]) -> Vec<Gap> {
    let reached = reached(trials);
    let missed = |number: usize| sites.get(number).filter(|_| !reached.contains(&number));
    let changed = (0..sites.len()).filter_map(missed);
    let gap = |site: &Site| {
        let on_the_way = std::iter::successors(Some(site), |it| missed(it.parent?));
        let first = on_the_way.last().filter(|it| !it.is_optional)?;
        let is_never_called = first.parent.is_none() && first.is_changed;
        Some(Gap {
            place: format!("{}:{}", site.file, site.line),
            after: first.parent,
            construct: is_never_called.then(|| user_of(first)).flatten(),
        })
    };
    let mut gaps: Vec<_> = changed.filter(|it| it.is_changed).filter_map(gap).collect();
    let mut seen = BTreeSet::new();
    gaps.retain(|it| seen.insert((it.after, it.construct.clone())));
    gaps
}

/// The probes call every other function of a known release that a verdict depends on. A new
/// function is called from changed code, which is judged by itself.
fn user_of(function: &Site) -> Option<Construct> {
    let owner = function.function.split('.').next().unwrap_or_default();
    let finds_tests = ["get_num_tests", "getTestsInDirectory", "__init__"]
        .iter()
        .any(|it| function.function.contains(it));
    match owner {
        "TimeoutHelper" | "ExecuteCommandTimeoutException" => Some(Construct::TimeLimit),
        "executeCommand" | "GoogleTest" if !finds_tests => Some(Construct::GoogleTest),
        _ => None,
    }
}
