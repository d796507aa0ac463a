//! Which errands share an action.

use std::collections::HashSet;
use std::iter;
use std::sync::Arc;

use floodlit_proto::Digest;
use tokio::sync::oneshot;

use crate::remote::errand::{Errand, Ran};
use crate::remote::parcel::Parcel;

/// For a test that has never run: about the mean of LLVM's.
const USUAL_SECONDS: f64 = 0.04;
const MOST_TESTS: usize = 1000;
/// Past this, a batch takes only tests that bring little more.
const ROOMY_BYTES: u64 = 2 << 30;
const LITTLE_BYTES: u64 = 16 << 20;

/// Dropping it runs the test here.
pub(super) struct Waiting {
    pub errand: Errand,
    pub seconds: f64,
    pub answer: oneshot::Sender<Ran>,
}

impl Waiting {
    pub fn new(errand: Errand, answer: oneshot::Sender<Ran>) -> Waiting {
        let known = Some(errand.expected_seconds).filter(|seconds| *seconds > 0.0);
        Waiting {
            seconds: known.unwrap_or(USUAL_SECONDS),
            errand,
            answer,
        }
    }

    pub fn parcels(&self) -> impl Iterator<Item = &Arc<Parcel>> {
        (self.errand.shared.iter()).chain(iter::once(&self.errand.own))
    }
}

#[derive(Default)]
struct Load {
    tests: Vec<Waiting>,
    seconds: f64,
    parcels: HashSet<Digest>,
    /// By hash.
    files: HashSet<Vec<u8>>,
    bytes: u64,
}

impl Load {
    /// Counts the test's files in, and returns the bytes that this added.
    fn count_files(&mut self, test: &Waiting) -> u64 {
        let parcels = test.parcels();
        let added: u64 = (parcels.filter(|it| self.parcels.insert(it.digest.clone())))
            .flat_map(|parcel| &parcel.set.inputs)
            .filter(|file| !file.sha256.is_empty() && self.files.insert(file.sha256.clone()))
            .map(|file| file.size)
            .sum();
        self.bytes += added;
        added
    }
}

/// Returns batches of about `seconds`, the longest first, and the tests that do not fill one.
/// Tests of the same tools go together, since each action copies its tools and warms them anew.
pub(super) fn cut(mut tests: Vec<Waiting>, seconds: f64) -> (Vec<Vec<Waiting>>, Vec<Waiting>) {
    tests.sort_by_cached_key(|test| {
        let shared = test.errand.shared.iter();
        let names: Vec<String> = shared.map(|it| it.digest.hash.clone()).collect();
        (test.seconds < seconds, test.errand.group.clone(), names)
    });
    let (mut full, mut load) = (Vec::new(), Load::default());
    for test in tests {
        if load.count_files(&test) > LITTLE_BYTES
            && load.bytes > ROOMY_BYTES
            && !load.tests.is_empty()
        {
            full.push(std::mem::take(&mut load));
            load.count_files(&test);
        }
        load.seconds += test.seconds;
        load.tests.push(test);
        if load.seconds >= seconds || load.tests.len() == MOST_TESTS {
            full.push(std::mem::take(&mut load));
        }
    }
    full.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    (full.into_iter().map(|it| it.tests).collect(), load.tests)
}

#[cfg(test)]
mod tests {
    use floodlit_proto::{Input, InputSet, Job};

    use super::*;
    use crate::remote::errand::Placement;

    fn parcel(name: &str, size: u64) -> Arc<Parcel> {
        let file = Input {
            size,
            sha256: name.into(),
            ..Input::default()
        };
        Arc::new(Parcel {
            set: InputSet { inputs: vec![file] },
            digest: Digest::of(name.as_bytes()),
            sent_in: 0.into(),
        })
    }

    fn test(name: &str, expected_seconds: f64, tool: Arc<Parcel>) -> Waiting {
        let errand = Errand {
            job: Arc::new(Job {
                name: name.to_owned(),
                ..Job::default()
            }),
            attempt: Default::default(),
            expected_seconds,
            group: None,
            shared: vec![tool],
            own: parcel(name, 100),
            whole_paths: Vec::new(),
            placement: Placement::Anywhere,
            is_repeat: false,
        };
        Waiting::new(errand, oneshot::channel().0)
    }

    fn names(tests: &[Waiting]) -> String {
        tests.iter().map(|it| &*it.errand.job.name).collect()
    }

    #[test]
    fn a_long_test_goes_first_and_alone_and_the_others_by_their_tools() {
        let tests = [("a", 1.0, "opt"), ("b", 1.0, "llc"), ("c", 9.0, "opt")];
        let more = [("d", 1.0, "opt"), ("e", 1.0, "llc")];
        let tests = tests.into_iter().chain(more);
        let tests = tests.map(|(name, seconds, tool)| test(name, seconds, parcel(tool, 1)));
        let (full, rest) = cut(tests.collect(), 2.0);
        let mut full: Vec<_> = full.iter().map(|it| names(it)).collect();
        full[1..].sort();
        assert_eq!(full, ["c", "ad", "be"]);
        assert!(rest.is_empty());
    }

    #[test]
    fn huge_tools_are_kept_apart_but_one_is_shared() {
        let tests = ["a", "b", "a", "b"].map(|tool| test(tool, 0.1, parcel(tool, 3 << 30)));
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
                let tool = parcel(&random.u8(..5).to_string(), 1 << 20);
                test(&number.to_string(), random.f64().powi(9), tool)
            };
            let (mut batches, rest) = cut((0..count).map(&mut make).collect(), seconds);
            batches.push(rest);
            for batch in &batches {
                let before_last: f64 = batch.iter().rev().skip(1).map(|it| it.seconds).sum();
                assert!(before_last < seconds && batch.len() <= MOST_TESTS, "{seed}");
            }
            let names: Vec<_> = (batches.iter().flatten().map(|it| &it.errand.job.name)).collect();
            let distinct: HashSet<_> = names.iter().collect();
            assert_eq!((names.len(), distinct.len()), (count, count), "{seed}");
        }
    }
}
