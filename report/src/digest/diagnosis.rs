//! Why one test failed, as far as its log says.

use super::log::{RunLine, bash_stdout, header, last_step};
use super::mismatch::{self, LINE_LIMIT, Mismatch};
use crate::attempts::split_attempts;
use crate::text::one_line;

const EXCERPT_LINES: usize = 8;

/// The more telling come first: a failed assertion is followed by a stack dump and a signal.
const CRASH_SIGNS: [&[&str]; 2] = [
    &[
        ": Assertion `",
        "Assertion failed",
        "LLVM ERROR: ",
        "UNREACHABLE executed",
        "Sanitizer: ",
        "' panicked at ",
        ") panicked at ",
    ],
    &["Segmentation fault", "PLEASE submit a bug report"],
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    pub run_line: Option<RunLine>,
    /// The cause in a line, unless it is the first of `mismatches`.
    pub error: Option<String>,
    pub mismatches: Vec<Mismatch>,
    /// A few lines of output, for a failure that no check explains.
    pub excerpt: Vec<String>,
    /// Equal for failures that seem to share a cause. `None` where the log says too little.
    pub(crate) cause: Option<String>,
}

impl Diagnosis {
    /// Reads a log of lit's internal shell or of bash, free of colour codes. The logs of other
    /// attempts that follow it are ignored.
    pub fn of(log: &str) -> Diagnosis {
        let log = split_attempts(log)[0].text;
        let step = last_step(log);
        let reading = mismatch::read(&step.output);
        let mut lines = reading.other_lines;
        lines.retain(|line| !line.trim().is_empty());
        let mut diagnosis = Diagnosis {
            run_line: step.run_line,
            mismatches: reading.mismatches,
            ..Diagnosis::default()
        };

        let exit_code = header(log, "Exit Code");
        if let Some(timeout) = header(log, "Timeout") {
            diagnosis.blame(timeout);
        } else if exit_code == Some("0") {
            diagnosis.mismatches.clear();
            diagnosis.blame("Passed, but is marked as expected to fail");
        } else if let Some(at) = crash(&lines) {
            diagnosis.blame(lines[at]);
            diagnosis.quote(&lines[at + 1..]);
        } else if let Some(first) = diagnosis.mismatches.first() {
            diagnosis.cause = Some(difference(first));
        } else if let Some(at) = error(&lines) {
            diagnosis.blame(lines[at]);
            diagnosis.quote(&lines[at + 1..]);
        } else if let Some(code) = exit_code {
            diagnosis.error = Some(format!("Exit code {}", one_line(code, 20)));
            if lines.is_empty() {
                lines = bash_stdout(log);
                lines.drain(..lines.len().saturating_sub(EXCERPT_LINES));
            }
            diagnosis.quote(&lines);
        } else if let Some(at) = lines.iter().position(|line| line.ends_with(": Failure")) {
            diagnosis.blame(lines[at]);
            diagnosis.cause = diagnosis.error.clone();
            diagnosis.quote(&lines[at + 1..]);
        } else if let Some((first, rest)) = lines.split_first() {
            diagnosis.blame(first);
            diagnosis.quote(rest);
        }
        diagnosis
    }

    fn blame(&mut self, line: &str) {
        let line = one_line(line.trim(), LINE_LIMIT);
        // Paths, addresses and line numbers differ between tests that fail alike.
        let words = line.split_whitespace();
        let words = words.filter(|word| !word.contains(['/', '\\']) && !word.starts_with("0x"));
        let cause = without_numbers(&words.collect::<Vec<_>>());
        // A stack dump's opening line is the same for every crash.
        let is_telling = !cause.is_empty() && !CRASH_SIGNS[1].iter().any(|s| line.contains(s));
        self.cause = is_telling.then_some(cause);
        self.error = Some(line);
    }

    fn quote(&mut self, lines: &[&str]) {
        let lines = lines.iter().take(EXCERPT_LINES);
        self.excerpt = lines.map(|line| one_line(line, LINE_LIMIT)).collect();
    }
}

fn crash(lines: &[&str]) -> Option<usize> {
    CRASH_SIGNS.iter().find_map(|signs| {
        let mut lines = lines.iter();
        lines.position(|line| signs.iter().any(|sign| line.contains(sign)))
    })
}

fn error(lines: &[&str]) -> Option<usize> {
    if lines.contains(&"Traceback (most recent call last):") {
        return Some(lines.len() - 1);
    }
    const SIGNS: [&str; 4] = [
        "error: ",
        "error[",
        "command not found",
        "Unknown command line",
    ];
    let first = |is_wanted: &dyn Fn(&str) -> bool| {
        let has_sign = |line: &str| SIGNS.iter().any(|sign| line.contains(sign));
        lines.iter().position(|l| has_sign(l) && is_wanted(l))
    };
    // FileCheck's complaint of empty input only echoes the failure of the tool before it.
    let is_echo = |line: &str| line.starts_with("FileCheck error: '<stdin>' is empty");
    first(&|line| !is_echo(line)).or_else(|| first(&|_| true))
}

/// The words that changed, so that one rename is one cause on whichever line it shows.
fn difference(mismatch: &Mismatch) -> String {
    let found = mismatch.found.as_deref().unwrap_or_default();
    let expected: Vec<&str> = mismatch.expected.split_whitespace().collect();
    let found: Vec<&str> = found.split_whitespace().collect();
    let (mut old, mut new) = (&expected[..], &found[..]);
    while let ([a, old_rest @ ..], [b, new_rest @ ..]) = (old, new)
        && a == b
    {
        (old, new) = (old_rest, new_rest);
    }
    while let ([old_rest @ .., a], [new_rest @ .., b]) = (old, new)
        && a == b
    {
        (old, new) = (old_rest, new_rest);
    }
    let (old, new) = (without_numbers(old), without_numbers(new));
    if old == new {
        // Changed numbers are too common to be a cause, unless they are in lines of one form.
        format!("numbers in\n{}", without_numbers(&expected))
    } else {
        format!("{old}\nbecame\n{new}")
    }
}

fn without_numbers(words: &[&str]) -> String {
    words.join(" ").replace(|c: char| c.is_ascii_digit(), "")
}
