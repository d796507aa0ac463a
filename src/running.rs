//! One run of a selection, with its console and its reports. Every command that runs tests uses it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use floodlit_client::{
    Ending, Event, Finished, RunError, Selection, Session, Settings, Store, remote,
};
use floodlit_report::{Run, TestRecord};

use crate::Failure;
use crate::commands::start_logging;
use crate::console::Console;
use crate::failure::{BAD_USAGE, UNFINISHED, say};
use crate::flags::{Diagnostics, Flags};
use crate::reports::Reports;
use crate::signals::Signals;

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
    mut reports: Reports,
    signals: &Signals,
    stop: &Arc<AtomicBool>,
) -> Result<Ran, Failure> {
    let discovery = selection.discovery();
    discovery.notices.iter().for_each(|it| flags.note(it));
    let (warnings, errors) = (discovery.warnings, discovery.errors);
    let lit_version = discovery.lit_version;
    let mut console = Console::new(flags, &selection);
    reports.before_tests(&selection, &flags.load_options());
    let left_out = selection.change().and_then(|change| change.left_out());
    let services = flags.remote.options(&selection)?;
    let plan = session.plan(selection, settings(flags, &reports), services);
    plan.notices().iter().for_each(|it| flags.note(it));

    let mut listener = |event: Event| {
        match event {
            Event::Noted(note) => reports.notes.push(note.clone()),
            Event::Started { .. } => signals.defer(),
            _ => {}
        }
        console.show(event);
    };
    let finished = (session.run(plan, stop, &mut listener)).map_err(run_failure)?;

    let records: Vec<&TestRecord> = finished.records.iter().collect();
    let run = Run {
        tests: &records,
        elapsed: finished.elapsed,
        lit_version,
    };
    console.summarize(&finished, run);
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
    reports.write(run)?;
    console.remark_on(&finished, run);
    notes.iter().for_each(|it| flags.note(it.lines()));
    left_out.into_iter().for_each(|it| flags.note(it));
    Ok(Ran {
        exit_code: exit_code(&finished, flags, warnings, errors),
        finished,
    })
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

fn exit_code(finished: &Finished, flags: &Flags, warnings: u32, errors: u32) -> u8 {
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
    if failed && flags.execution.ignore_fail && finished.tally.disagreements.is_empty() {
        tell("Exiting with status 0 instead of 1 because '--ignore-fail' was specified.");
        return 0;
    }
    u8::from(failed)
}
