//! Starts the commands of a pipeline, joined as lit joins them.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use floodlit_lit_compat::python_text::repr;
use floodlit_lit_compat::syntax::{Command, Word, expand_glob, which};
use floodlit_proto::{Dialect, text};
use tempfile::{NamedTempFile, TempPath};

use super::command::Prepared;
use super::error::Error;
use super::log::Step;
use super::redirect::{DEV_NULL, End, wire};
use crate::builtins::{self, State, needs_own_process};
use crate::line_runner::LineRunner;
use crate::pipeline::{Pipeline, StartError, Stream};
use crate::process::{self, Launch, Status, Streams, empty_input};

const ENDED_BY_SIGINT: Status = -2;

enum Program {
    External(Launch),
    Builtin(Box<dyn FnOnce(Streams) -> Status + Send>),
}

struct Stages<'a> {
    pipeline: Pipeline<'a>,
    state: &'a State,
    runner: &'a LineRunner,
    dialect: Dialect,
    /// The previous command's output.
    input: Option<(File, Stream)>,
    written: Vec<(String, PathBuf)>,
    /// For each command, whether the `not` program or lit's limit launcher stands before it.
    wrappers: Vec<Wrapper>,
    /// They stand for `/dev/null`, and go when the pipeline has ended.
    null_files: Vec<TempPath>,
}

#[derive(Default)]
struct Wrapper {
    negates: bool,
    limits: bool,
}

/// If only the first commands are prepared, they are started and given up.
pub fn run(
    runner: &LineRunner,
    state: &State,
    commands: &[Command],
    prepared: &[Prepared],
) -> Result<Vec<Step>, (Vec<Word>, Error)> {
    let job = &runner.context.job;
    let mut stages = Stages {
        pipeline: runner.new_pipeline(),
        runner,
        state,
        dialect: job.dialect.unwrap_or_default(),
        input: None,
        written: Vec::new(),
        wrappers: Vec::new(),
        null_files: Vec::new(),
    };
    for (index, command) in prepared.iter().enumerate() {
        let started = stages.start(command, index + 1 == commands.len());
        started.map_err(|error| (command.original.words.clone(), error))?;
    }
    if prepared.len() < commands.len() {
        return Ok(Vec::new());
    }
    let results = stages
        .pipeline
        .finish()
        .map_err(|fault| (Vec::new(), fault.into()))?;
    stages.written.sort();
    let mut steps = Vec::new();
    for ((mut finished, command), wrapper) in results.into_iter().zip(prepared).zip(stages.wrappers)
    {
        if wrapper.limits {
            finished.status = finished.status.rem_euclid(256);
        }
        if finished.status == ENDED_BY_SIGINT {
            return Err((Vec::new(), Error::exception("KeyboardInterrupt")));
        }
        if !wrapper.negates {
            finished.status = command.negate(finished.status, stages.dialect);
        }
        let mut step = Step::new(&command.original.words, finished);
        if step.finished.status != 0 {
            step.attach_files(&stages.written);
        }
        steps.push(step);
    }
    Ok(steps)
}

impl Stages<'_> {
    fn start(&mut self, command: &Prepared, is_last: bool) -> Result<(), Error> {
        let wiring = wire(
            command.original,
            &self.state.directory,
            &self.runner.context,
        )?;
        self.written.extend(wiring.written);
        let program = self.program(command)?;
        self.wrappers.push(match &program {
            Program::External(launch) => Wrapper {
                negates: command.expects_crash(),
                limits: !launch.limits.is_empty(),
            },
            Program::Builtin(_) => Wrapper::default(),
        });

        let [stdin, stdout, stderr] = wiring.ends;
        let (mut stdin, mut piped_from) = match (stdin, self.input.take()) {
            (End::File(file), Some((unread, stream))) => {
                self.pipeline.read_leftovers(unread, stream);
                (file, None)
            }
            (End::File(file), None) => (file, None),
            (End::Piped(_), Some((pipe, stream))) => (pipe, Some(stream)),
            (End::Piped(_), None) => (empty_input()?, None),
        };
        // After `2>&0`, it is the end of the pipe that cannot be written.
        let stderr = match stderr {
            End::Piped(0) if self.wrappers.len() > 1 => End::File(stdin.try_clone()?),
            other => other,
        };
        if let (Program::External(launch), End::Piped(1), End::Piped(2)) =
            (&program, &stdout, &stderr)
            && is_last
            && command.negations.is_empty()
        {
            match self
                .runner
                .check_in_process(&mut self.pipeline, launch, stdin)
            {
                Some(unused) => stdin = unused,
                None => return Ok(()),
            }
        }
        if let Some(stream) = piped_from.take() {
            self.pipeline.read_leftovers(stdin.try_clone()?, stream);
        }
        let (stdout, stderr) = match (stdout, stderr) {
            (End::Piped(_), End::Piped(1)) => {
                let both = self.output(Stream::Stdout, is_last)?;
                (both.try_clone()?, both)
            }
            (End::File(file), End::Piped(1)) if command.runs_in_lit(self.dialect) => {
                (file.try_clone()?, file)
            }
            // After `2>&1 >FILE`, stderr takes stdout's place in the pipeline.
            (End::File(file), End::Piped(1)) => (file, self.output(Stream::Stderr, is_last)?),
            (stdout, stderr) => (
                match stdout {
                    End::File(file) => file,
                    End::Piped(_) => self.output(Stream::Stdout, is_last)?,
                },
                match stderr {
                    End::File(file) => file,
                    End::Piped(_) if is_last => self.pipeline.capture(Stream::Stderr, true)?,
                    // lit gives the earlier commands a file for it, and a program can tell.
                    End::Piped(_) => self.pipeline.capture_errors_in_file()?,
                },
            ),
        };
        let streams = Streams {
            stdin,
            stdout,
            stderr,
        };
        match program {
            Program::Builtin(builtin) => Ok(self.pipeline.start_builtin(streams, builtin)?),
            Program::External(launch) => self
                .runner
                .start(&mut self.pipeline, &launch, streams)
                .map_err(|error| not_started(error, &launch)),
        }
    }

    /// A pipe to the log, or to the next command.
    fn output(&mut self, stream: Stream, is_shown: bool) -> io::Result<File> {
        if is_shown {
            return self.pipeline.capture(stream, true);
        }
        let (reader, writer) = process::pipe()?;
        self.input = Some((reader, stream));
        Ok(writer)
    }

    /// On Windows, lit puts a new empty file for `/dev/null`, wherever in a word that is.
    fn replace_null(&mut self, word: &Word) -> io::Result<Option<String>> {
        if !self.dialect.windows || word.is_glob || !word.text.contains(DEV_NULL) {
            return Ok(None);
        }
        let folder = self.runner.context.temporary_folder();
        let file = NamedTempFile::new_in(folder)?.into_temp_path();
        let replaced = word.text.replace(DEV_NULL, &text::from_os(&file));
        self.null_files.push(file);
        Ok(Some(replaced))
    }

    fn program(&mut self, command: &Prepared) -> Result<Program, Error> {
        let env = Arc::clone(command.env.as_ref().unwrap_or(&self.state.env));
        let (directory, dialect) = (self.state.directory.clone(), self.dialect);
        let mut args = Vec::new();
        for word in &command.words {
            match self.replace_null(word)? {
                Some(replaced) => args.push(replaced),
                None => args.extend(expand_glob(word, &directory)),
            }
        }
        // The `not` program sets variables for its command, so it needs the `env` program too.
        if args.is_empty() && command.expects_crash() {
            args.push("env".into());
        }
        match args.first().map(String::as_str) {
            None => {
                let lines: Vec<_> = env
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect();
                return Ok(Program::Builtin(Box::new(move |mut streams| {
                    streams
                        .stdout
                        .write_all(&text::to_bytes(&lines.join("\n")))
                        .is_err()
                        .into()
                })));
            }
            Some(name @ ("cat" | "diff")) if !args.iter().any(|it| needs_own_process(it)) => {
                if name == "diff" {
                    builtins::check_regex(&args[1..])?;
                }
                let folder = text::to_path(&directory);
                if command.runs_in_lit(dialect) {
                    if name == "diff" {
                        builtins::check_folders(&args[1..], &directory)?;
                    }
                } else if let Err(error) = folder.join(".").metadata() {
                    // lit starts a program for these, which needs the folder that `cd` named.
                    return Err(not_created(name, &error, &folder));
                }
                let builtin =
                    move |streams| builtins::run_on_streams(&args, &directory, dialect, streams);
                return Ok(Program::Builtin(Box::new(builtin)));
            }
            Some(_) if command.expects_crash() => _ = args.splice(..0, command.negation_words()),
            Some(_) => {}
        }

        let name = &args[0];
        let beside = text::to_path(&directory).join(text::to_os(name));
        let path = env.get("PATH").or(self
            .state
            .env
            .get("PATH")
            .filter(|_| dialect.env_can_ignore));
        let program = if name.starts_with('.') && beside.is_file() {
            text::from_os(beside)
        } else {
            which(
                name,
                path.ok_or_else(|| Error::exception("KeyError: 'PATH'"))?,
            )
            .ok_or_else(|| Error::Shell(format!("{}: command not found", repr(name))))?
        };
        // lit's `env` drops the limits.
        let limits = command.env.is_none().then(|| self.state.limits.clone());
        Ok(Program::External(Launch {
            program,
            args,
            env,
            directory,
            umask: self.state.umask,
            limits: limits.unwrap_or_default(),
        }))
    }
}

fn not_started(error: StartError, launch: &Launch) -> Error {
    match error {
        StartError::Fault(fault) => fault.into(),
        StartError::Refused(error) if error.raw_os_error().is_none() => {
            Error::exception(format!("ValueError: {error}"))
        }
        StartError::Refused(error) => {
            let directory = text::to_path(&launch.directory);
            let culprit = if directory.is_dir() {
                text::to_path(&launch.program)
            } else {
                directory
            };
            not_created(&launch.program, &error, &culprit)
        }
    }
}

fn not_created(program: &str, error: &io::Error, culprit: &Path) -> Error {
    let cause = builtins::describe(error, Some(culprit));
    Error::Shell(format!(
        "Could not create process ({program}) due to {cause}"
    ))
}
