//! A job's RUN lines as one script, as lit writes it for each shell.

use floodlit_proto::{Job, ScriptLine, text};

use super::{Command, Connector, List, Quoting, Word, parse_internal};
use crate::python_text::{lstrip, shlex_quote};

/// Each line begins with the `@echo` commands by which lit announces it. The error is what lit
/// prints for a line that it cannot parse.
pub fn internal_script(job: &Job) -> Result<Vec<List>, String> {
    let quoting = Quoting::of(job.dialect.unwrap_or_default());
    let announce = |text: String| {
        let words = vec![Word::literal("@echo"), Word::literal(text)];
        let redirects = Vec::new();
        (Connector::And, vec![Command { words, redirects }])
    };
    let parse_line = |label: &str, command: &str| {
        if command.is_empty() {
            return Ok(vec![announce(format!(
                "# {label} has no command after substitutions"
            ))]);
        }
        let shown = lstrip(command);
        let mut list = parse_internal(command, quoting).ok_or_else(|| {
            format!(
                "# shell parser error on {label}: {}\n",
                text::display(shown)
            )
        })?;
        list[0].0 = Connector::And;
        list.splice(..0, [format!("# {label}"), shown.to_owned()].map(announce));
        Ok(list)
    };
    job.lines
        .iter()
        .map(|line| parse_line(&line.label, &line.command))
        .collect()
}

/// The words that announce a line on stderr, each made ready by `quote`.
pub fn announcement(job: &Job, line: &ScriptLine, quote: impl Fn(&str) -> String) -> String {
    let (label, command) = (quote(&line.label), quote(lstrip(&line.command)));
    if line.command.is_empty() {
        format!("{label} has no command after substitutions")
    } else if job.dialect.unwrap_or_default().label_after_command {
        format!("{command} {} {label}", quote("#"))
    } else {
        format!("{label}: {command}")
    }
}

/// Laid out as lit does it: what a line with a comment or a stray brace does depends on that.
pub fn bash_script(job: &Job) -> String {
    let mut script = String::from(if job.pipefail { "set -o pipefail;" } else { "" });
    // macOS drops these from a system shell's environment.
    for (name, value) in job.env.iter().filter(|(name, _)| name.starts_with("DYLD_")) {
        script += &format!("export {name}={};", shlex_quote(value));
    }
    let group = |line: &ScriptLine| {
        let words = announcement(job, line, shlex_quote);
        let announce =
            format!("{{ set +x; }} 2>/dev/null && echo {words} >&2 && {{ set -x; }} 2>/dev/null");
        match line.command.as_str() {
            "" => format!("{{ {announce}; }}"),
            command => format!("{{ {announce} && {{ {command}; }}; }}"),
        }
    };
    let groups: Vec<_> = job.lines.iter().map(group).collect();
    format!("{script}set -x;{}\n", groups.join(" &&\n"))
}

/// The script for cmd.exe.
pub fn batch_file(job: &Job) -> String {
    let line = |line: &ScriptLine| match line.command.as_str() {
        "" => format!("echo '{}' > nul", line.label),
        command => format!("echo '{}' > nul && {command}", line.label),
    };
    let lines: Vec<_> = job.lines.iter().map(line).collect();
    format!(
        "@echo on\r\n{}",
        lines.join("\r\n@if %ERRORLEVEL% NEQ 0 EXIT %ERRORLEVEL%\r\n")
    )
}
