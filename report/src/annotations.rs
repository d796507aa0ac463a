//! GitHub Actions' workflow commands, which mark the failing lines in a pull request's diff.

use std::io::{self, Write};

use crate::digest::{Failure, digest, failed_attempts};
use crate::{NotedRun, PageOptions, Run};

/// GitHub shows no more than this many errors, and as many warnings, from one step.
const MOST_PER_LEVEL: usize = 10;

const LOG_LIMIT: usize = 1000;

/// Writes a command for each failure, one of each cause first, for a step to print on stdout.
/// A failure that is flaky, or also fails on the base branch, is only a warning. Tests that
/// passed only without shortcuts get the warnings that are left.
pub fn write_annotations(out: &mut dyn Write, run: Run, options: &PageOptions) -> io::Result<()> {
    NotedRun::from(run).write_annotations(out, options)
}

impl NotedRun<'_> {
    pub fn write_annotations(self, out: &mut dyn Write, options: &PageOptions) -> io::Result<()> {
        write(out, self, options)
    }
}

fn write(out: &mut dyn Write, run: NotedRun, options: &PageOptions) -> io::Result<()> {
    let groups = digest(run, options);
    let mut failures: Vec<&Failure> = groups.iter().flatten().collect();
    failures.sort_by_key(|failure| failure.rank);
    let (mut warnings, errors): (Vec<_>, Vec<_>) = failures.into_iter().partition(|f| f.is_known());
    let attempts = failed_attempts(run, options);
    warnings.extend(&attempts);
    for (level, of_level) in [("error", errors), ("warning", warnings)] {
        for failure in of_level.into_iter().take(MOST_PER_LEVEL) {
            let (file, line) = failure.place();
            writeln!(
                out,
                "::{level} file={},line={line},title={}::{}",
                escape_property(file),
                escape_property(&failure.name),
                escape_data(&message(failure)),
            )?;
        }
    }
    Ok(())
}

fn message(failure: &Failure) -> String {
    let mut lines: Vec<String> = failure.diagnosis.error.iter().cloned().collect();
    if let Some(check) = failure.diagnosis.mismatches.first() {
        lines.push(format!("{}: {}", check.directive, check.message));
        let rows = check.rows().into_iter();
        lines.extend(rows.map(|(label, text)| format!("{label}: {text}")));
    }
    let changed = failure.test.changed_functions();
    lines.extend(
        (!changed.is_empty()).then(|| format!("enters changed code: {}", changed.join(", "))),
    );
    let marks = failure.marks().into_iter().map(|mark| format!("({mark})"));
    // A pass says so first, or its warning would read as a failure.
    let has_passed = failure.test.passed_only_plainly();
    let at = if has_passed { 0 } else { lines.len() };
    lines.splice(at..at, marks);
    lines.push(format!("reproduce: {}", failure.reproduce));
    lines.extend(failure.update.iter().map(|run| format!("update: {run}")));
    if has_passed {
        lines.push(failure.log(LOG_LIMIT).trim_end().into());
    }
    lines.join("\n")
}

fn escape_data(text: &str) -> String {
    let text = text.replace('%', "%25");
    text.replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}
