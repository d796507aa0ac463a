//! `floodlit run`: what lit does.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use floodlit_client::{
    AffectedTests, Ending, Event, Finished, RunError, Session, Settings, Store, Tally, remote,
};
use floodlit_lit_compat::find_tests;
use floodlit_proto::text;
use floodlit_report::console::{self, Display, write_histogram, write_summary};
use floodlit_report::{Run, TestRecord};
use indicatif::HumanCount;

use super::service::start_logging;
use crate::failure::{BAD_USAGE, UNFINISHED, print, say};
use crate::flags::{Diagnostics, Flags};
use crate::reports::Reports;
use crate::showing::ShowFlags;
use crate::signals::Signals;
use crate::{Failure, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,

    #[command(flatten, next_help_heading = "Instead of a run")]
    show: ShowFlags,
}

pub fn run(Args { flags, show }: Args) -> Result<ExitCode, Failure> {
    let signals = Signals::catch()?;
    if flags.selection.incremental {
        print("WARNING: --incremental is deprecated. Failing tests now always run first.\n")?;
    }
    let is_shard = flags.selection.shard()?.is_some();
    let mut reports = Reports::check(&flags.reports)?;
    let store = Store::open(&flags.shortcuts.store_options());
    let discovery = selecting::found(find_tests(&flags.load_options()))?;
    if show.any() {
        return print(&show.text(&discovery)?).map(|()| ExitCode::SUCCESS);
    }
    let Some(selection) = selecting::select(&flags, discovery, &store)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let discovery = selection.discovery();
    discovery.notices.iter().for_each(|it| flags.note(it));
    let (warnings, errors) = (discovery.warnings, discovery.errors);
    let lit_version = discovery.lit_version;
    let console = console::Options {
        lit_major: lit_version[0],
        ..flags.output.console.clone()
    };
    reports.before_tests(&selection, &flags.load_options());
    let left_out = selection.change().and_then(|change| change.left_out());
    let services = flags.remote.options(&selection)?;
    if let Some(level) = flags.remote.remote_log {
        start_logging(level);
    }
    let temporary_folder = selection.discovery().temporary_folder();
    let session = Session::new(store, flags.execution.workers(), temporary_folder);
    let session = session.map_err(|error| run_failure(error.into()))?;
    let plan = session.plan(selection, settings(&flags, &reports), services);
    plan.notices().iter().for_each(|it| flags.note(it));

    let (mut display, mut fault) = (None::<Display>, None);
    let mut listener = |event: Event| match event {
        Event::ServiceFailed(cause) => fault = Some(cause.to_owned()),
        Event::Noted(note) => reports.notes.push(note.clone()),
        Event::AffectedDecided(tests) if flags.output.diagnostics >= Diagnostics::Note => {
            (display.iter_mut())
                .for_each(|it| it.note(&format!("floodlit: {}", describe_affected(tests))));
        }
        Event::Started { .. } => {
            signals.defer();
            show_event(event, &mut display, &console);
        }
        _ => show_event(event, &mut display, &console),
    };
    let finished = session.run(plan, &signals.flag(), &mut listener);
    let mut finished = finished.map_err(run_failure)?;
    (finished.warnings).extend(session.close().err().map(|fault| fault.to_string()));
    match fault.filter(|_| finished.ending == Ending::Interrupted) {
        Some(fault) => say("error", format!("{fault}; skipping remaining tests")),
        None => say_why_it_ended(finished.ending),
    }

    let records: Vec<&TestRecord> = finished.records.iter().collect();
    let run = Run {
        tests: &records,
        elapsed: finished.elapsed,
        lit_version,
    };
    // A closed pipe must not cost the reports.
    let _ = summarize(run, &flags, &console);
    // Otherwise each test would be in the report of every shard.
    let reported = if is_shard {
        &records[..finished.selected]
    } else {
        &records
    };
    let run = Run {
        tests: reported,
        ..run
    };
    let notes = reports.notes.clone();
    reports.write(run)?;
    // It is said even under `-q`, since a failed attempt is never forgotten.
    let _ = console::write_passed_only_plainly(&mut io::stderr().lock(), run);
    remark_on(&finished, &flags);
    notes.iter().for_each(|it| flags.note(it.lines()));
    left_out.into_iter().for_each(|it| flags.note(it));
    Ok(ExitCode::from(exit_code(
        &finished, &flags, warnings, errors,
    )))
}

fn show_event(event: Event, display: &mut Option<Display>, options: &console::Options) {
    match (event, &mut *display) {
        (
            Event::Started {
                selected,
                discovered,
                workers,
                expected_seconds,
            },
            _,
        ) => {
            *display = Some(Display::start(
                options,
                selected,
                discovered,
                workers,
                expected_seconds,
            ));
        }
        (
            Event::Decided {
                record,
                expected_seconds,
            },
            Some(it),
        ) => it.update(record, expected_seconds),
        (Event::Warning(warning), Some(it)) => {
            it.note(&format!("floodlit: warning: {}", text::display(warning)));
        }
        (Event::Warning(warning), None) => say("warning", warning),
        (Event::Ended(ending), _) => {
            if let Some(it) = display.take() {
                it.finish(ending == Ending::Interrupted);
            }
        }
        _ => {}
    }
}

fn describe_affected(
    AffectedTests {
        ran,
        failed,
        following,
    }: AffectedTests,
) -> String {
    let tests = if ran == 1 { "test" } else { "tests" };
    let [ran, failed, count] = [ran, failed, following].map(|it| HumanCount(it as u64));
    let outcome = match (ran.0, failed.0) {
        (0, _) => "No test is affected.".to_owned(),
        (_, 0) => format!("All {ran} affected {tests} passed."),
        _ => format!("{failed} of {ran} affected {tests} failed."),
    };
    let follow = if following == 1 { "follows" } else { "follow" };
    format!("{outcome} {count} entered no changed code, and {follow}.")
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

fn say_why_it_ended(ending: Ending) {
    let reason = match ending {
        Ending::Complete => return,
        Ending::MaxFailures => "warning: reached maximum number of test failures",
        Ending::MaxTime => "warning: reached timeout",
        Ending::Interrupted => "  interrupted by user",
        Ending::LostTests => "error: floodlit's slots ended before their tests did",
    };
    let _ = writeln!(io::stderr(), "{reason}, skipping remaining tests");
}

fn summarize(run: Run, flags: &Flags, console: &console::Options) -> io::Result<()> {
    let out = &mut BufWriter::new(io::stdout().lock());
    if let Some(slowest) = flags.output.slowest_shown {
        write_histogram(out, run, slowest)?;
    }
    write_summary(out, run, console)?;
    out.flush()
}

/// All that floodlit adds to lit's summary.
fn remark_on(finished: &Finished, flags: &Flags) {
    let Tally {
        passes,
        cached,
        passed_only_plainly,
        audited,
        disagreements,
    } = &finished.tally;
    if flags.output.diagnostics >= Diagnostics::Warning {
        finished.warnings.iter().for_each(|it| say("warning", it));
    }
    let ran_elsewhere = |test: &&TestRecord| test.shortcuts.contains(&"remote");
    let elsewhere = &finished.records.iter().filter(ran_elsewhere).count();
    let by_function = finished
        .records
        .iter()
        .filter(|it| it.is_by_function())
        .count();
    let counts = [
        (
            &cached.saturating_sub(by_function),
            format!("of {passes} passes came from the cache"),
        ),
        (
            &by_function,
            format!("of {passes} passes stand by function"),
        ),
        (elsewhere, "ran on other machines".into()),
        (passed_only_plainly, "passed only without shortcuts".into()),
        (audited, "audited".into()),
    ];
    let counts = counts.iter().filter(|(count, _)| **count > 0);
    let parts: Vec<String> = counts.map(|(n, what)| format!("{n} {what}")).collect();
    if !parts.is_empty() && flags.output.diagnostics >= Diagnostics::Note {
        let _ = writeln!(io::stderr(), "floodlit: {}", parts.join(", "));
    }
    for test in finished.records.iter().filter(|it| it.is_missed()) {
        let name = test.full_name();
        say(
            "warning",
            format!(
                "miss: {name} failed, although it had entered no changed code. It will always run"
            ),
        );
    }
    for name in disagreements {
        say(
            "error",
            format!("audit: {name} passed with shortcuts, and not plainly"),
        );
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
