//! Runs the commands of one pipeline, each by the quickest way that is allowed.
//!
//! The shell in charge wires the streams and says what may be assumed; this picks between a new
//! process, a warm one, a thread and the in-process checker.

use std::fs::File;
use std::io;

use crate::capture::{Excerpt, Sink, Spool};
use crate::checker::Check;
use crate::context::Lane;
use crate::process::{self, Child, Drain, KILLED, Launch, Status, Streams};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub struct Finished {
    pub status: Status,
    pub stdout: Excerpt,
    pub stderr: Excerpt,
}

pub enum StartError {
    /// The system would not run this program, as it would not for lit.
    Refused(io::Error),
    Fault(io::Error),
}

pub struct Pipeline<'a> {
    lane: &'a Lane,
    /// What its commands produce may be compared with a later command's.
    output_is_kept: bool,
    children: Vec<Child>,
    drains: Vec<Drain>,
    /// The command and stream of each drain.
    owners: Vec<(usize, Stream)>,
    /// A last command that waits for all its input.
    check: Option<(Check, Launch)>,
}

/// An input that is at its end, as lit gives a command.
pub fn empty_input() -> io::Result<File> {
    Ok(process::pipe()?.0)
}

impl<'a> Pipeline<'a> {
    pub fn new(lane: &'a Lane, output_is_kept: bool) -> Pipeline<'a> {
        Pipeline {
            lane,
            output_is_kept,
            children: Vec::new(),
            drains: Vec::new(),
            owners: Vec::new(),
            check: None,
        }
    }

    /// A pipe for the next command to write to, whose content is reported as its `stream`.
    pub fn capture(&mut self, stream: Stream) -> io::Result<File> {
        let (reader, writer) = process::pipe()?;
        let owner = (self.children.len(), stream);
        self.drain(reader, Sink::Shown(Excerpt::default()), owner, None);
        Ok(writer)
    }

    /// Keeps reading the last command's `stream` once the next command is done with it, so that the
    /// writer never gets SIGPIPE.
    pub fn read_leftovers(&mut self, reader: File, stream: Stream) {
        let next = self.children.len();
        let owner = (next.saturating_sub(1), stream);
        self.drain(reader, Sink::Unread(Excerpt::default()), owner, Some(next));
    }

    fn drain(&mut self, source: File, sink: Sink, owner: (usize, Stream), after: Option<usize>) {
        let source = Some(source);
        self.drains.push(Drain {
            source,
            sink,
            after,
        });
        self.owners.push(owner);
    }

    pub fn start(&mut self, launch: &Launch, streams: Streams) -> Result<(), StartError> {
        let context = &self.lane.context;
        let warm = &context.services.warm;
        let started = warm.start(self.lane, launch, &streams, self.output_is_kept);
        let child = match started.map_err(StartError::Fault)? {
            Some(child) => child,
            None => process::spawn(launch, streams, &context.tree).map_err(|error| {
                match process::is_shortage(&error) {
                    true => StartError::Fault(error),
                    false => StartError::Refused(error),
                }
            })?,
        };
        self.children.push(child);
        Ok(())
    }

    pub fn start_builtin(
        &mut self,
        streams: Streams,
        builtin: impl FnOnce(Streams) -> Status + Send + 'static,
    ) -> io::Result<()> {
        let child = Child::of_thread(move || Some(builtin(streams)))?;
        self.children.push(child);
        Ok(())
    }

    /// Offers the last command to the in-process checker, which is right only where nothing but its
    /// plain exit status is used. Gives the input back if the command must be started as any other.
    pub fn check_in_process(&mut self, launch: &Launch, stdin: File) -> Option<File> {
        let checkers = &self.lane.context.services.checkers;
        let is_alone = self.children.is_empty();
        let Some(check) = checkers.prepare(self.lane, launch, is_alone) else {
            return Some(stdin);
        };
        let owner = (self.children.len(), Stream::Stdout);
        self.drain(stdin, Sink::Spooled(Spool::default()), owner, None);
        self.check = Some((check, launch.clone()));
        None
    }

    /// Waits for every command.
    pub fn finish(mut self) -> io::Result<Vec<Finished>> {
        let context = &self.lane.context;
        let children = std::mem::take(&mut self.children);
        let statuses = process::wait_all(children, &mut self.drains, &context.stop, &context.tree)?;
        let finished = statuses.into_iter().map(|status| Finished {
            status,
            ..Finished::default()
        });
        let mut finished: Vec<_> = finished.collect();
        let mut input = Spool::default();
        for (drain, (command, stream)) in self.drains.drain(..).zip(self.owners.drain(..)) {
            context.held_pipes.lock().extend(drain.source);
            match (drain.sink, stream) {
                (Sink::Spooled(spool), _) => input = spool,
                (Sink::Shown(text) | Sink::Unread(text), Stream::Stdout) => {
                    finished[command].stdout = text;
                }
                (Sink::Shown(text) | Sink::Unread(text), Stream::Stderr) => {
                    finished[command].stderr = text;
                }
            }
        }
        if let Some((check, launch)) = self.check.take() {
            finished.push(self.finish_check(&check, &launch, input)?);
        }
        Ok(finished)
    }

    fn finish_check(&self, check: &Check, launch: &Launch, input: Spool) -> io::Result<Finished> {
        let context = &self.lane.context;
        if context.stop.is_due() {
            return Ok(Finished {
                status: KILLED,
                ..Finished::default()
            });
        }
        if input.in_memory().is_some_and(|input| check.passes(input)) {
            context.used.lock().checker = true;
            return Ok(Finished::default());
        }
        Pipeline::new(self.lane, false).run_alone(launch, input.into_file()?, Stream::Stderr)
    }

    /// Runs one new process to its end. Its stderr is reported as `errors`.
    pub fn run_alone(
        mut self,
        launch: &Launch,
        stdin: File,
        errors: Stream,
    ) -> io::Result<Finished> {
        let stdout = self.capture(Stream::Stdout)?;
        let stderr = match errors {
            Stream::Stdout => stdout.try_clone()?,
            Stream::Stderr => self.capture(Stream::Stderr)?,
        };
        let streams = Streams {
            stdin,
            stdout,
            stderr,
        };
        let child = process::spawn(launch, streams, &self.lane.context.tree).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot start {}: {error}", launch.program),
            )
        })?;
        self.children.push(child);
        Ok(self.finish()?.swap_remove(0))
    }
}

/// A pipeline is given up only when its test has failed.
impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        if !self.children.is_empty() {
            let children = std::mem::take(&mut self.children);
            let stop = crate::stop::Stop::at_once();
            let _ = process::wait_all(children, &mut self.drains, &stop, &self.lane.context.tree);
        }
    }
}
