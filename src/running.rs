//! One run of a selection, with its console and its reports. Every command that runs tests uses it.

mod reviewing;
mod rounds;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use floodlit_client::remote::{PendingReport, RunReporter};
use floodlit_client::{
    Ending, Event, Finished, RunError, Selection, Session, Settings, Store, Triage, remote,
};
use floodlit_proto::text;
use floodlit_report::{Run, TestRecord, counted};

use crate::Failure;
use crate::commands::start_logging;
use crate::console::Console;
use crate::failure::{BAD_USAGE, UNFINISHED, say};
use crate::flags::{Diagnostics, Flags};
use crate::reports::Reports;
use crate::signals::Signals;
use reviewing::Reviewed;
pub use rounds::Rounds;

pub struct Ran {
    pub finished: Finished,
    pub exit_code: u8,
}

/// Call [`close`] after its last run.
pub fn open(flags: &Flags, store: Store, selection: &Selection) -> Result<Session, Failure> {
    if let Some(level) = flags.remote.remote_log {
        start_logging(level);
    }
    let temporary_folder = selection.discovery().temporary_folder();
    let session = Session::new(store, flags.execution.workers(), temporary_folder);
    session.map_err(|error| run_failure(error.into()))
}

pub fn close(session: Session, flags: &Flags) {
    if let Err(fault) = session.close()
        && flags.output.diagnostics >= Diagnostics::Warning
    {
        say("warning", fault);
    }
}

/// It stops soon after `stop` is set.
pub fn run(
    session: &Session,
    selection: Selection,
    flags: &Flags,
    reports: Reports,
    signals: &Signals,
    stop: &Arc<AtomicBool>,
) -> Result<Ran, Failure> {
    run_in_rounds(
        Rounds::default(),
        session,
        selection,
        flags,
        reports,
        signals,
        stop,
    )
}

pub fn run_in_rounds(
    rounds: Rounds,
    session: &Session,
    selection: Selection,
    flags: &Flags,
    mut reports: Reports,
    signals: &Signals,
    stop: &Arc<AtomicBool>,
) -> Result<Ran, Failure> {
    let discovery = selection.discovery();
    discovery.notices.iter().for_each(|it| flags.note(it));
    let (warnings, errors) = (discovery.warnings, discovery.errors);
    let lit_version = discovery.lit_version;
    let has_updaters = discovery.pool.has_updaters();
    let mut console = Console::new(flags, &selection);
    let services = match rounds.are_asked_for() {
        true => None,
        false => flags.remote.options(&selection)?,
    };
    let title = flags.reports.pages.title.as_deref().unwrap_or_default();
    let reporter = services.as_ref().filter(|_| !flags.shortcuts.plain);
    let reporter = reporter.map(|it| RunReporter::start(it, title, &selection));
    let mut reporter = reporter.transpose().map_err(Failure::unfinished)?.flatten();
    let triage = Triage::new(&selection);
    reports.is_sent = reporter.is_some();
    reports.before_tests(&selection, &flags.load_options());
    let left_out = selection.change().and_then(|change| change.left_out());
    let settings = settings(flags, &reports);

    let mut listener = |event: Event| {
        match event {
            Event::Noted(note) => reports.notes.push(note.clone()),
            Event::Attempted(attempt) => reports.review.other_attempts.push(attempt.clone()),
            Event::Started { .. } => signals.defer(),
            _ => {}
        }
        reporter.iter_mut().for_each(|it| it.hear(&event));
        console.show(event);
    };
    let finished = if rounds.are_asked_for() {
        signals.defer();
        rounds.run(session, &selection, flags, settings, stop, &mut listener)?
    } else {
        let mut plan = session.plan(selection, settings, services);
        plan.remote_modes = flags.remote.modes();
        plan.notices().iter().for_each(|it| flags.note(it));
        session
            .run(plan, stop, &mut listener)
            .map_err(run_failure)?
    };

    let records: Vec<&TestRecord> = finished.records.iter().collect();
    let run = Run {
        tests: &records,
        elapsed: finished.elapsed,
        lit_version,
    };
    let history = session.store().history();
    let reviewed = reviewing::review(
        &mut reports,
        run,
        &triage,
        // Whoever stops a run does not want to wait for a coordinator.
        (reporter.as_ref()).filter(|_| finished.ending != Ending::Interrupted),
        history,
        flags,
    );
    console.summarize(&finished, reports.noted(run), signals.was_received());
    // Otherwise each test would be in the report of every shard.
    let reported = match flags.selection.shard()? {
        Some(_) => &records[..finished.selected],
        None => &records,
    };
    let run = Run {
        tests: reported,
        ..run
    };
    let notes = reports.notes.clone();
    let reporting = reporter.map(|it| it.finish(&finished, || reports.html(run)));
    reports.write(run)?;
    console.remark_on(&finished, run);
    flags.stale_tools.warn();
    if flags.suite.update_tests && flags.output.diagnostics >= Diagnostics::Warning {
        warn_if_nothing_was_updated(&finished, has_updaters);
    }
    notes.iter().for_each(|it| flags.note(it.lines()));
    if flags.output.diagnostics >= Diagnostics::Warning {
        reviewed.warning.iter().for_each(|it| say("warning", it));
    }
    left_out.into_iter().for_each(|it| flags.note(it));
    match reporting.map(PendingReport::wait) {
        Some(Ok(Some(url))) => flags.note(format!("the report is at {}", text::display(&url))),
        Some(Err(warning)) if flags.output.diagnostics >= Diagnostics::Warning => {
            say("warning", warning);
        }
        _ => {}
    }
    Ok(Ran {
        exit_code: exit_code(&finished, &reviewed, flags, (warnings, errors)),
        finished,
    })
}

fn warn_if_nothing_was_updated(finished: &Finished, has_updaters: bool) {
    let was_passed_over = |test: &&TestRecord| {
        let mut outputs = test.details.iter().flat_map(|it| &it.updater_outputs);
        test.code.is_failure && !outputs.any(Option::is_some)
    };
    let cause = match finished.records.iter().filter(was_passed_over).count() {
        _ if !has_updaters => {
            "can do nothing, since this lit and its configs have no updaters".into()
        }
        0 => return,
        count => format!("has no updater for {}", counted(count, "failed test")),
    };
    say(
        "warning",
        format!("--update-tests {cause}. To regenerate checks, use `floodlit update`"),
    );
}

fn settings(flags: &Flags, reports: &Reports) -> Settings {
    let execution = &flags.execution;
    Settings {
        workers: execution.workers(),
        plain: flags.shortcuts.plain,
        audit_percent: flags.shortcuts.audit.unwrap_or(0.0),
        update_tests: flags.suite.update_tests,
        max_failures: execution.max_failures,
        max_time: (execution.max_time).map(|seconds| Duration::from_secs(seconds as u64)),
        record_times: !execution.skip_test_time_recording,
        shows_warnings: flags.output.diagnostics >= Diagnostics::Warning,
        shows_passes: flags.output.console.may_show_passes(),
        reports_passes: reports.need_output_of_passes(),
    }
}

fn run_failure(error: RunError) -> Failure {
    match error {
        RunError::Remote(remote::Error::Refused(_)) => Failure::usage(error),
        _ => Failure::unfinished(error),
    }
}

fn exit_code(
    finished: &Finished,
    reviewed: &Reviewed,
    flags: &Flags,
    (warnings, errors): (u32, u32),
) -> u8 {
    let tell = |line: &str| drop(writeln!(io::stderr(), "\n{line}"));
    if matches!(finished.ending, Ending::Interrupted | Ending::LostTests) {
        return UNFINISHED;
    }
    if errors > 0 {
        tell(&format!("{errors} error(s) in tests"));
        return BAD_USAGE;
    }
    if warnings > 0 {
        tell(&format!("{warnings} warning(s) in tests"));
    }
    let failed = finished.records.iter().any(|test| test.code.is_failure);
    // The tests that --max-failures left out may have failed too.
    if failed && reviewed.is_excused && finished.ending != Ending::MaxFailures {
        tell(
            "Exiting with status 0 instead of 1 because each failure is known, flaky or quarantined.",
        );
        return 0;
    }
    if failed && flags.execution.ignore_fail && finished.tally.disagreements.is_empty() {
        tell("Exiting with status 0 instead of 1 because '--ignore-fail' was specified.");
        return 0;
    }
    u8::from(failed)
}
