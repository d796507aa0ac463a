//! Which attempts share an action.

use std::collections::HashSet;
use std::iter;
use std::sync::Arc;

use floodlit_proto::Digest;
use tokio::sync::oneshot;

use crate::remote::attempt::{RemoteAttempt, RemoteOutcome};
use crate::remote::bundle::InputBundle;

/// For a test that has never run: about the mean of LLVM's.
const USUAL_SECONDS: f64 = 0.04;
const MOST_TESTS: usize = 1000;
/// Past this, a batch takes only tests that bring little more.
const ROOMY_BYTES: u64 = 2 << 30;
const LITTLE_BYTES: u64 = 16 << 20;

/// Dropping it runs the test here.
pub(super) struct QueuedAttempt {
    pub remote: RemoteAttempt,
    pub seconds: f64,
    pub answer: oneshot::Sender<RemoteOutcome>,
}

impl QueuedAttempt {
    pub fn new(remote: RemoteAttempt, answer: oneshot::Sender<RemoteOutcome>) -> QueuedAttempt {
        let known = Some(remote.expected_seconds).filter(|seconds| *seconds > 0.0);
        QueuedAttempt {
            seconds: known.unwrap_or(USUAL_SECONDS),
            remote,
            answer,
        }
    }

    pub fn bundles(&self) -> impl Iterator<Item = &Arc<InputBundle>> {
        (self.remote.shared.iter()).chain(iter::once(&self.remote.own))
    }
}

#[derive(Default)]
struct Batch {
    tests: Vec<QueuedAttempt>,
    seconds: f64,
    bundles: HashSet<Digest>,
    files: HashSet<Digest>,
    bytes: u64,
}

impl Batch {
    /// Counts the test's files in, and returns the bytes that this added.
    fn count_files(&mut self, test: &QueuedAttempt) -> u64 {
        let bundles = test.bundles();
        let added: u64 = (bundles.filter(|it| self.bundles.insert(it.digest.clone())))
            .flat_map(|bundle| bundle.contents())
            .filter(|(file, _)| self.files.insert(file.clone()))
            .map(|(file, _)| file.size_bytes as u64)
            .sum();
        self.bytes += added;
        added
    }
}

/// Returns batches of about `seconds`, the longest first, and the tests that do not fill one.
/// Tests of the same tools go together, since each action copies its tools and warms them anew.
pub(super) fn cut(
    mut tests: Vec<QueuedAttempt>,
    seconds: f64,
) -> (Vec<Vec<QueuedAttempt>>, Vec<QueuedAttempt>) {
    tests.sort_by_cached_key(|test| {
        let shared = test.remote.shared.iter();
        let names: Vec<String> = shared.map(|it| it.digest.hash.clone()).collect();
        (test.seconds < seconds, test.remote.group.clone(), names)
    });
    let (mut full, mut batch) = (Vec::new(), Batch::default());
    for test in tests {
        if batch.count_files(&test) > LITTLE_BYTES
            && batch.bytes > ROOMY_BYTES
            && !batch.tests.is_empty()
        {
            full.push(std::mem::take(&mut batch));
            batch.count_files(&test);
        }
        batch.seconds += test.seconds;
        batch.tests.push(test);
        if batch.seconds >= seconds || batch.tests.len() == MOST_TESTS {
            full.push(std::mem::take(&mut batch));
        }
    }
    full.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    (full.into_iter().map(|it| it.tests).collect(), batch.tests)
}

#[cfg(test)]
mod tests {
    use floodlit_inputs::State;
    use floodlit_proto::{Job, sha256};

    use super::*;
    use crate::job::Placement;
    use crate::remote::bundle::FileToShip;

    fn bundle(name: &str, size: u64) -> Arc<InputBundle> {
        let (mode, hash) = (0, sha256(name.as_bytes()));
        let file = FileToShip::of(name, State::Content { mode, size, hash });
        Arc::new(InputBundle::of([(name.to_owned(), file)].into()))
    }

    fn test(name: &str, expected_seconds: f64, tool: Arc<InputBundle>) -> QueuedAttempt {
        let remote = RemoteAttempt {
            job: Arc::new(Job {
                name: name.to_owned(),
                ..Job::default()
            }),
            attempt: Default::default(),
            expected_seconds,
            group: None,
            shared: vec![tool],
            own: bundle(name, 100),
            whole_paths: Vec::new(),
            placement: Placement::Anywhere,
            is_repeat: false,
        };
        QueuedAttempt::new(remote, oneshot::channel().0)
    }

    fn names(tests: &[QueuedAttempt]) -> String {
        tests.iter().map(|it| &*it.remote.job.name).collect()
    }

    #[test]
    fn a_long_test_goes_first_and_alone_and_the_others_by_their_tools() {
        let tests = [("a", 1.0, "opt"), ("b", 1.0, "llc"), ("c", 9.0, "opt")];
        let more = [("d", 1.0, "opt"), ("e", 1.0, "llc")];
        let tests = tests.into_iter().chain(more);
        let tests = tests.map(|(name, seconds, tool)| test(name, seconds, bundle(tool, 1)));
        let (full, rest) = cut(tests.collect(), 2.0);
        let mut full: Vec<_> = full.iter().map(|it| names(it)).collect();
        full[1..].sort();
        assert_eq!(full, ["c", "ad", "be"]);
        assert!(rest.is_empty());
    }

    #[test]
    fn huge_tools_are_kept_apart_but_one_is_shared() {
        let tests = ["a", "b", "a", "b"].map(|tool| test(tool, 0.1, bundle(tool, 3 << 30)));
        let (full, rest) = cut(tests.into(), 2.0);
        let mut all = [names(&full[0]), names(&rest)];
        all.sort();
        assert_eq!((full.len(), all), (1, ["aa", "bb"].map(String::from)));
    }

    #[test]
    fn every_test_is_in_one_batch_of_bounded_length() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, seconds) = (random.usize(..1500), random.f64() * 200.0);
            let mut make = |number: usize| {
                let tool = bundle(&random.u8(..5).to_string(), 1 << 20);
                test(&number.to_string(), random.f64().powi(9), tool)
            };
            let (mut batches, rest) = cut((0..count).map(&mut make).collect(), seconds);
            batches.push(rest);
            for batch in &batches {
                let before_last: f64 = batch.iter().rev().skip(1).map(|it| it.seconds).sum();
                assert!(before_last < seconds && batch.len() <= MOST_TESTS, "{seed}");
            }
            let names: Vec<_> = (batches.iter().flatten().map(|it| &it.remote.job.name)).collect();
            let distinct: HashSet<_> = names.iter().collect();
            assert_eq!((names.len(), distinct.len()), (count, count), "{seed}");
        }
    }
}
