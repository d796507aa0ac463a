//! Whose each failure is: new, known from the base, flaky, or quarantined.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use floodlit_proto::Digest;
use floodlit_proto::grpc::fleet::{Baseline as Recorded, Precedent};
use floodlit_report::{
    Code, JunitResults, Note, Standing, TestRecord, failure_signature, short_commit,
};
use floodlit_store::{History, PastVerdict, PastVerdicts};

use crate::{Selection, SuiteRules};

/// The passes in a row after which a quarantined test is called steady.
const STEADY_PASSES: usize = 10;

/// What the failed tests did before this change.
pub struct Baseline {
    /// Says what was compared with.
    pub note: Option<Note>,
    /// By full name.
    precedents: HashMap<String, Precedent>,
}

impl Baseline {
    /// `None` if the files ran none of these tests, as those of another suite did not.
    pub fn from_junit(files: &JunitResults, tests: &[&TestRecord]) -> Option<Baseline> {
        tests.iter().find_map(|it| files.result_of(it))?;
        let precedent = |test: &&TestRecord| {
            let earlier = files.result_of(test).filter(|it| it.code.is_failure)?;
            let precedent = Precedent {
                signature: signature(&earlier.output),
                ..Precedent::default()
            };
            Some((test.full_name(), precedent))
        };
        let failures = tests.iter().filter(|it| it.code.is_failure);
        Some(Baseline {
            note: None,
            precedents: failures.filter_map(precedent).collect(),
        })
    }

    /// `None` if the coordinator has no run to compare with.
    pub(crate) fn from_coordinator(recorded: Recorded, base: &str) -> Option<Baseline> {
        let (found, base) = (short_commit(&recorded.commit), short_commit(base));
        let text = match found == base {
            true => format!("Compared with the run at {base}, which this change is based on."),
            false => format!("Compared with the run at {found}, since the base {base} has none."),
        };
        (!found.is_empty()).then(|| Baseline {
            note: Some(Note::new(&text, &[])),
            precedents: recorded.precedents.into_iter().collect(),
        })
    }
}

/// Equal for two logs that show the same failure. Empty for a log that cannot be compared.
pub(crate) fn signature(log: &str) -> String {
    let hash = |it: String| Digest::of(it.as_bytes()).hash[..32].to_owned();
    failure_signature(log).map(hash).unwrap_or_default()
}

#[derive(Default)]
pub struct Triage {
    /// By suite id.
    rules: Vec<SuiteRules>,
    /// The history ids of the selected tests that are quarantined.
    quarantined: Vec<String>,
}

impl Triage {
    pub fn new(selection: &Selection) -> Triage {
        let rules = selection.rules().to_vec();
        let tests = selection.tests();
        let quarantined = tests.filter(|it| rules[it.suite().id].is_quarantined(it.path()));
        Triage {
            quarantined: quarantined.map(crate::history_id).collect(),
            rules,
        }
    }

    /// The full names of the failures that are flaky. Having been flaky excuses a test only when it
    /// fails as it did then, here or in the baseline. `history` must have this run already.
    pub fn flaky(
        tests: &[&TestRecord],
        baseline: Option<&Baseline>,
        history: Option<&History>,
    ) -> HashSet<String> {
        let has_suspects = tests.iter().any(|it| it.is_flaky_failure());
        let past = history.filter(|_| has_suspects).map(|history| {
            let all = history.notable_verdicts().into_iter();
            HashMap::<_, _>::from_iter(all.map(|it| (it.name, it.verdicts)))
        });
        let is_flaky = |test: &TestRecord, name: &String| {
            let signature = LazyCell::new(|| signature(&test.output));
            let here = |past: &HashMap<String, Vec<PastVerdict>>| {
                let mut verdicts = past.get(name).into_iter().flatten();
                verdicts.any(|it| it.flaky && it.signature == *signature)
            };
            let precedent = baseline.and_then(|it| it.precedents.get(name));
            let is_alike = test.is_flaky_failure() && past.as_ref().is_none_or(here)
                || precedent.is_some_and(|it| it.flaky_signatures.contains(&signature));
            is_alike && !signature.is_empty()
        };
        let failures = tests.iter().filter(|it| it.code.is_failure);
        let named = failures.map(|it| (*it, it.full_name()));
        let (flaky, steady): (Vec<_>, Vec<_>) = named.partition(|(it, name)| is_flaky(it, name));
        let [flaky, steady] =
            [flaky, steady].map(|it| HashSet::from_iter(it.into_iter().map(|it| it.1)));
        &flaky - &steady
    }

    /// Without a baseline, only quarantined failures get a standing.
    pub fn standings(
        &self,
        tests: &[&TestRecord],
        baseline: Option<&Baseline>,
        flaky: &HashSet<String>,
    ) -> HashMap<String, Standing> {
        let failures = tests.iter().filter(|it| it.code.is_failure);
        let mut standings = HashMap::<String, Option<Standing>>::new();
        for test in failures {
            let rules = self.rules.get(test.suite.id);
            let standing = match rules.is_some_and(|it| it.is_quarantined(&test.path)) {
                true => Some(Standing::Quarantined),
                false => baseline.map(|it| judge(test, it, flaky)),
            };
            // Two suites may share a name, and then an excuse for one test must not cover the other.
            let is_excused = standing.as_ref().is_some_and(|it| !it.is_new());
            let kept = standings
                .entry(test.full_name())
                .or_insert(standing.clone());
            if !is_excused {
                *kept = standing;
            }
        }
        let judged = |(name, standing): (String, Option<Standing>)| Some((name, standing?));
        standings.into_iter().filter_map(judged).collect()
    }

    /// Names the quarantined tests that have been steady.
    pub fn note(&self, history: Option<&History>) -> Option<Note> {
        let is_steady = |test: &PastVerdicts| {
            let latest = test.verdicts.iter().rev();
            latest
                .take_while(|it| it.code == Code::PASS.name && !it.flaky)
                .count()
                >= STEADY_PASSES
        };
        let past = self
            .quarantined
            .iter()
            .filter_map(|id| history?.verdicts(id));
        let steady = Vec::from_iter(past.filter(is_steady).map(|it| it.name));
        let text =
            format!("Passed {STEADY_PASSES} times in a row, and can come out of quarantine:");
        (!steady.is_empty()).then(|| Note::new(&text, &steady))
    }
}

fn judge(test: &TestRecord, baseline: &Baseline, flaky: &HashSet<String>) -> Standing {
    let (name, signature) = (test.full_name(), signature(&test.output));
    let precedent = baseline.precedents.get(&name).cloned().unwrap_or_default();
    if flaky.contains(&name) {
        Standing::Flaky
    } else if signature.is_empty() || precedent.signature.is_empty() {
        Standing::New
    } else if precedent.signature == signature {
        let since = Some(precedent.since).filter(|it| !it.is_empty());
        Standing::Known { since }
    } else {
        Standing::Different
    }
}
