//! The HTML report: one file, whose script draws the page from the results embedded as JSON.
//!
//! No test's text is ever written as markup. The script makes only the rows that are in view.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::digest::{Check, Failure, digest, failed_attempts};
use crate::functions::count_by_function;
use crate::page::stopped_early_warning;
use crate::text::one_line;
use crate::{Code, Counts, NotedRun, PageOptions, Run, TestRecord};

/// The bytes that all logs together may take, and the least that each gets regardless.
const LOG_BUDGET: usize = 16 << 20;
const SHORTEST_LOG: usize = 2 << 10;
const LONGEST_LOG: usize = 1 << 20;
const MISMATCHES_SHOWN: usize = 5;

pub fn write_html(out: &mut dyn Write, run: Run, options: &PageOptions) -> io::Result<()> {
    NotedRun::from(run).write_html(out, options)
}

impl NotedRun<'_> {
    pub fn write_html(self, out: &mut dyn Write, options: &PageOptions) -> io::Result<()> {
        write(out, self, options)
    }
}

fn write(out: &mut dyn Write, run: NotedRun, options: &PageOptions) -> io::Result<()> {
    out.write_all(include_bytes!("page.html"))?;
    writeln!(out, "<style>\n{}</style>", include_str!("page.css"))?;
    // Without `<`, nothing in the data can end its element or open a comment.
    let data = data(run, options).to_string().replace('<', "\\u003c");
    writeln!(
        out,
        r#"<script id="data" type="application/json">{data}</script>"#
    )?;
    let (page, timeline) = (include_str!("page.js"), include_str!("timeline.js"));
    writeln!(
        out,
        "<script>\n\"use strict\";\n{timeline}\n{page}</script>"
    )
}

fn data(NotedRun { run, notes }: NotedRun, options: &PageOptions) -> Value {
    let counts = Counts::of(run.tests);
    let attempts = failed_attempts(run, options);
    let logs = counts.failed + attempts.len();
    let log_limit = (LOG_BUDGET / logs.max(1)).clamp(SHORTEST_LOG, LONGEST_LOG);
    let groups = digest(run, options);
    let groups = groups.iter().map(|group| {
        let failures = group.iter().map(|failure| failure_data(failure, log_limit));
        failures.collect::<Value>()
    });
    let attempts = attempts.iter().map(|it| failure_data(it, log_limit));
    json!({
        "title": options.title(),
        "counts": {"passed": counts.passed, "skipped": counts.skipped, "failed": counts.failed},
        "cached": run.tests.iter().filter(|test| test.cached).count(),
        "byFunction": count_by_function(run),
        "notes": notes.iter().map(|it| json!([it.text, it.names])).collect::<Value>(),
        "elapsed": run.elapsed,
        "warning": stopped_early_warning(run),
        "groups": groups.collect::<Value>(),
        "failedAttempts": attempts.collect::<Value>(),
        "tests": test_columns(run.tests),
    })
}

fn failure_data(failure: &Failure, log_limit: usize) -> Value {
    let diagnosis = &failure.diagnosis;
    let checks = diagnosis.checks().take(MISMATCHES_SHOWN);
    let checks = checks.map(
        |Check {
             mismatch: check,
             rows,
         }| {
            let rows = rows.iter().map(|row| json!([row.label, row.pieces()]));
            json!({
                "place": format!("{}:{}", check.file, check.line),
                "message": format!("{}: {}", check.directive, check.message),
                "rows": rows.collect::<Value>(),
            })
        },
    );
    let run_line = diagnosis.run_line.as_ref();
    let commands = [
        run_line.map(|run| (format!("RUN at line {}", run.line), &run.command)),
        Some(("Reproduce".into(), &failure.reproduce)),
        failure.update.as_ref().map(|run| ("Update".into(), run)),
    ];
    let error: Vec<&String> = diagnosis.error.iter().chain(&diagnosis.excerpt).collect();
    json!({
        "name": failure.name,
        "code": failure.test.code.name,
        "marks": failure.marks(),
        "error": error,
        "changedFunctions": failure.test.changed_functions(),
        "checks": checks.collect::<Value>(),
        "moreChecks": diagnosis.mismatches.len().saturating_sub(MISMATCHES_SHOWN),
        "commands": commands.into_iter().flatten().collect::<Vec<_>>(),
        "log": failure.log(log_limit),
    })
}

/// One array per field, failures first: far smaller and quicker to parse than an object per test.
fn test_columns(tests: &[&TestRecord]) -> Value {
    let mut tests = tests.to_vec();
    tests.sort_by_key(|test| (!test.code.is_failure, &test.suite.name, &test.path));

    // A cached result's times belong to an earlier run.
    let start = |test: &TestRecord| test.start.filter(|_| !test.cached);
    let starts = tests.iter().filter_map(|test| start(test));
    let first_start = starts.fold(f64::INFINITY, f64::min);
    let on_timeline = tests.iter().filter(|test| start(test).is_some());
    let mut lanes: BTreeMap<_, usize> = BTreeMap::new();
    lanes.extend(on_timeline.map(|test| ((&*test.worker, test.slot), 0)));
    for (index, lane) in lanes.values_mut().enumerate() {
        *lane = index;
    }
    let mut codes: Vec<&Code> = Vec::new();
    for test in &tests {
        if !codes.contains(&&test.code) {
            codes.push(&test.code);
        }
    }

    let milliseconds = |seconds: Option<f64>| json!(seconds.map(|s| (s * 1e3).round() as u64));
    let column = |field: &dyn Fn(&TestRecord) -> Value| -> Value {
        tests.iter().map(|test| field(test)).collect()
    };
    let lane_names = lanes
        .keys()
        .map(|(worker, slot)| format!("{worker} #{slot}"));
    let code_names = codes.iter().map(|code| {
        json!({"name": code.name, "verdict": format!("{:?}", code.verdict()).to_lowercase()})
    });
    json!({
        "codes": code_names.collect::<Value>(),
        "lanes": lane_names.collect::<Value>(),
        "name": column(&|test| one_line(&test.full_name(), 500).into()),
        "code": column(&|test| json!(codes.iter().position(|&code| *code == test.code))),
        "cached": column(&|test| u8::from(test.cached).into()),
        "time": column(&|test| milliseconds(test.elapsed)),
        "start": column(&|test| milliseconds(start(test).map(|start| start - first_start))),
        "lane": column(&|test| json!(start(test).and(lanes.get(&(&*test.worker, test.slot))))),
    })
}
