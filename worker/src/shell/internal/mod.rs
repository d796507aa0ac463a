//! lit's internal shell.
//!
//! It does what lit's does, odd as some of that is, since verdicts depend on it. The differences are
//! on the page about moving from lit.

mod command;
mod log;
mod redirect;
mod stages;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use floodlit_lit_compat::python_text::lstrip;
use floodlit_lit_compat::syntax::{Command, Connector, List, Quoting, Word, parse_internal};
use floodlit_proto::{Dialect, Job, text};

use super::{Halt, Transcript};
use crate::builtins::{self, State};
use crate::capture::Excerpt;
use crate::context::Lane;
use crate::pipeline::Finished;
use crate::process::{KILLED, Status};
use command::Prepared;
use log::Step;

/// What ends a script at once, whatever `not` or `||` surrounds it.
pub enum Error {
    /// lit shows this as the command's stderr, with the status 127.
    Shell(String),
    Halt(Halt),
}

impl Error {
    pub fn exception(message: impl Into<String>) -> Error {
        Error::Halt(Halt::Exception(message.into()))
    }
}

impl From<io::Error> for Error {
    fn from(fault: io::Error) -> Error {
        Error::Halt(Halt::Fault(fault))
    }
}

impl From<builtins::Error> for Error {
    fn from(error: builtins::Error) -> Error {
        match error {
            builtins::Error::Usage(message) => Error::Shell(message),
            builtins::Error::Exception(message) => Error::exception(message),
        }
    }
}

/// Each line begins with the `@echo` commands by which lit announces it.
pub fn parse(job: &Job) -> Result<Vec<List>, String> {
    let dialect = job.dialect.unwrap_or_default();
    let quoting = Quoting {
        plain_backslash: dialect.windows,
        escaped_dollar: dialect.escaped_dollar,
    };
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

struct Shell<'a> {
    lane: &'a Lane,
    dialect: Dialect,
    state: State,
    log: Excerpt,
}

pub fn run<'a>(
    lane: &Lane,
    lines: impl Iterator<Item = (usize, &'a List)>,
) -> Result<Transcript, Halt> {
    let context = &lane.context;
    let mut transcript = Transcript::default();
    let mut shell = Shell {
        lane,
        dialect: context.job.dialect.unwrap_or_default(),
        state: State {
            directory: context.job.directory.clone(),
            directory_stack: Vec::new(),
            env: Arc::clone(&context.env),
            umask: None,
            limits: BTreeMap::new(),
        },
        log: std::mem::take(&mut transcript.stdout),
    };
    for (_, list) in lines {
        transcript.status = shell.run_list(list)?;
        if transcript.status != 0 {
            break;
        }
    }
    transcript.stdout = shell.log;
    Ok(transcript)
}

impl Shell<'_> {
    fn run_list(&mut self, list: &List) -> Result<Status, Halt> {
        if list
            .iter()
            .any(|(connector, _)| *connector == Connector::Background)
        {
            return Err(Halt::Exception("unsupported shell operator: '&'".into()));
        }
        let mut status = 0;
        for (connector, pipeline) in list {
            if self.lane.context.stop.is_due() {
                return Ok(if status == 0 { KILLED } else { status });
            }
            if !connector.runs_after(status) {
                continue;
            }
            status = match self.run_pipeline(pipeline) {
                Ok(status) => status,
                Err((_, Error::Halt(halt))) => return Err(halt),
                Err((words, Error::Shell(message))) => {
                    let finished = Finished {
                        status: 127,
                        stderr: Excerpt::of(text::to_bytes(&message)),
                        ..Finished::default()
                    };
                    self.record(&Step::new(&words, finished));
                    return Ok(127);
                }
            };
        }
        Ok(status)
    }

    /// An error comes with the words of the command that it is shown for.
    fn run_pipeline(&mut self, commands: &[Command]) -> Result<Status, (Vec<Word>, Error)> {
        let mut prepared = Vec::new();
        for command in commands {
            let classified = Prepared::of(command, &self.state, self.dialect)
                .and_then(|next| Ok((next.is_shell_builtin(commands.len(), self.dialect)?, next)));
            match classified {
                Ok((true, next)) => {
                    return self
                        .run_builtin(&next)
                        .map_err(|error| (next.words.clone(), error));
                }
                Ok((false, next)) => prepared.push(next),
                Err(error) => {
                    // lit has started the earlier commands by now, so their errors come first.
                    stages::run(self.lane, &self.state, commands, &prepared)?;
                    return Err((command.words.clone(), error));
                }
            }
        }
        let steps = stages::run(self.lane, &self.state, commands, &prepared)?;
        let mut status = 0;
        for step in &steps {
            self.record(step);
            if step.finished.status != 0 || !self.lane.context.job.pipefail {
                status = step.finished.status;
            }
        }
        Ok(status)
    }

    fn run_builtin(&mut self, command: &Prepared) -> Result<Status, Error> {
        let mut finished = match command.words[0].text.as_str() {
            "echo" | "@echo" => self.echo(command)?,
            _ => builtins::run_in_shell(&command.words, &mut self.state, self.dialect)?,
        };
        if command.negations.len() % 2 == 1 {
            finished.status = (finished.status == 0).into();
        }
        let status = finished.status;
        self.record(&Step::new(&command.original.words, finished));
        Ok(status)
    }

    fn echo(&self, command: &Prepared) -> Result<Finished, Error> {
        use redirect::End;
        let stop = &self.lane.context.stop;
        let wiring = redirect::wire(command.original, &self.state.directory, stop)?;
        let [End::Piped(0), stdout, End::Piped(2)] = wiring.ends else {
            let name = &command.words[0].text;
            return Err(Error::Shell(format!(
                "stdin and stderr redirects not supported for {name}"
            )));
        };
        let line = builtins::echo(&command.words[1..])?;
        let mut finished = Finished::default();
        match stdout {
            End::File(mut file) => io::Write::write_all(&mut file, &line)
                .map_err(|error| Error::exception(builtins::describe(&error, None)))?,
            End::Piped(_) => finished.stdout.push(line),
        }
        Ok(finished)
    }

    fn record(&mut self, step: &Step) {
        let context = &self.lane.context;
        let timeout = (context.job.timeout_seconds > 0).then(|| context.stop.timed_out());
        self.log
            .push(text::display(&step.describe(self.dialect, timeout)).as_bytes());
    }
}
