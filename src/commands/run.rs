//! `floodlit run`: what lit does.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use floodlit_client::remote::{self, Remote};
use floodlit_client::{Ending, Finished, Memory, Runner, Selection, Settings, Tally};
use floodlit_lit_compat::Test;
use floodlit_report::console::{self, write_histogram, write_summary};
use floodlit_report::{Run, TestRecord};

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
    let memory = Memory::open(&flags.shortcuts.remembering());
    let mut runner = Runner::new(settings(&flags, &reports), memory).map_err(cannot_start)?;

    let by_name = |test: &Test| flags.selection.accepts_name(test);
    let starts_early =
        flags.selection.goes_by_name_alone() && !show.any() && !flags.remote.names_a_service();
    let will_run = starts_early.then_some(&by_name as &dyn Fn(&Test) -> bool);
    let discovery = selecting::found(runner.discover(&flags.load_options(), will_run))?;
    if show.any() {
        return print(&show.text(&discovery)?).map(|()| ExitCode::SUCCESS);
    }
    let Some(selection) = selecting::select(&flags, discovery, runner.memory())? else {
        return Ok(ExitCode::SUCCESS);
    };
    let discovery = selection.discovery();
    for notice in [&discovery.notices[..], &runner.notices(&selection)].concat() {
        flags.note(notice);
    }

    let (warnings, errors) = (discovery.warnings, discovery.errors);
    let lit_version = discovery.lit_version;
    let console = console::Options {
        lit_major: lit_version[0],
        ..flags.output.console.clone()
    };
    reports.before_tests(&selection, &flags.load_options());
    let left_out = selection.change().and_then(|change| change.left_out());
    let remote = connect(&flags, &runner, &selection, signals.flag())?;
    let backend = remote.as_ref().map(Remote::backend);
    let finished = runner.run(selection, backend, &console, &signals.defer());
    let mut finished = finished.map_err(cannot_start)?;
    let fault = remote.map(Remote::finish).and_then(|aftermath| {
        finished.warnings.extend(aftermath.warnings);
        aftermath.fault
    });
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
    reports.write(run)?;
    remark_on(&finished, &flags);
    left_out.into_iter().for_each(|it| flags.note(it));
    Ok(ExitCode::from(exit_code(
        &finished, &flags, warnings, errors,
    )))
}

fn connect(
    flags: &Flags,
    runner: &Runner,
    selection: &Selection,
    stop: Arc<AtomicBool>,
) -> Result<Option<Remote>, Failure> {
    let options = flags.remote.options(selection)?;
    let Some(options) = options.filter(|_| !flags.shortcuts.plain) else {
        return Ok(None);
    };
    flags.remote.remote_log.into_iter().for_each(start_logging);
    let remote =
        Remote::connect(&options, runner, selection, stop).map_err(|error| match error {
            remote::Error::Refused(_) => Failure::usage(error),
            _ => Failure::unfinished(error),
        })?;
    warn(flags, &remote.warnings());
    Ok(Some(remote))
}

fn warn(flags: &Flags, warnings: &[String]) {
    if flags.output.diagnostics >= Diagnostics::Warning {
        warnings.iter().for_each(|it| say("warning", it));
    }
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

fn cannot_start(error: io::Error) -> Failure {
    Failure::unfinished(format!("cannot start running tests: {error}"))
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
    warn(flags, &finished.warnings);
    let ran_elsewhere = |test: &&TestRecord| test.shortcuts.contains(&"remote");
    let elsewhere = &finished.records.iter().filter(ran_elsewhere).count();
    let counts = [
        (cached, format!("of {passes} passes came from the cache")),
        (elsewhere, "ran on other machines".into()),
        (passed_only_plainly, "passed only without shortcuts".into()),
        (audited, "audited".into()),
    ];
    let counts = counts.iter().filter(|(count, _)| **count > 0);
    let parts: Vec<String> = counts.map(|(n, what)| format!("{n} {what}")).collect();
    if !parts.is_empty() && flags.output.diagnostics >= Diagnostics::Note {
        let _ = writeln!(io::stderr(), "floodlit: {}", parts.join(", "));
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
