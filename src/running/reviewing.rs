//! Deciding, once the tests have run, whose each failure is and whether it fails the run.

use floodlit_client::Triage;
use floodlit_client::remote::RunReporter;
use floodlit_report::{Run, Standing, TestRecord};
use floodlit_store::History;

use crate::flags::{FailOn, Flags};
use crate::reports::Reports;

pub struct Reviewed {
    /// No failure is one that fails the run.
    pub is_excused: bool,
    /// Why a baseline that was asked for is missing.
    pub warning: Option<String>,
}

/// Also gives the reports their marks, notes and links.
pub fn review(
    reports: &mut Reports,
    run: Run,
    triage: &Triage,
    reporter: Option<&RunReporter>,
    history: Option<&History>,
    flags: &Flags,
) -> Reviewed {
    let failures = Vec::from_iter(run.tests.iter().copied().filter(|it| it.code.is_failure));
    let only_new = flags.execution.fail_on == FailOn::New;
    let given = reports.baseline(run);
    let is_asked_for = given.is_some() || only_new && !failures.is_empty();
    let recorded = || {
        reporter
            .filter(|_| !failures.is_empty())
            .map(|it| it.baseline(&failures))
    };
    let none = || Err("give --baseline, or a coordinator".to_owned());
    let baseline = given.or_else(recorded).unwrap_or_else(none);

    let flaky = Triage::flaky(&failures, baseline.as_ref().ok(), history);
    let mut standings = triage.standings(&failures, baseline.as_ref().ok(), &flaky);
    for test in failures.iter().filter(|_| is_asked_for) {
        standings.entry(test.full_name()).or_insert(Standing::New);
    }
    let is_excused = |test: &&TestRecord| match standings.get(&test.full_name()) {
        Some(Standing::Quarantined) => true,
        Some(standing) => only_new && !standing.is_new(),
        None => false,
    };
    let is_excused = failures.iter().all(is_excused);

    reports.review.standings = standings;
    if reports.review.report_url.is_none() {
        reports.review.report_url = reporter.and_then(RunReporter::url);
    }
    reports
        .notes
        .extend(baseline.as_ref().ok().and_then(|it| it.note.clone()));
    reports.notes.extend(triage.note(history));
    let cause = baseline.err().filter(|_| is_asked_for);
    Reviewed {
        is_excused,
        warning: cause.map(|it| format!("there is no baseline, so every failure is new: {it}")),
    }
}
