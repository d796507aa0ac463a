//! The attempts at a test whose format is written in Python.

use floodlit_inputs::{Fact, State};
use floodlit_lit_compat::format::FormatResult;
use floodlit_lit_compat::{Pool, Test};
use floodlit_proto::{Outcome, Verdict};

use crate::job::{Attempted, Source};

/// lit's own code runs it, unobserved.
pub(super) fn attempt_plainly(test: &Test, pool: &Pool) -> Attempted {
    let outcome = match pool.run(test) {
        Ok(result) => FormatResult {
            result,
            rests_on_failure: false,
        }
        .into_outcome(),
        Err(error) => Outcome {
            verdict: Verdict::Unresolved.into(),
            output: error.to_string(),
            ..Outcome::default()
        },
    };
    Attempted::new(outcome, Source::ThisMachine)
}

/// Whether the format accepted a failure, which counts only once a plain attempt agrees.
pub(super) fn needs_confirming(ended: &Attempted) -> bool {
    !ended.is_cached()
        && ended.outcome.verdict() == Verdict::Pass
        && FormatResult::of(&ended.outcome).is_some_and(|it| it.rests_on_failure)
}

/// A known bug often depends on where code lies in memory, so no function can stand for it.
pub(super) fn forget_functions(ended: &mut Attempted) {
    if let Some(evidence) = &mut ended.evidence {
        let is_kept = |fact: &Fact| !matches!(fact.state, State::Entered { .. });
        evidence.own.retain(is_kept);
        evidence.shared = evidence
            .shared
            .iter()
            .filter(|it| is_kept(it))
            .cloned()
            .collect();
    }
}

/// Several of lit's codes count as a pass.
pub(super) fn codes_differ(one: &Attempted, other: &Attempted) -> bool {
    let code = |it: &Attempted| FormatResult::of(&it.outcome).map(|it| it.result.code);
    code(one) != code(other)
}
