//! Telling whether two logs of one test show the same failure.
//!
//! Where it errs, it should call them different, since a known failure may leave a run green.

use super::log::{bash_stdout, header, last_step};
use super::mismatch;
use super::stack::Stack;
use crate::attempts::split_attempts;
use crate::text::printable;

/// Equal for two failures if the same command failed with the same messages. It leaves out what
/// differs between checkouts and builds: folders, line numbers, addresses, and all but a stack's top.
pub fn failure_signature(log: &str) -> String {
    let log = printable(split_attempts(log)[0].text);
    let step = last_step(&log);
    let command = step.run_line.map(|it| it.command).unwrap_or_default();
    let mut lines = vec![&*command];
    // What a test has printed when its time runs out is a matter of chance.
    if header(&log, "Timeout").is_some() {
        return portable([&*command, "timeout"]);
    }
    lines.extend(header(&log, "Exit Code").into_iter().chain(step.signal));
    let reading = mismatch::read(&step.output);
    for check in &reading.mismatches {
        lines.extend([&*check.directive, &check.message, &check.expected]);
        lines.extend(check.found.as_deref());
    }
    let top = Stack::read(&reading.other_lines)
        .frames
        .first()
        .map(|it| it.describe());
    lines.extend(top.as_deref());
    lines.extend(reading.other_lines.iter().filter(|it| !Stack::has_line(it)));
    lines.extend(bash_stdout(&log));
    portable(lines)
}

fn portable<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let words = lines.into_iter().flat_map(str::split_whitespace);
    Vec::from_iter(words.map(portable_word)).join(" ")
}

fn portable_word(word: &str) -> &str {
    // A number of 48 bits is where the system put the program, its heap or its stack.
    let digits = word
        .trim_start_matches('(')
        .strip_prefix("0x")
        .unwrap_or_default();
    let digits = digits.trim_start_matches('0').chars();
    if digits.take_while(char::is_ascii_hexdigit).count() == 12 {
        return "ADDRESS";
    }
    match word.rsplit_once(['/', '\\']) {
        Some((_, name)) => name.split(':').next().unwrap_or(name),
        None => word,
    }
}
