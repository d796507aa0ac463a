//! `floodlit history`: the verdicts and times of earlier runs.

use std::fmt::Write;
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use floodlit_client::{Store, StoreOptions, history_id};
use floodlit_proto::text;
use floodlit_store::{PastVerdict, PastVerdicts};
use serde_json::{Value, json};

use crate::failure::print;
use crate::flags::Flags;
use crate::{Failure, selecting};

#[derive(clap::Args)]
pub struct Args {
    /// Rank the tests that have both passed and failed in one run
    #[arg(long)]
    flaky: bool,
    /// Print JSON
    #[arg(id = "print_json", long = "json")]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(
    Args {
        flaky,
        json,
        mut flags,
    }: Args,
) -> Result<ExitCode, Failure> {
    let folder = flags.shortcuts.cache_folder.path()?;
    let store = Store::open(&StoreOptions {
        folder: Some(folder.clone()),
        results: false,
    });
    let Some(history) = store.history() else {
        let cause = store.close().err().map(|it| it.to_string());
        let cause = cause.unwrap_or_else(|| folder.display().to_string());
        return Err(Failure::unfinished(format!("cannot read history: {cause}")));
    };
    let names_tests = !flags.paths.is_empty();
    let mut tests: Vec<PastVerdicts> = if names_tests {
        let discovery = selecting::discover(&mut flags)?;
        let selection = selecting::select(&flags, discovery, &store)?;
        let tests = selection.iter().flat_map(|it| it.tests());
        tests
            .filter_map(|it| history.verdicts(&history_id(it)))
            .collect()
    } else {
        history.notable_verdicts()
    };
    tests.retain(|test| !flaky || test.verdicts.iter().any(|it| it.flaky));
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    if flaky {
        tests.sort_by(|a, b| failure_rate(b).total_cmp(&failure_rate(a)));
    }

    let output = match &tests[..] {
        _ if json => format!("{:#}\n", as_json(&tests)),
        [] => {
            flags.note(match (flaky, names_tests) {
                (true, _) => "history has no flaky test. To look for one, run with --repeat",
                (_, true) => "history has no run of these tests",
                _ => "history has no failure. Name a test to see its passes",
            });
            String::new()
        }
        [test] if names_tests => table(test, flaky),
        _ if flaky => tests.iter().map(flaky_summary).collect(),
        _ => tests.iter().map(summary).collect(),
    };
    print(&output).map(|()| ExitCode::SUCCESS)
}

/// In UTC, as RFC 3339 has it.
fn began(verdict: &PastVerdict) -> String {
    const END_OF_YEAR_9999: u64 = 253_402_300_799;
    let time = UNIX_EPOCH + Duration::from_secs(verdict.run_began.min(END_OF_YEAR_9999));
    humantime::format_rfc3339_seconds(time).to_string()
}

fn table(test: &PastVerdicts, with_logs: bool) -> String {
    let mut table = format!("{}\n", test.name);
    for verdict in test.verdicts.iter().rev() {
        let PastVerdict {
            commit,
            code,
            seconds,
            fallback,
            ..
        } = verdict;
        let commit = if commit.is_empty() { "-" } else { commit };
        let _ = write!(
            table,
            "  {}  {commit:12}  {code:10} {seconds:7.2}s",
            began(verdict)
        );
        table.extend(verdict.flaky.then_some("  flaky"));
        table.extend((!fallback.is_empty()).then(|| format!("  ran plainly: {fallback}")));
        table.push('\n');
        let log = verdict.log.lines().map(|line| format!("    | {line}\n"));
        table.extend(log.filter(|_| with_logs));
    }
    table
}

/// One line, with a mark for each verdict and the latest on the right.
fn summary(test: &PastVerdicts) -> String {
    let mark = |it: &PastVerdict| match (it.flaky, it.failed) {
        (true, _) => '~',
        (_, true) => 'F',
        _ => '.',
    };
    let marks: String = test.verdicts.iter().map(mark).collect();
    let seconds = test.verdicts.last().map_or(0.0, |it| it.seconds);
    format!("{marks:>20} {seconds:7.2}s  {}\n", test.name)
}

/// How many of its kept runs had a failed attempt.
fn failures(test: &PastVerdicts) -> usize {
    test.verdicts
        .iter()
        .filter(|it| it.failed || it.flaky)
        .count()
}

fn failure_rate(test: &PastVerdicts) -> f64 {
    failures(test) as f64 / test.verdicts.len().max(1) as f64
}

fn flaky_summary(test: &PastVerdicts) -> String {
    let latest = test
        .verdicts
        .iter()
        .rfind(|it| it.flaky && !it.cause.is_empty());
    let cause = latest.map_or(String::new(), |it| format!(": {}", it.cause));
    let (failures, runs) = (failures(test), test.verdicts.len());
    format!(
        "{}{:31}failed in {failures} of {runs}{cause}\n",
        summary(test),
        ""
    )
}

fn as_json(tests: &[PastVerdicts]) -> Value {
    let verdict = |it: &PastVerdict| {
        let if_any = |value: &str| (!value.is_empty()).then(|| text::display(value).into_owned());
        json!({
            "run_began": began(it),
            "commit": if_any(&it.commit),
            "code": it.code,
            "failed": it.failed,
            "flaky": it.flaky,
            "seconds": (f64::from(it.seconds) * 1e3).round() / 1e3,
            "fallback": if_any(&it.fallback),
            "cause": if_any(&it.cause),
            "log": if_any(&it.log),
        })
    };
    let test = |it: &PastVerdicts| {
        let verdicts: Vec<_> = it.verdicts.iter().rev().map(verdict).collect();
        json!({ "name": text::display(&it.name), "verdicts": verdicts })
    };
    json!({ "version": 1, "tests": Vec::from_iter(tests.iter().map(test)) })
}
