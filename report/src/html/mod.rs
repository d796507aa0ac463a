//! The HTML report: one file, whose script draws the page from the results embedded as JSON.
//!
//! No test's text is ever written as markup. The script makes only the rows that are in view.

mod columns;

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::digest::{Check, Failure, digest, failed_attempts};
use crate::functions::count_by_function;
use crate::page::stopped_early_warning;
use crate::text::one_line;
use crate::{Counts, NotedRun, PageOptions, Run, short_commit};

/// The bytes that all logs together may take, and the least that each gets regardless.
const LOG_BUDGET: usize = 16 << 20;
const SHORTEST_LOG: usize = 2 << 10;
const LONGEST_LOG: usize = 1 << 20;
const CAUSE_LIMIT: usize = 160;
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
    let scripts = [
        include_str!("failure.js"),
        include_str!("timeline.js"),
        include_str!("page.js"),
    ];
    writeln!(
        out,
        "<script>\n\"use strict\";\n{}</script>",
        scripts.join("\n")
    )
}

fn data(noted @ NotedRun { run, notes, review }: NotedRun, options: &PageOptions) -> Value {
    let counts = Counts::of(run.tests);
    let attempts = failed_attempts(noted, options);
    let logs = counts.failed + attempts.len();
    let log_limit = (LOG_BUDGET / logs.max(1)).clamp(SHORTEST_LOG, LONGEST_LOG);
    let groups = digest(noted, options);
    let groups = groups.iter().map(|group| {
        let failures = group.iter().map(|failure| failure_data(failure, log_limit));
        failures.collect::<Value>()
    });
    let attempts = attempts.iter().map(|it| failure_data(it, log_limit));
    let (tests, other_attempts) = columns::of(run.tests, &review.other_attempts);
    json!({
        "tally": review.tally(run.tests),
        "commit": review.commit.as_deref().map(short_commit),
        "title": options.title(),
        "counts": {"passed": counts.passed, "skipped": counts.skipped, "failed": counts.failed},
        "cached": run.tests.iter().filter(|test| test.cached).count(),
        "byFunction": count_by_function(run),
        "notes": notes.iter().map(|it| json!([it.text, it.names])).collect::<Value>(),
        "elapsed": run.elapsed,
        "warning": stopped_early_warning(run),
        "groups": groups.collect::<Value>(),
        "failedAttempts": attempts.collect::<Value>(),
        "tests": tests,
        "otherAttempts": other_attempts,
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
        "isKnown": failure.is_known(),
        "hasPassed": !failure.test.code.is_failure,
        "cause": one_line(failure.cause(), CAUSE_LIMIT),
        "error": error,
        "changedFunctions": failure.test.changed_functions(),
        "checks": checks.collect::<Value>(),
        "moreChecks": diagnosis.mismatches.len().saturating_sub(MISMATCHES_SHOWN),
        "commands": commands.into_iter().flatten().collect::<Vec<_>>(),
        "isCut": failure.is_log_cut(log_limit),
        "log": failure.log(log_limit),
    })
}
