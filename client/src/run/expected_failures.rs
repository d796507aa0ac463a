//! Whether an expected failure is worth the second attempt that gives its evidence.

use floodlit_inputs::{Fact, Validator};
use floodlit_proto::text;
use parking_lot::Mutex;

use super::plan::RunPlan;
use crate::affected::expected_seconds;
use crate::job::PlannedJob;

/// A run may spend this long on such attempts, and a share of its tests' time.
const SECONDS_TO_OBSERVE: f64 = 1.0;
const SHARE_TO_OBSERVE: f64 = 0.05;

const EXECUTABLE: u32 = 0o111;

/// The seconds that the run has left for them.
pub(super) struct EvidenceBudget(Mutex<f64>);

impl EvidenceBudget {
    pub fn new(plan: &RunPlan) -> EvidenceBudget {
        let total: f64 = expected_seconds(&plan.selection).sum();
        EvidenceBudget(Mutex::new(SECONDS_TO_OBSERVE + SHARE_TO_OBSERVE * total))
    }

    /// The time that a cached test saves may be spent too, since lit would have spent it.
    pub fn add(&self, seconds: f64) {
        *self.0.lock() += seconds;
    }

    /// Returns whether there was that much left.
    pub fn spend(&self, seconds: f64) -> bool {
        let mut left = self.0.lock();
        let has_enough = *left >= seconds;
        if has_enough {
            *left -= seconds;
        }
        has_enough
    }
}

/// Whether its last observed attempt could not be stored, and it is still the same test with the same
/// programs. Its other inputs are left out, since they may be files that it changes in each run.
pub(super) fn was_observed_in_vain(
    plan: &RunPlan,
    job: &PlannedJob,
    validator: &Validator,
) -> bool {
    let Some(history) = plan.store.history() else {
        return false;
    };
    let test_file = text::to_path(&job.job.test_file)
        .canonicalize()
        .map(text::from_os);
    let counts = |fact: &&Fact| {
        fact.state.is_read_file() && fact.state.mode() & EXECUTABLE != 0
            || test_file.as_ref().is_ok_and(|it| *it == fact.path)
    };
    let holds = |digest| {
        let facts = history.input_set(&digest).map(Fact::from_set);
        facts.is_some_and(|it| it.iter().filter(counts).all(|fact| validator.holds(fact)))
    };
    history.trace(&job.history_id).is_some_and(|trace| {
        !trace.uncacheable.is_empty()
            && trace.key == job.key.parts
            && holds(trace.inputs.own)
            && holds(trace.inputs.shared)
    })
}
