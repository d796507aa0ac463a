//! One failure, in each of the sizes that the results comment has room for.

use super::escape::{code_block, code_span, prose, summary};
use super::remarks::{linked_name, linked_place};
use crate::Code;
use crate::digest::{Check, Failure};
use crate::junit::JunitName;
use crate::text::{counted, one_line};

/// A log cut shorter than this says no more than the explanation above it.
pub(super) const SHORTEST_LOG: usize = 400;
const COMMAND_LIMIT: usize = 1000;

pub(super) fn name_only(failure: &Failure) -> String {
    format!("* {}{}\n", code_span(&failure.name), marks(failure))
}

pub(super) fn explained(failure: &Failure) -> String {
    let diagnosis = &failure.diagnosis;
    let mut text = format!("#### {}{}\n\n", linked_name(failure), marks(failure));
    if let Some(error) = &diagnosis.error {
        let lines = std::iter::once(error).chain(&diagnosis.excerpt);
        text += &code_block("", &lines.cloned().collect::<Vec<_>>().join("\n"));
    }
    if let Some(first) = diagnosis.checks().next() {
        text += &check(failure, &first, diagnosis.mismatches.len() - 1);
    }

    let changed = failure.test.changed_functions();
    if !changed.is_empty() {
        text += &format!("It enters code that changed: {}\n\n", names(&changed));
    }

    let mut commands = String::new();
    if let Some(run_line) = &diagnosis.run_line {
        let command = one_line(&run_line.command, COMMAND_LIMIT);
        let cut = if command == run_line.command {
            ""
        } else {
            ", cut short"
        };
        commands += &format!("# RUN at line {}{cut}\n{command}\n", run_line.line);
    }
    commands += &format!("# Reproduce\n{}\n", failure.reproduce);
    if let Some(update) = &failure.update {
        commands += &format!("# Update the checks\n{update}\n");
    }
    text + &code_block("sh", &commands)
}

pub(super) fn names(names: &[String]) -> String {
    let span = |name: &String| {
        if name.starts_with("and ") {
            prose(name)
        } else {
            code_span(name)
        }
    };
    Vec::from_iter(names.iter().map(span)).join(", ")
}

pub(super) fn folded_log(failure: &Failure, limit: usize) -> String {
    let name = JunitName::of(failure.test);
    let name = one_line(&format!("{}/{}", name.class(), name.file), 500);
    let log = code_block("", &failure.log(limit));
    let name = summary(&name);
    format!("<details>\n<summary>{name}</summary>\n\n{log}</details>\n\n")
}

fn check(failure: &Failure, Check { mismatch, rows }: &Check, others: usize) -> String {
    let place = linked_place(failure, &mismatch.file, mismatch.line);
    let directive = code_span(&mismatch.directive);
    let mut text = format!("{directive} at {place}: {}", prose(&mismatch.message));
    if others > 0 {
        text += &format!(" ({} in the log)", counted(others, "more failed check"));
    }
    let mut lines = Vec::new();
    let signs = ['-', '+'].into_iter().chain(std::iter::repeat(' '));
    for (sign, row) in signs.zip(rows) {
        // The pattern's pointers go above it, so that the two lines stay next to each other.
        let pointers = |pointer| {
            row.pointers(pointer)
                .map(|it| format!("{:10} | {it}\n", ""))
        };
        lines.extend(pointers("v").filter(|_| sign == '-'));
        lines.push(format!("{sign} {:8} | {}\n", row.label, row.text));
        lines.extend(pointers("^").filter(|_| sign != '-'));
    }
    text + "\n\n" + &code_block("diff", &lines.concat())
}

fn marks(failure: &Failure) -> String {
    let code = &failure.test.code;
    let label = (*code != Code::FAIL).then(|| prose(&one_line(&code.label, 50)).to_lowercase());
    let marks = failure.marks();
    let marks = Vec::from_iter(label.into_iter().chain(marks.iter().map(|it| prose(it))));
    if marks.is_empty() {
        String::new()
    } else {
        format!(" ({})", marks.join(", "))
    }
}
