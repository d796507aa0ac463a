//! Why one test failed, as far as its log says.

use super::difference::{Comparison, Row, without_numbers};
use super::log::{RunLine, bash_stdout, header, last_step};
use super::mismatch::{self, LINE_LIMIT, Mismatch};
use super::pattern::Values;
use super::stack::Stack;
use crate::attempts::split_attempts;
use crate::text::{counted, one_line};

const EXCERPT_LINES: usize = 8;
/// The lines of a crash's own message that are shown above its stack.
const LINES_ABOVE_STACK: usize = 3;

/// These say why a program crashed.
const CRASH_MESSAGES: [&str; 7] = [
    ": Assertion `",
    "Assertion failed",
    "LLVM ERROR: ",
    "UNREACHABLE executed",
    "Sanitizer: ",
    "' panicked at ",
    ") panicked at ",
];
/// These say only that it did.
const CRASH_SIGNS: [&str; 2] = ["Segmentation fault", "PLEASE submit a bug report"];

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
    /// For each mismatch, those of the variables in its pattern.
    values: Vec<Values>,
}

/// A failed check, with the words that differ marked.
pub(crate) struct Check<'a> {
    pub mismatch: &'a Mismatch,
    /// The pattern is first.
    pub rows: Vec<Row>,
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
            values: reading.values,
            ..Diagnosis::default()
        };

        let exit_code = header(log, "Exit Code");
        if let Some(timeout) = header(log, "Timeout") {
            diagnosis.blame(timeout);
            let command = header(log, "Still running").map(|it| format!("Still running: {it}"));
            diagnosis.quote(command.as_deref().as_slice());
            diagnosis.add_stack(&Stack::read(&lines));
        } else if exit_code == Some("0") {
            diagnosis.mismatches.clear();
            diagnosis.blame("Passed, but is marked as expected to fail");
        } else if let Some(at) = find(&lines, &CRASH_MESSAGES) {
            diagnosis.blame(lines[at]);
            diagnosis.quote_crash(&lines[at + 1..]);
        } else if step.signal.is_some() || find(&lines, &CRASH_SIGNS).is_some() {
            diagnosis.blame_silent_crash(step.signal, &lines);
        } else if let Some(first) = diagnosis.mismatches.first() {
            diagnosis.cause = Some(Comparison::new(first, &diagnosis.values[0]).cause());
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

    /// The cause in one line. Empty if the log says nothing.
    pub fn headline(&self) -> String {
        let check = |it: &Mismatch| format!("line {}: {}: {}", it.line, it.directive, it.message);
        (self
            .error
            .clone()
            .or_else(|| self.mismatches.first().map(check)))
        .unwrap_or_default()
    }

    pub(crate) fn checks(&self) -> impl Iterator<Item = Check<'_>> {
        let checks = self.mismatches.iter().zip(&self.values);
        checks.map(|(mismatch, values)| Check {
            mismatch,
            rows: Comparison::new(mismatch, values).rows(),
        })
    }

    fn blame(&mut self, line: &str) {
        let line = one_line(line.trim(), LINE_LIMIT);
        // Paths, addresses and line numbers differ between tests that fail alike.
        let words = line.split_whitespace();
        let words = words.filter(|word| !word.contains(['/', '\\']) && !word.starts_with("0x"));
        self.cause = Some(without_numbers(words)).filter(|cause| !cause.is_empty());
        self.error = Some(line);
    }

    /// Without a message, only the stack tells one crash from another.
    fn blame_silent_crash(&mut self, signal: Option<&str>, lines: &[&str]) {
        let is_segfault = find(lines, &CRASH_SIGNS[..1]).is_some();
        let signal = signal.or(is_segfault.then_some("SIGSEGV"));
        self.error = Some(signal.map_or("Crashed".into(), |it| format!("Crashed with {it}")));
        let stack = Stack::read(lines);
        let top = stack.frames.first().map(|frame| frame.describe());
        self.cause = top.map(|frame| format!("crash in\n{frame}"));
        // What the program printed last may be a message that is not known here.
        let is_handlers = |line: &&str| Stack::has_line(line) || line.starts_with("FileCheck ");
        let end = lines.iter().position(is_handlers).unwrap_or(lines.len());
        self.quote(&lines[end.saturating_sub(LINES_ABOVE_STACK)..end]);
        self.add_stack(&stack);
    }

    /// `lines` follow the crash's message.
    fn quote_crash(&mut self, lines: &[&str]) {
        let end = lines.iter().position(|line| Stack::has_line(line));
        self.quote(&lines[..end.map_or(lines.len(), |end| end.min(LINES_ABOVE_STACK))]);
        self.add_stack(&Stack::read(lines));
    }

    fn add_stack(&mut self, stack: &Stack) {
        (self.excerpt).extend(stack.lines().map(|line| one_line(&line, LINE_LIMIT)));
    }

    fn quote(&mut self, lines: &[&str]) {
        let shown = lines.iter().take(EXCERPT_LINES);
        self.excerpt = shown.map(|line| one_line(line, LINE_LIMIT)).collect();
        if let more @ 1.. = lines.len().saturating_sub(EXCERPT_LINES) {
            (self.excerpt).push(format!("[{} in the log]", counted(more, "more line")));
        }
    }
}

fn find(lines: &[&str], signs: &[&str]) -> Option<usize> {
    let mut lines = lines.iter();
    lines.position(|line| signs.iter().any(|sign| line.contains(sign)))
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
