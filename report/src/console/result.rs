//! One test's result line, and the block under it.

use std::io::{self, Write};

use super::{LONG_RULE, Options, SHORT_RULE, retries};
use crate::TestRecord;

pub(super) fn write_result(
    out: &mut Vec<u8>,
    test: &TestRecord,
    (completed, total): (usize, usize),
    options: &Options,
) -> io::Result<()> {
    let (code, suite, path) = (&test.code.name, &test.suite.name, &test.path);
    write!(out, "{code}: {suite} :: {path} ({completed} of {total}")?;
    if let Some((made, allowed)) = retries(test).filter(|_| options.lit_major >= 21) {
        write!(out, ", {made} of {allowed} attempts")?;
    }
    writeln!(out, ")")?;

    let output = options.test_output.covers(test).then(|| output(test));
    // Each section, with the rule that ended it before lit 23.
    let sections = [
        (output, Some(LONG_RULE)),
        (updater_outputs(test), Some(LONG_RULE)),
        (metrics(test), Some(SHORT_RULE)),
        (micro_results(test), None),
    ];
    let mut sections = sections
        .into_iter()
        .filter_map(|(text, old_rule)| Some((text?, old_rule)))
        .peekable();
    while let Some((text, old_rule)) = sections.next() {
        out.extend(text.as_bytes());
        let rule = match sections.peek() {
            _ if options.lit_major < 23 => old_rule,
            Some(_) => Some(SHORT_RULE),
            None => Some(LONG_RULE),
        };
        if let Some(rule) = rule {
            writeln!(out, "{rule}")?;
        }
    }
    Ok(())
}

fn output(test: &TestRecord) -> String {
    let output = &test.output;
    if test.code.is_failure {
        let name = test.full_name();
        format!("{LONG_RULE} TEST '{name}' FAILED {LONG_RULE}\n{output}\n")
    } else {
        format!("{output}\n")
    }
}

fn updater_outputs(test: &TestRecord) -> Option<String> {
    let mut text = String::new();
    for (attempt, said) in (1..).zip(&test.details.as_ref()?.updater_outputs) {
        if let Some(said) = said.as_ref().filter(|said| !said.is_empty()) {
            if retries(test).is_some() {
                text += &format!("[Attempt {attempt}]\n");
            }
            text += &format!("{said}\n");
        }
    }
    (!text.is_empty()).then_some(text)
}

fn metrics(test: &TestRecord) -> Option<String> {
    let metrics = &test.details.as_ref()?.metrics;
    let name = test.full_name();
    let mut text = format!("{SHORT_RULE} TEST '{name}' RESULTS {SHORT_RULE}\n");
    for (name, metric) in metrics {
        text += &format!("{name}: {} \n", metric.text);
    }
    (!metrics.is_empty()).then_some(text)
}

fn micro_results(test: &TestRecord) -> Option<String> {
    let mut results: Vec<_> = test.details.as_ref()?.micro_results.iter().collect();
    results.sort_by_key(|result| &result.name);
    let mut text = String::new();
    for result in results {
        text += &format!("*** MICRO-TEST: {}\n", result.name);
        for (name, metric) in &result.metrics {
            text += &format!("    {name}:  {} \n", metric.text);
        }
    }
    (!text.is_empty()).then_some(text)
}
