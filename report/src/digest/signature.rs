//! Telling whether two logs of one test show the same failure.
//!
//! Where it errs, it should call them different, since a known failure may leave a run green.

use std::sync::LazyLock;

use regex::Regex;

use super::log::{bash_stdout, header, last_step};
use super::mismatch;
use super::stack::Stack;
use crate::attempts::split_attempts;
use crate::text::printable;

/// An absolute path, with what comes before it, its file's name, and any line and column.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let path = r#"(^|[\s='"(<,@]|\s-[A-Za-z])(?:/|[A-Za-z]:[/\\])(?:[^\s/\\'"]+[/\\]+)+([^\s/\\'":]*)(?::\d+)*"#;
    Regex::new(path).expect("it is valid")
});
/// A number of 48 bits is where the system put the program, its heap or its stack.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b0x(?:0000)?[57][0-9a-f]{11}\b").expect("it is valid"));

/// Equal for two failures if the same command failed with the same messages. It leaves out what
/// differs between checkouts and builds: folders, line numbers, addresses, and all but a stack's top.
///
/// `None` if lit cut the messages short, since what it left out may differ.
pub fn failure_signature(log: &str) -> Option<String> {
    let log = printable(split_attempts(log)[0].text);
    let step = last_step(&log);
    let command = step.run_line.map(|it| it.command).unwrap_or_default();
    // What a test has printed when its time runs out is a matter of chance.
    if header(&log, "Timeout").is_some() {
        return Some(portable(&[&command, "timeout"]));
    }
    let reading = mismatch::read(&step.output);
    let stack = Stack::read(&reading.other_lines);
    let top = stack.frames.first().map(|it| it.describe());
    // A stack, and FileCheck's dump of its input, come after all that counts.
    if step.is_cut && top.is_none() && !step.output.contains(&"Input was:") {
        return None;
    }
    let mut lines = vec![&*command];
    lines.extend(header(&log, "Exit Code").into_iter().chain(step.signal));
    for check in &reading.mismatches {
        lines.extend([&*check.directive, &check.message, &check.expected]);
        lines.extend(
            [&check.found, &check.after]
                .into_iter()
                .flat_map(Option::as_deref),
        );
    }
    lines.extend(top.as_deref());
    lines.extend(reading.other_lines.iter().filter(|it| !Stack::has_line(it)));
    lines.extend(bash_stdout(&log));
    Some(portable(&lines))
}

fn portable(lines: &[&str]) -> String {
    let text = lines.join("\n");
    let text = PATH.replace_all(&text, "$1$2");
    ADDRESS.replace_all(&text, "ADDRESS").into_owned()
}
