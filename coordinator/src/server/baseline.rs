//! What some tests did in the remembered runs of some commits.

use std::collections::{HashMap, HashSet};

use floodlit_proto::RunSummary;
use floodlit_proto::grpc::fleet::{Baseline, BaselineRequest};
use floodlit_store::{Runs, StoreError};

/// Reading all of a run's verdicts is slow, and a new test is in none.
const MOST_VERDICTS_READ: usize = 2_000_000;

/// Follows each test back through the commits, until it passes or fails in another way.
pub(super) fn find(runs: &Runs, request: BaselineRequest) -> Result<Baseline, StoreError> {
    let mut baseline = Baseline::default();
    let mut followed: HashSet<String> = request.tests.iter().cloned().collect();
    let mut verdicts_read = 0;
    // An outsider must not be able to make a failure known, nor edits that were never committed.
    let counts = |run: &RunSummary| run.is_trusted && !run.has_edits && run.kind == request.kind;
    for commit in &request.commits {
        // A commit has a run for each shard, and may have been run again. The newest verdict counts.
        let mut undecided = std::mem::take(&mut followed);
        for run in runs.of_commit(commit)?.into_iter().filter(counts) {
            if baseline.commit.is_empty() {
                baseline.commit.clone_from(commit);
            }
            for (name, signature) in HashMap::<_, _>::from_iter(runs.failures(&run.id)?) {
                if !undecided.remove(&name) {
                    continue;
                }
                let precedent = baseline.precedents.entry(name.clone()).or_default();
                if precedent.since.is_empty() || precedent.signature == signature {
                    (precedent.signature, precedent.since) = (signature, commit.clone());
                    followed.insert(name);
                }
            }
            if undecided.is_empty() || verdicts_read > MOST_VERDICTS_READ {
                undecided.clear();
                break;
            }
            let tests = runs.verdicts(&run.id)?.unwrap_or_default().tests;
            verdicts_read += tests.len();
            for test in tests.iter().filter(|it| it.code != "SKIPPED") {
                undecided.remove(&test.name);
            }
        }
        followed.extend(undecided);
        if followed.is_empty() {
            break;
        }
    }
    for name in request.tests {
        let signatures = runs.flaky_signatures(&name, &request.kind)?;
        if !signatures.is_empty() {
            baseline
                .precedents
                .entry(name)
                .or_default()
                .flaky_signatures = signatures;
        }
    }
    Ok(baseline)
}

#[cfg(test)]
mod tests {
    use floodlit_proto::{Message as _, TestVerdict, TestVerdicts};

    use super::*;

    /// Each run is a commit, and a letter for the test: it passed, failed, was flaky or did not run.
    fn precedent(history: &[(&str, char)]) -> Option<(String, usize)> {
        let folder = tempfile::tempdir().unwrap();
        let runs = Runs::open(folder.path()).unwrap();
        for (number, &(commit, letter)) in history.iter().enumerate() {
            let summary = RunSummary {
                id: number.to_string(),
                commit: commit.to_owned(),
                is_trusted: true,
                has_edits: commit == "edited",
                ..RunSummary::default()
            };
            let test = TestVerdict {
                name: if letter == '-' { "other" } else { "test" }.to_owned(),
                is_failure: "F~".contains(letter),
                is_flaky: letter == '~',
                signature: "same".to_owned(),
                ..TestVerdict::default()
            };
            let verdicts = TestVerdicts { tests: vec![test] }.encode_to_vec();
            runs.add(&summary, &verdicts, b"", u64::MAX).unwrap();
        }
        let request = BaselineRequest {
            commits: ["c", "b", "a"].map(str::to_owned).into(),
            tests: vec!["test".to_owned()],
            ..BaselineRequest::default()
        };
        let found = find(&runs, request).unwrap().precedents.remove("test");
        found.map(|it| (it.since, it.flaky_signatures.len()))
    }

    #[test]
    fn the_nearest_and_newest_verdict_counts() {
        let since = |commit: &str| Some((commit.to_owned(), 0));
        assert_eq!(precedent(&[("a", 'F'), ("b", '-'), ("c", 'F')]), since("a"));
        assert_eq!(precedent(&[("a", 'F'), ("b", '.'), ("c", 'F')]), since("c"));
        assert_eq!(precedent(&[("a", 'F'), ("b", '.'), ("c", '-')]), None);
        assert_eq!(precedent(&[("c", 'F'), ("c", '-')]), since("c"));
        assert_eq!(precedent(&[("c", 'F'), ("c", '.')]), None);
        assert_eq!(
            precedent(&[("topic", '~'), ("c", '.')]),
            Some((String::new(), 1))
        );
        assert_eq!(precedent(&[("edited", '~'), ("c", '.')]), None);
    }
}
