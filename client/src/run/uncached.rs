//! Counts the tests that went as expected and could not be cached, by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use floodlit_proto::text;
use floodlit_report::counted;
use parking_lot::Mutex;

use super::recording::Decision;
use crate::job::PlannedJob;

/// The line is meant to be read at a glance, and `why` has the rest.
const MOST_CAUSES: usize = 3;

#[derive(Default)]
pub(super) struct Uncached(Mutex<BTreeMap<String, usize>>);

impl Uncached {
    pub fn add(&self, cause: &str) {
        // Each test has its own path in such a cause, unless the file is the kernel's.
        let is_kernels = |word: &str| {
            ["/dev/", "/proc/", "/sys/"]
                .iter()
                .any(|it| word.starts_with(it))
        };
        let general = |word| match str::contains(word, '/') && !is_kernels(word) {
            true => "a file",
            false => word,
        };
        let cause = Vec::from_iter(cause.split(' ').map(general)).join(" ");
        *self.0.lock().entry(cause).or_default() += 1;
    }

    pub fn add_decision(&self, job: &PlannedJob, decision: &Decision) {
        let decider = decision.decider();
        if decider.is_cached() || decider.outcome.verdict() != decision.expected {
            return;
        }
        let cause = match (job.restriction, &decider.evidence) {
            (Some(restriction), _) => restriction.to_string(),
            _ if decider.was_retried() => "it needed a retry".into(),
            (_, Some(evidence)) => match &evidence.reason {
                Some(reason) => reason.to_string(),
                None => return,
            },
            _ if job.expect_failure => {
                "it is expected to fail, and was not worth a second attempt".into()
            }
            _ => "it passed in a plain attempt".into(),
        };
        self.add(&cause);
    }

    /// `None` if there are no such tests.
    pub fn describe(&self) -> Option<String> {
        let mut causes = Vec::from_iter(self.0.lock().clone());
        causes.sort_by_key(|&(_, count)| Reverse(count));
        let total: usize = causes.iter().map(|(_, count)| count).sum();
        let rest = causes.split_off(MOST_CAUSES.min(causes.len()));
        let rest: usize = rest.iter().map(|(_, count)| count).sum();
        causes.extend((rest > 0).then(|| ("other causes".to_owned(), rest)));
        let with_count =
            |(cause, count): &(String, usize)| format!("{} ({count})", text::display(cause));
        let causes = Vec::from_iter(causes.iter().map(with_count)).join("; ");
        let tests = counted(total, "test");
        (total > 0).then(|| format!("{tests} could not be cached: {causes}. See `floodlit why`"))
    }
}
