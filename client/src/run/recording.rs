//! Writes what a test's attempts showed into history and the stores of passes.

use std::collections::BTreeMap;
use std::sync::Arc;

use floodlit_inputs::{Depth, Evidence, Fact, Reason, State};
use floodlit_proto::{Verdict, text};
use floodlit_store::{Content, Files, Inputs, Key, NewTrace, Sighting, Trace};

use super::lifecycle::Finding;
use super::plan::RunPlan;
use crate::affected::{Builds, Effect};
use crate::job::{Attempted, PassDetails, PassStore, PlannedJob, Source};

/// History's tag for a pass that was not stored. Hardly any stored pass has it, so the next hit
/// replaces the trace.
const UNSTORED_TAG: u32 = 1;

const LONGEST_CAUSE: usize = 300;

/// How a test's life ended.
pub(super) struct Decision {
    /// In the order in which they were made. There is at least one.
    pub attempts: Vec<Attempted>,
    /// The index of the attempt whose outcome is the test's.
    pub decider: usize,
    pub finding: Finding,
    /// The only verdict that may be stored.
    pub expected: Verdict,
    /// The key of the machine that made the first attempt.
    pub key: Key,
    /// Its last pass held by function, and it ran all the same.
    pub was_deferred: bool,
    /// How a new build of a program ended its last pass.
    pub effect: Option<Effect>,
}

impl Decision {
    pub fn decider(&self) -> &Attempted {
        &self.attempts[self.decider]
    }

    /// Whether the test went as expected in the first try of its first attempt.
    pub fn first_stands(&self) -> bool {
        let decider = self.decider();
        self.decider == 0 && decider.outcome.verdict() == self.expected && !decider.was_retried()
    }

    /// Whether a plain attempt passed in place of one with shortcuts.
    pub fn passed_only_plainly(&self) -> bool {
        let verdicts = [self.decider().outcome.verdict(), self.expected];
        self.decider > 0 && verdicts == [Verdict::Pass; 2]
    }

    /// Why it took a plain attempt to pass. Empty if it did not.
    pub fn fallback(&self) -> String {
        let first = &self.attempts[0].outcome;
        match first.verdict() {
            _ if !self.passed_only_plainly() => String::new(),
            Verdict::Aborted => {
                let cause = first.output.lines().next().unwrap_or_default();
                let cause = cause.trim_start_matches("floodlit could not run this test: ");
                cause.chars().take(LONGEST_CAUSE).collect()
            }
            Verdict::Timeout => "it timed out with shortcuts".into(),
            _ => "it failed with shortcuts".into(),
        }
    }

    /// Whether it failed although it had entered no changed code.
    pub fn is_miss(&self) -> bool {
        (self.was_deferred || self.attempts[0].is_by_function) && self.decider().has_failed()
    }
}

/// The first of `stores` is this machine's. A stored pass that has `gained_hashes` is stored anew.
pub(super) fn remember(
    plan: &RunPlan,
    stores: &[Arc<dyn PassStore>],
    builds: &Builds,
    job: &PlannedJob,
    decision: &Decision,
    gained_hashes: bool,
) {
    let store = &plan.store;
    let (first, decided, key) = (&decision.attempts[0], decision.decider(), &decision.key);
    let failed = decided.outcome.verdict() != decision.expected;
    // Its first try had shortcuts, and a plain one passed.
    let needed_retry = job.attempt.shortcuts.is_some() && first.was_retried() && !failed;
    let first_stands = decision.first_stands();
    let mut sighting = Sighting {
        seconds: decided.outcome.elapsed_seconds,
        failed,
        shortcuts_blamed: needed_retry
            || matches!(
                decision.finding,
                Finding::ShortcutsToBlame | Finding::AuditDisagreed
            ),
        flaky: decision.finding == Finding::Flaky,
        ..Sighting::default()
    };
    end_contradicted(plan, stores, job, &decision.attempts);
    let trace = |evidence: &Evidence| {
        // Only the passes need the functions, which would double the size of history.
        let without_functions = |facts: &[Fact]| {
            let kept = facts
                .iter()
                .filter(|it| !matches!(it.state, State::Entered { .. }));
            Fact::to_set(&Vec::from_iter(kept.cloned()))
        };
        let inputs = Inputs::of(
            &without_functions(&evidence.own),
            &without_functions(&evidence.shared),
        );
        let trace = NewTrace {
            key,
            inputs: &inputs,
            variables: &Content::of(&plan.variables(job)),
            uncacheable: evidence.reason.iter().map(Reason::to_string).collect(),
            incomplete: evidence.is_incomplete(),
            passed: first_stands,
        };
        if let Some(history) = store.history() {
            history.record_trace(job.history_id.clone(), trace);
        }
    };
    match (&first.evidence, &first.source) {
        (None, _) => {}
        (Some(evidence), &Source::LocalCache { trace_tag }) if first_stands && !gained_hashes => {
            if !first.is_by_function {
                builds.renew(evidence, job.suite);
            }
            if job.past.trace_tag == trace_tag && !job.past.failed {
                return;
            }
            trace(evidence);
            sighting.trace_tag = Some(trace_tag);
        }
        (Some(_), Source::LocalCache { .. }) if !first_stands => {}
        (Some(evidence), _) if first_stands => {
            let evidence = with_test_file(evidence.clone(), job, store.files());
            trace(&evidence);
            sighting.trace_tag = Some(match job.is_cached && evidence.reason.is_none() {
                // The team has a pass out of its own cache, and a stamp holds only on this machine.
                true if first.is_cached() || evidence.stamped().next().is_some() => {
                    add(&stores[..1], job, decision, &evidence, builds)
                }
                true => add(stores, job, decision, &evidence, builds),
                false => UNSTORED_TAG,
            });
        }
        (Some(evidence), _) => trace(evidence),
    }
    // A split attempt that failed may have failed for being split.
    let was_observed = first.evidence.is_some() && !first.is_cached();
    sighting.splittable = was_observed.then_some(first.is_splittable && first_stands);
    if let Some(history) = store.history() {
        history.record(job.history_id.clone(), sighting);
        if decision.is_miss() {
            history.record_miss(job.history_id.clone());
        }
    }
}

/// Gives the plain attempt at an expected failure the evidence of the observed one that followed.
pub(super) fn move_evidence_of_failure(attempts: &mut [Attempted], finding: Finding) {
    if let [plain, observed] = attempts {
        let evidence = plain
            .evidence
            .insert(observed.evidence.take().unwrap_or(Evidence {
                reason: Some(Reason::NotRecorded),
                ..Evidence::default()
            }));
        if finding != Finding::FailureObserved {
            evidence.add_reason(Reason::Reported {
                wording: "it is expected to fail, and went otherwise when observed".into(),
                incomplete: true,
            });
        }
    }
}

/// A failure ends the job's stored passes, and any other verdict ends its stored failures.
pub(super) fn end_contradicted(
    plan: &RunPlan,
    stores: &[Arc<dyn PassStore>],
    job: &PlannedJob,
    attempts: &[Attempted],
) {
    let mut made = attempts.iter().filter(|it| !it.is_cached());
    if made.clone().any(|it| it.has_failed() || it.was_retried()) {
        for key in plan.all_keys(job) {
            stores.iter().for_each(|it| it.forget(&key));
        }
    }
    if made.any(|it| !matches!(it.outcome.verdict(), Verdict::Fail | Verdict::Aborted)) {
        match job.expect_failure {
            true => stores.iter().for_each(|it| it.forget(&job.key)),
            // Nearly every test comes here, which is too often to call the team's cache.
            false => plan.store.forget(&job.key.of_expected_failure()),
        }
    }
}

/// Returns the pass's tag for history.
fn add(
    stores: &[Arc<dyn PassStore>],
    job: &PlannedJob,
    decision: &Decision,
    evidence: &Evidence,
    builds: &Builds,
) -> u32 {
    let hidden = |facts| match job.roots.is_empty() {
        true => Fact::to_set(facts),
        false => job.roots.hide_inputs(&Fact::to_set(facts)),
    };
    let inputs = Inputs::of(&hidden(&evidence.own), &hidden(&evidence.shared));
    let pass = PassDetails {
        builds: builds.of(evidence, job.suite),
        ..PassDetails::of(&decision.decider().outcome, &job.roots)
    };
    (stores.iter()).for_each(|store| store.add(&decision.key, &job.roots, &inputs, &pass));
    Trace::tag(&decision.key, inputs.digests())
}

/// Whoever edits a test expects it to run, even if no command of it reads its file.
fn with_test_file(mut evidence: Evidence, job: &PlannedJob, files: &Files) -> Evidence {
    let path = job.job.test_file.clone();
    let is_read = |fact: &Fact| fact.path == path && fact.state.is_read_file();
    if !evidence.own.iter().any(is_read) {
        let is_by_path = |fact: &mut Fact| !fact.state.is_addition();
        let by_path = (evidence.own.extract_if(.., is_by_path)).map(|it| (it.path.clone(), it));
        let mut facts: BTreeMap<_, _> = by_path.collect();
        if let Err(error) = files.collect_facts(&text::to_path(&path), Depth::Read, &mut facts) {
            let cause = error.to_string();
            evidence.add_reason(Reason::Unreadable { path, cause });
        }
        evidence.own.splice(..0, facts.into_values());
    }
    evidence
}
