//! Hands a job to another program: its script to bash or cmd.exe, or nothing but its arguments.

use std::fs;
use std::io;
use std::sync::Arc;

use floodlit_lit_compat::python_text::{lstrip, shlex_quote};
use floodlit_lit_compat::syntax::which;
use floodlit_proto::{Job, ScriptLine, Shell, text};

use super::Transcript;
use crate::context::Lane;
use crate::pipeline::{Pipeline, Stream, empty_input};
use crate::process::Launch;

pub fn run(lane: &Lane) -> io::Result<Transcript> {
    let context = &lane.context;
    let job = &context.job;
    let with_script = |ending: &str, script: String, before: &[String]| {
        let path = format!("{}{ending}", job.scratch_base);
        fs::write(text::to_path(&path), text::to_bytes(&script))?;
        io::Result::Ok(([before, &[path]].concat(), Stream::Stderr))
    };
    let (args, errors) = match job.shell() {
        Shell::None => (job.argv.clone(), Stream::Stdout),
        Shell::Cmd => with_script(".script.bat", batch_file(job), &["cmd".into(), "/c".into()])?,
        _ => with_script(".script", bash_script(job), &job.interpreter)?,
    };
    let name = args
        .first()
        .ok_or_else(|| io::Error::other("the job names no program"))?;
    let path = context.env.get("PATH").map_or("", String::as_str);
    let launch = Launch {
        program: which(name, path).unwrap_or_else(|| name.clone()),
        args,
        env: Arc::clone(&context.env),
        directory: job.directory.clone(),
        ..Launch::default()
    };
    let finished = Pipeline::new(lane, true).run_alone(&launch, empty_input()?, errors)?;
    Ok(Transcript {
        status: finished.status,
        stdout: finished.stdout,
        stderr: finished.stderr,
    })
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
fn bash_script(job: &Job) -> String {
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

fn batch_file(job: &Job) -> String {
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
