//! `--xunit-xml-output`. Written without an XML library, to match lit's quoting and layout.

use std::borrow::Cow;
use std::io::{self, Write};

use super::{
    BY_FUNCTION_STATUS, EXCLUDED_REASON, FLAKY_TYPE, INTERRUPTED_REASON, JunitName,
    MISSING_FEATURES, NOTE_PROPERTY, PASSED_ONLY_PLAINLY_TYPE,
};
use crate::{Code, Counts, Note, NotedRun, Run, Standing, TestRecord, Verdict};

pub fn write_junit(out: &mut dyn Write, run: Run) -> io::Result<()> {
    NotedRun::from(run).write_junit(out)
}

impl NotedRun<'_> {
    pub fn write_junit(self, out: &mut dyn Write) -> io::Result<()> {
        write(out, self)
    }
}

fn write(
    out: &mut dyn Write,
    NotedRun {
        run,
        mut notes,
        review,
    }: NotedRun,
) -> io::Result<()> {
    let mut tests = run.tests.to_vec();
    tests.sort_by(|a, b| {
        let by_suite = (&a.suite.name, a.suite.id).cmp(&(&b.suite.name, b.suite.id));
        by_suite.then_with(|| a.path.split('/').cmp(b.path.split('/')))
    });

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites time="{:.2}">"#, run.elapsed)?;
    for suite in tests.chunk_by(|a, b| a.suite.id == b.suite.id && a.suite.name == b.suite.name) {
        let counts = Counts::of(suite);
        write!(
            out,
            r#"<testsuite name={} tests="{}" failures="{}" skipped="{}""#,
            attribute(&JunitName::of(suite[0]).suite),
            suite.len(),
            counts.failed,
            counts.skipped,
        )?;
        if run.lit_version[0] >= 20 {
            // `sum` would give -0.0 for a suite in which nothing ran.
            let times = suite.iter().filter_map(|test| test.elapsed);
            write!(out, r#" time="{:.2}""#, times.fold(0.0, |a, b| a + b))?;
        }
        writeln!(out, ">")?;
        write_notes(out, std::mem::take(&mut notes))?;
        for test in suite {
            write_case(out, test, review.standing(test))?;
        }
        writeln!(out, "</testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

/// The format has no place for them but a suite.
fn write_notes(out: &mut dyn Write, notes: &[Note]) -> io::Result<()> {
    if notes.is_empty() {
        return Ok(());
    }
    writeln!(out, "<properties>")?;
    for note in notes {
        let value = attribute(&note.lines());
        writeln!(out, r#"  <property name="{NOTE_PROPERTY}" value={value}/>"#)?;
    }
    writeln!(out, "</properties>")
}

fn write_case(
    out: &mut dyn Write,
    test: &TestRecord,
    standing: Option<&Standing>,
) -> io::Result<()> {
    let name = JunitName::of(test);
    write!(
        out,
        r#"<testcase classname={} name={} time="{:.2}""#,
        attribute(&name.class()),
        attribute(name.file),
        test.elapsed.unwrap_or(0.0),
    )?;
    match test.code.verdict() {
        Verdict::Passed if test.passed_only_plainly() => {
            writeln!(out, ">")?;
            write_flaky_failures(out, test)?;
            writeln!(out, "</testcase>")
        }
        Verdict::Passed if test.is_by_function() => {
            writeln!(out, r#" status="{BY_FUNCTION_STATUS}"/>"#)
        }
        Verdict::Passed => writeln!(out, "/>"),
        Verdict::Skipped => {
            let reason = attribute(&skip_reason(test));
            writeln!(out, ">\n  <skipped message={reason}/>\n</testcase>")
        }
        Verdict::Failed => {
            write!(out, ">\n  <failure")?;
            if test.is_flaky_failure() {
                write!(out, " type={}", attribute(FLAKY_TYPE))?;
            }
            if let Some(standing) = standing {
                write!(out, " message={}", attribute(&standing.to_string()))?;
            }
            writeln!(out, ">{}</failure>\n</testcase>", cdata(&test.output))
        }
    }
}

/// Maven Surefire's element for a failed attempt of a test that passed in the end.
fn write_flaky_failures(out: &mut dyn Write, test: &TestRecord) -> io::Result<()> {
    for log in test.failure_logs() {
        writeln!(
            out,
            "  <flakyFailure message={} type={}><stackTrace>{}</stackTrace></flakyFailure>",
            attribute(log.heading.unwrap_or_default()),
            attribute(PASSED_ONLY_PLAINLY_TYPE),
            cdata(log.text),
        )?;
    }
    Ok(())
}

fn cdata(text: &str) -> String {
    // Characters go first: dropping one can bring `]]` and `>` together.
    let text = text.replace(is_illegal, "");
    format!("<![CDATA[{}]]>", text.replace("]]>", "]]]]><![CDATA[>"))
}

fn skip_reason(test: &TestRecord) -> Cow<'static, str> {
    let missing = test.details.as_ref().map(|d| d.missing_features.join(", "));
    if test.code == Code::EXCLUDED {
        EXCLUDED_REASON.into()
    } else if test.code == Code::SKIPPED {
        INTERRUPTED_REASON.into()
    } else if let Some(missing) = missing.filter(|missing| !missing.is_empty()) {
        format!("{MISSING_FEATURES}{missing}").into()
    } else {
        "Unsupported configuration".into()
    }
}

/// XML 1.0 has no way to write these.
fn is_illegal(c: char) -> bool {
    (c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// The value in quotes: single ones where that saves escaping.
fn attribute(value: &str) -> String {
    let single = value.contains('"') && !value.contains('\'');
    let quote = if single { '\'' } else { '"' };
    let mut quoted = String::with_capacity(value.len() + 2);
    quoted.push(quote);
    for c in value.chars().filter(|&c| !is_illegal(c)) {
        match c {
            '&' => quoted.push_str("&amp;"),
            '<' => quoted.push_str("&lt;"),
            '>' => quoted.push_str("&gt;"),
            '"' if !single => quoted.push_str("&quot;"),
            '\t' | '\n' | '\r' => quoted += &format!("&#{};", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted.push(quote);
    quoted
}
