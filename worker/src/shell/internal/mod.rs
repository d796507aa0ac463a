//! lit's internal shell.
//!
//! It does what lit's does, odd as some of that is, since verdicts depend on it. The differences are
//! on the page about moving from lit.

mod command;
mod error;
mod log;
mod redirect;
mod stages;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use floodlit_lit_compat::syntax::{Command, Connector, List, Word};
use floodlit_proto::{Dialect, text};

use super::{Halt, Transcript};
use crate::builtins::{self, State};
use crate::capture::Excerpt;
use crate::line_runner::LineRunner;
use crate::pipeline::Finished;
use crate::process::{KILLED, Status};
use command::Prepared;
use error::Error;
use log::Step;

struct Shell<'a> {
    runner: &'a LineRunner,
    dialect: Dialect,
    state: State,
    log: Excerpt,
}

pub fn run<'a>(
    runner: &LineRunner,
    lines: impl Iterator<Item = (usize, &'a List)>,
) -> Result<Transcript, Halt> {
    let context = &runner.context;
    let mut transcript = Transcript::default();
    let mut shell = Shell {
        runner,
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
            if self.runner.context.stop.is_due() {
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
                    stages::run(self.runner, &self.state, commands, &prepared)?;
                    return Err((command.words.clone(), error));
                }
            }
        }
        let steps = stages::run(self.runner, &self.state, commands, &prepared)?;
        let mut status = 0;
        for step in &steps {
            self.record(step);
            if step.finished.status != 0 || !self.runner.context.job.pipefail {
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
        let context = &self.runner.context;
        let wiring = redirect::wire(command.original, &self.state.directory, context)?;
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
        let context = &self.runner.context;
        let timeout = (context.job.timeout_seconds > 0).then(|| context.stop.timed_out());
        self.log
            .push(text::display(&step.describe(self.dialect, timeout)).as_bytes());
    }
}
