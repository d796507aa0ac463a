//! What a run has learned, and stores later so that no verdict waits for a hash or for git.

use std::mem::take;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use floodlit_inputs::Evidence;
use floodlit_report::{Code, Diagnosis};
use floodlit_store::PastVerdict;
use parking_lot::Mutex;

use super::plan::RunPlan;
use super::recording::{Decision, remember};
use super::records::Conclusion;
use crate::affected::{Builds, Coverage};
use crate::history_id;
use crate::job::{PassStore, PlannedJob};

/// git's usual abbreviation in a large repository.
const COMMIT_DIGITS: usize = 12;

/// Where a run's results go.
#[derive(Clone, Copy)]
pub(super) struct Destinations<'a> {
    pub plan: &'a RunPlan,
    /// This machine's store comes first.
    pub stores: &'a [Arc<dyn PassStore>],
    pub builds: &'a Builds,
    pub coverage: &'a Coverage,
}

pub(super) struct Unwritten {
    run_began: u64,
    /// Their evidence has a large file only by its stamp.
    passes: Mutex<Vec<(Arc<PlannedJob>, Decision)>>,
    /// Each is beside its test's position, and lacks its commit.
    verdicts: Mutex<Vec<(usize, PastVerdict)>>,
}

impl Unwritten {
    pub fn new() -> Unwritten {
        Unwritten {
            run_began: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            passes: Mutex::default(),
            verdicts: Mutex::default(),
        }
    }

    /// A failure is stored at once, and so is a pass that needs no further hash.
    pub fn add_decision(&self, job: Arc<PlannedJob>, mut decision: Decision, to: Destinations) {
        if stamped_pass(&decision).is_some() && !decision.attempts[0].is_by_function {
            return self.passes.lock().push((job, decision));
        }
        store(&job, &mut decision, to);
    }

    pub fn add_verdict(&self, position: usize, conclusion: &Conclusion, fallback: String) {
        let record = &conclusion.record;
        if record.cached || record.code == Code::UNSUPPORTED {
            return;
        }
        let flaky = conclusion.is_flaky();
        let of_failure = |describe: fn(&str) -> String| match record.code.is_failure {
            true => describe(&record.output),
            false => String::new(),
        };
        let verdict = PastVerdict {
            signature: of_failure(crate::triage::signature),
            cause: of_failure(|log| Diagnosis::of(log).headline()),
            log: if flaky {
                record.short_log()
            } else {
                String::new()
            },
            run_began: self.run_began,
            commit: String::new(),
            code: record.code.name.to_string(),
            failed: record.code.is_failure,
            flaky,
            seconds: record.elapsed.unwrap_or_default() as f32,
            fallback,
        };
        self.verdicts.lock().push((position, verdict));
    }

    /// Once `gives_up` says so, the passes that still lack a hash are stored with their stamps.
    pub fn write(&self, to: Destinations, gives_up: &dyn Fn() -> bool) {
        let verdicts = take(&mut *self.verdicts.lock());
        if let Some(history) = to.plan.store.history() {
            for (position, mut verdict) in verdicts {
                let test = to.plan.test(position);
                let commit = to.builds.commit(test.suite().id);
                verdict.commit = commit.chars().take(COMMIT_DIGITS).collect();
                history.record_verdict(history_id(test), test.full_name(), verdict);
            }
        }
        let passes = take(&mut *self.passes.lock());
        for (job, mut decision) in passes {
            stamped_pass(&decision).inspect(|it| to.plan.store.files().hash_stamped(it, gives_up));
            store(&job, &mut decision, to);
        }
    }
}

fn stamped_pass(decision: &Decision) -> Option<&Evidence> {
    let evidence = decision.attempts[0].evidence.as_ref()?;
    (decision.first_stands() && evidence.stamped().next().is_some()).then_some(evidence)
}

fn store(job: &PlannedJob, decision: &mut Decision, to: Destinations) {
    let first = &mut decision.attempts[0];
    let mut gained_hashes = false;
    if let Some(evidence) = first.evidence.as_mut().filter(|_| !first.is_by_function) {
        let stamped = evidence.stamped().count();
        to.plan.store.files().fill_in_hashes(evidence);
        gained_hashes = evidence.stamped().count() < stamped;
    }
    if to.plan.selection.covers_changed_code && !first.is_by_function && !decision.was_deferred {
        // The functions of an expected failure are not recorded.
        to.coverage
            .add(first.evidence.as_ref().filter(|_| !job.expect_failure));
    }
    remember(to.plan, to.stores, to.builds, job, decision, gained_hashes);
}
