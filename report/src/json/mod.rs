//! lit's three JSON reports. Each is written a test at a time.

mod layout;

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Code, Metric, MicroResult, NotedRun, Run, Standing, TestRecord, Verdict};
use layout::{laid_out, write_document};

/// Marks a test that passed only without shortcuts. No other test has this key.
const PASSED_ONLY_PLAINLY: &str = "passed_only_without_shortcuts";

/// Marks a cached pass that stands although a program has changed.
const BY_FUNCTION: &str = "by_function";

const STANDING: &str = "standing";

/// `-o`: lit's JSON, with a `floodlit` object in each test.
pub fn write_json(out: &mut dyn Write, run: Run) -> io::Result<()> {
    NotedRun::from(run).write_json(out)
}

impl NotedRun<'_> {
    pub fn write_json(self, out: &mut dyn Write) -> io::Result<()> {
        write_results(out, self)
    }

    pub fn write_resultdb(self, out: &mut dyn Write) -> io::Result<()> {
        write_luci_results(out, self)
    }
}

fn write_results(out: &mut dyn Write, NotedRun { run, notes, review }: NotedRun) -> io::Result<()> {
    let entries = executed(run).flat_map(|test| {
        let name = test.full_name();
        let micros = micro_results(test).iter().map(|micro| {
            let fields = json!({
                "name": format!("{name}:{}", micro.name),
                "code": micro.code.name,
                "output": micro.output,
                "elapsed": micro.elapsed.filter(|&seconds| seconds != 0.0),
            });
            test_entry(test, None, fields, Some(&micro.metrics))
        });
        let mut entries: Vec<String> = micros.collect();
        let fields = json!({
            "name": name,
            "code": test.code.name,
            "output": test.output,
            "elapsed": test.elapsed,
        });
        let metrics = test.details.as_ref().map(|details| &details.metrics);
        entries.push(test_entry(test, review.standing(test), fields, metrics));
        entries
    });
    let mut fields = run_fields(run).to_vec();
    let listed = notes
        .iter()
        .map(|it| json!({"text": it.text, "names": it.names}));
    fields.extend(
        (!notes.is_empty()).then(|| ("floodlit", json!({"notes": listed.collect::<Value>()}))),
    );
    write_document(out, &fields, "tests", entries)?;
    writeln!(out)
}

fn test_entry(
    test: &TestRecord,
    standing: Option<&Standing>,
    mut fields: Value,
    metrics: Option<&BTreeMap<String, Metric>>,
) -> String {
    if let Some(metrics) = metrics.filter(|metrics| !metrics.is_empty()) {
        let values = metrics.iter().map(|(name, m)| (name, m.value.clone()));
        fields["metrics"] = values.collect();
    }
    let mut ours =
        json!({"cached": test.cached, "worker": *test.worker, "shortcuts": test.shortcuts});
    if test.passed_only_plainly() {
        ours[PASSED_ONLY_PLAINLY] = true.into();
    }
    if test.is_by_function() {
        ours[BY_FUNCTION] = true.into();
    }
    if let Some(standing) = standing {
        ours[STANDING] = standing.word().into();
    }
    if let Some(Standing::Known {
        since: Some(commit),
    }) = standing
    {
        ours["since"] = commit.as_str().into();
    }
    // On the opening brace's line, so that whatever reads lit's file by lines still can.
    let opening = format!("{{ \"floodlit\": {ours},");
    laid_out(&fields).replacen('{', &opening, 1)
}

/// `--resultdb-output`: LUCI's ResultDB format.
pub fn write_resultdb(out: &mut dyn Write, run: Run) -> io::Result<()> {
    NotedRun::from(run).write_resultdb(out)
}

fn write_luci_results(
    out: &mut dyn Write,
    NotedRun { run, review, .. }: NotedRun,
) -> io::Result<()> {
    let entries = executed(run).flat_map(|test| {
        let name = test.full_name();
        let mut own = resultdb_entry(&name, &test.code, &test.output, test.start, test.elapsed);
        if test.passed_only_plainly() {
            own["tags"] = json!([{"key": PASSED_ONLY_PLAINLY, "value": "true"}]);
        } else if test.is_by_function() {
            own["tags"] = json!([{"key": BY_FUNCTION, "value": "true"}]);
        } else if let Some(standing) = review.standing(test) {
            own["tags"] = json!([{"key": STANDING, "value": standing.word()}]);
        }
        let micros = micro_results(test).iter().map(move |micro| {
            resultdb_entry(
                &format!("{name}:{}microres", micro.name),
                &micro.code,
                &micro.output,
                micro.start.or(test.start),
                micro.elapsed.filter(|&s| s != 0.0).or(test.elapsed),
            )
        });
        std::iter::once(own)
            .chain(micros)
            .map(|entry| laid_out(&entry))
    });
    write_document(out, &run_fields(run), "tests", entries)?;
    writeln!(out)
}

fn resultdb_entry(
    name: &str,
    code: &Code,
    output: &str,
    start: Option<f64>,
    elapsed: Option<f64>,
) -> Value {
    let mut entry = json!({
        "testId": name,
        "start_time": timestamp(start.unwrap_or(0.0)),
        "duration": format!("{:.9}s", elapsed.unwrap_or(0.0)),
        "summary_html": r#"<p><text-artifact artifact-id="artifact-content-in-request"></p>"#,
        "artifacts": {"artifact-content-in-request": {"contents": BASE64_STANDARD.encode(output)}},
        "expected": !code.is_failure,
    });
    let status = match &*code.name {
        "PASS" | "XPASS" | "FLAKYPASS" | "FIXED" => Some("PASS"),
        "FAIL" | "XFAIL" => Some("FAIL"),
        "UNSUPPORTED" | "SKIPPED" | "EXCLUDED" => Some("SKIP"),
        "UNRESOLVED" | "TIMEOUT" => Some("ABORT"),
        _ => None,
    };
    if let Some(status) = status {
        entry["status"] = status.into();
    }
    entry
}

/// In UTC, as its `Z` says. lit writes local time before the `Z`.
fn timestamp(seconds: f64) -> String {
    const END_OF_YEAR_9999: f64 = 253_402_300_799.0;
    let micros = (seconds.clamp(0.0, END_OF_YEAR_9999) * 1e6).round() as u64;
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_micros(micros)).to_string()
}

/// `--time-trace-output`: Chrome's trace format, with a process for each slot of each worker.
pub fn write_time_trace(out: &mut dyn Write, run: Run) -> io::Result<()> {
    let starts = run.tests.iter().filter_map(|test| test.start);
    let first_start = starts.fold(f64::INFINITY, f64::min);
    let mut lanes = HashMap::new();
    let ran = run.tests.iter();
    let ran = ran.filter(|test| test.code.verdict() != Verdict::Skipped);
    let events = ran.map(|test| {
        let next_lane = lanes.len() + 1;
        let lane = *lanes.entry((&test.worker, test.slot)).or_insert(next_lane);
        let microseconds = |seconds: Option<f64>| (seconds.unwrap_or(0.0) * 1e6) as u64;
        let mut event = json!({
            "pid": lane,
            "tid": 1,
            "ph": "X",
            "ts": microseconds(test.start.map(|start| start - first_start)),
            "dur": microseconds(test.elapsed),
            "name": test.full_name(),
        });
        if test.passed_only_plainly() {
            event["args"] = json!({PASSED_ONLY_PLAINLY: true, "output": test.output});
        } else if test.is_by_function() {
            event["args"] = json!({BY_FUNCTION: true});
        }
        laid_out(&event)
    });
    write_document(out, &[], "traceEvents", events)
}

fn run_fields(run: Run) -> [(&'static str, Value); 2] {
    [
        ("__version__", json!(run.lit_version)),
        ("elapsed", json!(run.elapsed)),
    ]
}

fn executed<'a>(run: Run<'a>) -> impl Iterator<Item = &'a TestRecord> {
    let tests = run.tests.iter().copied();
    tests.filter(|test| test.code != Code::EXCLUDED && test.code != Code::SKIPPED)
}

fn micro_results(test: &TestRecord) -> &[MicroResult] {
    test.details.as_ref().map_or(&[], |d| &d.micro_results)
}
