//! The lists and counts that end a run.

use std::io::{self, Write};
use std::path::Path;

use super::{LONG_RULE, Options};
use crate::{Code, Run, TestRecord};

type Group<'a> = (Code, Vec<&'a TestRecord>);

/// Lists the failures, the tests of `shown_codes`, and those that leaked processes or are flaky.
/// Then counts each code.
pub fn write_summary(out: &mut dyn Write, run: Run, options: &Options) -> io::Result<()> {
    let current_dir = options.relative_paths.then(std::env::current_dir);
    let current_dir = current_dir.and_then(Result::ok);
    let name = |test: &TestRecord| shown_name(test, current_dir.as_deref());

    let groups = group_by_code(run.tests);
    for (code, tests) in &groups {
        if code.is_failure || options.shown_codes.iter().any(|name| *name == code.name) {
            write_list(out, &format!("{} Tests", code.label), tests, name)?;
        }
    }

    let tests_where = |wanted: fn(&TestRecord) -> bool| -> Vec<&TestRecord> {
        run.tests.iter().copied().filter(|t| wanted(t)).collect()
    };
    let leakers = tests_where(|test| !leaked(test).is_empty());
    write_list(out, "Tests That Leaked Processes", &leakers, |test| {
        format!("{} ({})", name(test), leaked(test).join(", "))
    })?;
    let flaky = tests_where(TestRecord::is_flaky_failure);
    write_list(out, "Failures Known To Be Flaky", &flaky, name)?;

    write_counts(out, run, &groups, options.terse_summary)
}

fn group_by_code<'a>(tests: &[&'a TestRecord]) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Code::BUILT_IN.map(|code| (code, Vec::new())).into();
    for &test in tests {
        match groups.iter_mut().find(|(c, _)| c.name == test.code.name) {
            Some((_, members)) => members.push(test),
            None => groups.push((test.code.clone(), vec![test])),
        }
    }
    // The order of made-up codes must not depend on which test finished first.
    groups[Code::BUILT_IN.len()..].sort_by_key(|(code, _)| (code.is_failure, code.name.clone()));
    groups.retain(|(_, members)| !members.is_empty());
    groups
}

fn leaked(test: &TestRecord) -> &[String] {
    test.details.as_ref().map_or(&[], |details| &details.leaked)
}

fn shown_name(test: &TestRecord, relative_to: Option<&Path>) -> String {
    let Some(base) = relative_to else {
        return test.full_name();
    };
    let file = test.file();
    let relative = pathdiff::diff_paths(&file, base).unwrap_or(file);
    relative.display().to_string()
}

fn write_list(
    out: &mut dyn Write,
    heading: &str,
    tests: &[&TestRecord],
    line: impl Fn(&TestRecord) -> String,
) -> io::Result<()> {
    if tests.is_empty() {
        return Ok(());
    }
    let mut tests = tests.to_vec();
    tests.sort_by_cached_key(|test| test.full_name());
    writeln!(out, "{LONG_RULE}\n{heading} ({}):", tests.len())?;
    for test in tests {
        writeln!(out, "  {}", line(test))?;
    }
    writeln!(out)
}

fn write_counts(out: &mut dyn Write, run: Run, groups: &[Group], terse: bool) -> io::Result<()> {
    if !terse {
        writeln!(out, "\nTesting Time: {:.2}s", run.elapsed)?;
    }
    writeln!(out, "\nTotal Discovered Tests: {}", run.tests.len())?;

    let rows = groups
        .iter()
        .filter(|(code, _)| code.is_failure || !terse)
        .map(|(code, tests)| (&code.label, tests.len()));
    let label_width = rows.clone().map(|(label, _)| label.chars().count()).max();
    let count_width = rows.clone().map(|(_, count)| count.to_string().len()).max();
    let (label_width, count_width) = label_width.zip(count_width).unwrap_or_default();
    for (label, count) in rows {
        let percent = count as f64 / run.tests.len() as f64 * 100.0;
        let padding = " ".repeat(label_width - label.chars().count());
        writeln!(
            out,
            "  {label}{padding}: {count:count_width$} ({percent:.2}%)"
        )?;
    }
    Ok(())
}
