//! What some tests did in the remembered runs of some commits.

use std::collections::{HashMap, HashSet};

use floodlit_proto::RunSummary;
use floodlit_proto::grpc::fleet::{Baseline, BaselineRequest};
use floodlit_store::{Runs, StoreError};

/// Reading all of a commit's verdicts is slow, and a new test is in none.
const MOST_COMMITS_READ: usize = 10;

/// Follows each test back through the commits, until it passes or fails in another way.
pub(super) fn find(runs: &Runs, request: BaselineRequest) -> Result<Baseline, StoreError> {
    let mut baseline = Baseline::default();
    let mut followed: HashSet<String> = request.tests.iter().cloned().collect();
    let mut reads_left = MOST_COMMITS_READ;
    // An outsider must not be able to make a failure known, nor edits that were never committed.
    let counts = |run: &RunSummary| run.is_trusted && !run.has_edits && run.kind == request.kind;
    for commit in &request.commits {
        let ids = Vec::from_iter(
            runs.of_commit(commit)?
                .into_iter()
                .filter(counts)
                .map(|it| it.id),
        );
        if ids.is_empty() {
            continue;
        } else if baseline.commit.is_empty() {
            baseline.commit.clone_from(commit);
        }
        let mut failures = HashMap::new();
        for id in &ids {
            failures.extend(runs.failures(id)?);
        }
        followed.retain(|name| {
            let Some(signature) = failures.get(name) else {
                return true;
            };
            let precedent = baseline.precedents.entry(name.clone()).or_default();
            let goes_on = precedent.since.is_empty() || precedent.signature == *signature;
            if goes_on {
                (precedent.signature, precedent.since) = (signature.clone(), commit.clone());
            }
            goes_on
        });
        if followed.iter().any(|name| !failures.contains_key(name)) {
            match reads_left.checked_sub(1) {
                Some(left) => reads_left = left,
                None => followed.retain(|name| failures.contains_key(name)),
            }
            for id in ids.iter().filter(|_| reads_left > 0) {
                let tests = runs.verdicts(id)?.unwrap_or_default().tests;
                for test in tests.iter().filter(|it| it.code != "SKIPPED") {
                    if !failures.contains_key(&test.name) {
                        followed.remove(&test.name);
                    }
                }
            }
        }
        if followed.is_empty() {
            break;
        }
    }
    for name in request.tests {
        if let signatures @ [_, ..] = &runs.flaky_signatures(&name)?[..] {
            baseline
                .precedents
                .entry(name)
                .or_default()
                .flaky_signatures = signatures.to_vec();
        }
    }
    Ok(baseline)
}
