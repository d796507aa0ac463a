//! Runs the commands of one pipeline, and collects their output. The shell wires their streams.

use std::fs::File;
use std::io::{self, Read, Seek};

use crate::capture::{Excerpt, Sink, Spool};
use crate::context::Context;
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
    /// For each output that a process left running still holds, a reader that ends with it.
    pub late_readers: Vec<Child>,
}

pub enum StartError {
    /// The system would not run this program, as it would not for lit.
    Refused(io::Error),
    Fault(io::Error),
}

/// Says whether a command would succeed, given all of its input.
pub type InputCheck = Box<dyn FnOnce(&[u8]) -> bool>;

pub struct Pipeline<'a> {
    context: &'a Context,
    children: Vec<Child>,
    drains: Vec<Drain>,
    /// The command and stream of each drain.
    owners: Vec<(usize, Stream)>,
    /// The commands whose stderr is a file, each with that file.
    error_files: Vec<(usize, File)>,
    /// A last command that waits for all its input.
    check: Option<(InputCheck, Launch)>,
}

impl<'a> Pipeline<'a> {
    pub fn new(context: &'a Context) -> Pipeline<'a> {
        Pipeline {
            context,
            children: Vec::new(),
            drains: Vec::new(),
            owners: Vec::new(),
            error_files: Vec::new(),
            check: None,
        }
    }

    /// A pipe for the next command to write to, whose content is reported as its `stream`. If it
    /// is awaited, the pipeline lasts for as long as any process holds it.
    pub fn capture(&mut self, stream: Stream, is_awaited: bool) -> io::Result<File> {
        let (reader, writer) = process::pipe()?;
        let owner = (self.children.len(), stream);
        self.drain(
            reader,
            Sink::Shown(Excerpt::default()),
            owner,
            None,
            is_awaited,
        );
        Ok(writer)
    }

    /// A file without a name for the next command to write to, which is reported as its stderr.
    pub fn capture_errors_in_file(&mut self) -> io::Result<File> {
        let file = process::unnamed_file(|| self.context.temporary_folder())?;
        self.error_files
            .push((self.children.len(), file.try_clone()?));
        Ok(file)
    }

    /// Keeps reading the last command's `stream` once the next command is done with it, so that the
    /// writer never gets SIGPIPE.
    pub fn read_leftovers(&mut self, reader: File, stream: Stream) {
        let next = self.children.len();
        let owner = (next.saturating_sub(1), stream);
        self.drain(
            reader,
            Sink::Unread(Excerpt::default()),
            owner,
            Some(next),
            true,
        );
    }

    fn drain(
        &mut self,
        source: File,
        sink: Sink,
        owner: (usize, Stream),
        after: Option<usize>,
        is_awaited: bool,
    ) {
        let source = Some(source);
        self.drains.push(Drain {
            source,
            sink,
            after,
            is_awaited,
        });
        self.owners.push(owner);
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// Adds a command that has been started already.
    pub fn add(&mut self, child: Child) {
        self.children.push(child);
    }

    pub fn start(&mut self, launch: &Launch, streams: Streams) -> Result<(), StartError> {
        match process::spawn(launch, streams, &self.context.tree) {
            Ok(child) => self.add(child),
            Err(error) if process::is_shortage(&error) => return Err(StartError::Fault(error)),
            Err(error) => return Err(StartError::Refused(error)),
        }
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

    /// Adds a last command that is started only if `check` says that it would fail.
    pub fn end_with_check(&mut self, check: InputCheck, launch: &Launch, stdin: File) {
        let owner = (self.children.len(), Stream::Stdout);
        self.drain(stdin, Sink::Spooled(Spool::default()), owner, None, true);
        self.check = Some((check, launch.clone()));
    }

    /// Waits for every command.
    pub fn finish(mut self) -> io::Result<Vec<Finished>> {
        let context = self.context;
        let children = std::mem::take(&mut self.children);
        // A timeout with shortcuts is confirmed by a plain attempt, whose log is the one explained.
        let is_plain = context.recorder.is_none() && !context.used.lock().any();
        let stop = context.stop.with_stack(is_plain);
        let statuses = process::wait_all(children, &mut self.drains, &stop, &context.tree)?;
        let finished = statuses.into_iter().map(|status| Finished {
            status,
            ..Finished::default()
        });
        let mut finished: Vec<_> = finished.collect();
        let mut input = Spool::default();
        for (mut drain, (command, stream)) in self.drains.drain(..).zip(self.owners.drain(..)) {
            if let Some(mut pipe) = drain.source.take() {
                context.held_pipes.lock().push(pipe.try_clone()?);
                // Under lit, the process that holds it would not be held up by a full pipe.
                if !drain.is_awaited {
                    let discard = move || io::copy(&mut pipe, &mut io::sink()).ok().map(|_| 0);
                    finished[command]
                        .late_readers
                        .push(Child::of_thread(discard)?);
                }
            }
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
        for (command, mut file) in self.error_files.drain(..) {
            // A process that was left behind may go on writing to it.
            let length = file.metadata()?.len();
            if length > 0 {
                file.rewind()?;
                io::copy(&mut file.take(length), &mut finished[command].stderr)?;
            }
        }
        if let Some((check, launch)) = self.check.take() {
            finished.push(self.finish_check(check, &launch, input)?);
        }
        Ok(finished)
    }

    fn finish_check(
        &self,
        check: InputCheck,
        launch: &Launch,
        input: Spool,
    ) -> io::Result<Finished> {
        let context = self.context;
        if context.stop.is_due() {
            return Ok(Finished {
                status: KILLED,
                ..Finished::default()
            });
        }
        if input.in_memory().is_some_and(check) {
            context.used.lock().checker = true;
            return Ok(Finished::default());
        }
        Pipeline::new(context).run_alone(launch, input.into_file()?, Stream::Stderr)
    }

    /// Runs one new process to its end. Its stderr is reported as `errors`.
    pub fn run_alone(
        mut self,
        launch: &Launch,
        stdin: File,
        errors: Stream,
    ) -> io::Result<Finished> {
        let stdout = self.capture(Stream::Stdout, true)?;
        let stderr = match errors {
            Stream::Stdout => stdout.try_clone()?,
            Stream::Stderr => self.capture(Stream::Stderr, true)?,
        };
        let streams = Streams {
            stdin,
            stdout,
            stderr,
        };
        let child = process::spawn(launch, streams, &self.context.tree).map_err(|error| {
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
            let _ = process::wait_all(children, &mut self.drains, &stop, &self.context.tree);
        }
    }
}
