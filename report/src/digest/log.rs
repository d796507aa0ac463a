//! Finding the failing RUN line, and what it printed, in a test's log.

use crate::text::one_line;

/// Linux takes no longer word for a shell to run.
const COMMAND_LIMIT: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunLine {
    pub line: u32,
    /// After substitutions.
    pub command: String,
}

/// The last step of a log. A script stops at its first failure, so that is the one that failed.
pub(super) struct LastStep<'a> {
    pub run_line: Option<RunLine>,
    /// What its commands printed, without the shell's own remarks.
    pub output: Vec<&'a str>,
    /// The signal with which one of them crashed, where the internal shell says so.
    pub signal: Option<&'static str>,
    /// The internal shell left out the end of what one of them printed.
    pub is_cut: bool,
}

pub(super) fn last_step(log: &str) -> LastStep<'_> {
    let is_internal_shell = is_from_internal_shell(log);
    let (run_line, rest) = match last_marker(log, is_internal_shell) {
        Some((run_line, _, rest)) => (Some(run_line), rest),
        None => (None, log),
    };
    let lines = rest.lines();
    let output = if is_internal_shell {
        let quoted = lines.filter_map(|line| line.strip_prefix("# |"));
        quoted.map(|l| l.strip_prefix(' ').unwrap_or(l)).collect()
    } else {
        lines.filter(|line| !is_framing(line)).collect()
    };
    let signal = rest.lines().find_map(crash_signal);
    LastStep {
        run_line,
        output,
        signal,
        is_cut: rest.contains("data was truncated"),
    }
}

fn crash_signal(line: &str) -> Option<&'static str> {
    match line.strip_prefix("# error: command failed with exit status: ")? {
        "-4" => Some("SIGILL"),
        "-5" => Some("SIGTRAP"),
        "-6" => Some("SIGABRT"),
        "-8" => Some("SIGFPE"),
        "-11" => Some("SIGSEGV"),
        _ => None,
    }
}

/// Where in the log its last step begins.
pub(super) fn last_step_offset(log: &str) -> usize {
    last_marker(log, is_from_internal_shell(log)).map_or(0, |(_, offset, _)| offset)
}

/// The value of a `Name: value` line in the log's opening paragraph.
pub(super) fn header<'a>(log: &'a str, name: &str) -> Option<&'a str> {
    let mut opening = log.lines().take(3).take_while(|line| !line.is_empty());
    opening.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// What a script printed on stdout under bash, where nothing says which command printed it.
pub(super) fn bash_stdout(log: &str) -> Vec<&str> {
    if is_from_internal_shell(log) {
        return Vec::new();
    }
    let section = log.lines().skip_while(|l| *l != "Command Output (stdout):");
    let lines = section.skip(2).take_while(|line| *line != "--");
    lines.filter(|line| !line.trim().is_empty()).collect()
}

fn is_from_internal_shell(log: &str) -> bool {
    log.contains("\n# executed command: ")
}

/// The command that lit's GoogleTest format gives for running one case.
pub(super) fn unit_test_script(log: &str) -> Option<String> {
    let mut lines = log.lines().skip_while(|line| *line != "Script:");
    let script = lines.nth(2).filter(|s| s.contains("--gtest_filter="))?;
    Some(one_line(script, COMMAND_LIMIT))
}

/// The RUN line, where its marker's line starts, and the log after its command.
fn last_marker(log: &str, is_internal_shell: bool) -> Option<(RunLine, usize, &str)> {
    let mut line_start = log.len();
    log.split_inclusive('\n').rev().find_map(|whole_line| {
        let mut rest = &log[line_start..];
        line_start -= whole_line.len();
        let (before, after) = whole_line.trim_end().rsplit_once("RUN: at line ")?;
        let (number, command) = if before == "# " {
            let command;
            (command, rest) = rest.split_once('\n').unwrap_or((rest, ""));
            (after, command)
        } else if is_internal_shell {
            return None;
        } else if before.is_empty() {
            // bash, with lit 18 to 20.
            after.split_once(": ")?
        } else {
            (after, before.strip_suffix(" # ")?)
        };
        let run_line = RunLine {
            line: number.parse().ok()?,
            command: one_line(command.trim(), COMMAND_LIMIT),
        };
        Some((run_line, line_start, rest))
    })
}

/// lit's headings, and bash's trace of each command.
fn is_framing(line: &str) -> bool {
    const STARTS: [&str; 6] = [
        "+ ",
        "++ ",
        "Exit Code: ",
        "Timeout: ",
        "Still running: ",
        "Command Output (",
    ];
    line == "--" || STARTS.iter().any(|start| line.starts_with(start))
}
