//! Runs a bash script without bash, when it asks nothing of bash but to start programs.
//!
//! [`parse`] refuses what bash would treat specially. Where bash would print an error of its own,
//! such as for a missing program, [`run`] fails as a fault, and the real bash then decides.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::sync::Arc;

use floodlit_lit_compat::python_text::shlex_quote;
use floodlit_lit_compat::syntax::{
    BashRedirect, Command, List, announcement, bash_redirect, simple_bash_script,
};
use floodlit_proto::{Job, text};
use floodlit_store::Stamp;

use super::Transcript;
use crate::line_runner::LineRunner;
use crate::pipeline::{Pipeline, StartError, Stream};
use crate::process::{self, Child, Env, KILLED, Launch, Status, Streams, empty_input, is_script};

/// What a shell reports for a command that SIGPIPE ended.
const BROKEN_PIPE: Status = 141;

/// `None` if the script needs the real bash.
pub fn parse(job: &Job) -> Option<Vec<List>> {
    let lines = simple_bash_script(job).filter(|_| cfg!(target_os = "linux"))?;
    // A wrapper of that name may do anything.
    (!is_script(job.interpreter.first()?).ok()?).then_some(lines)
}

struct Shell<'a> {
    runner: &'a LineRunner,
    env: Env,
    directory: String,
    /// What `directory` led to when it was entered.
    entered: File,
    transcript: Transcript,
    late_readers: Vec<Child>,
}

pub fn run<'a>(
    runner: &LineRunner,
    lines: impl Iterator<Item = (usize, &'a List)>,
) -> io::Result<Transcript> {
    let context = &runner.context;
    context.used.lock().no_bash = true;
    // Makes the bash that is left out an input all the same.
    File::open(text::to_path(&context.job.interpreter[0]))?;
    let directory = text::from_os(fs::canonicalize(text::to_path(&context.job.directory))?);
    let mut env = Env::clone(&context.env);
    env.extend([
        ("PWD".into(), directory.clone()),
        ("SHLVL".into(), "1".into()),
    ]);
    let mut shell = Shell {
        runner,
        env,
        entered: File::open(text::to_path(&directory))?,
        directory,
        transcript: Transcript::default(),
        late_readers: Vec::new(),
    };
    for (index, list) in lines {
        let words = announcement(&context.job, &context.job.lines[index], str::to_owned);
        shell
            .transcript
            .stderr
            .push(text::to_bytes(&(words + "\n")));
        for (connector, pipeline) in list {
            if connector.runs_after(shell.transcript.status) {
                shell.transcript.status = shell.run_pipeline(pipeline)?;
            }
        }
        if shell.transcript.status != 0 {
            break;
        }
    }
    // bash waits only for its commands, but lit then waits for all that holds bash's output.
    process::wait_all(shell.late_readers, &mut [], &context.stop, &context.tree)?;
    Ok(shell.transcript)
}

impl Shell<'_> {
    fn run_pipeline(&mut self, commands: &[Command]) -> io::Result<Status> {
        let context = &self.runner.context;
        if context.stop.is_due() {
            return Ok(KILLED);
        }
        for command in commands {
            let words: Vec<_> = command
                .words
                .iter()
                .map(|word| shlex_quote(&word.text))
                .collect();
            self.transcript
                .stderr
                .push(text::to_bytes(&format!("+ {}\n", words.join(" "))));
        }
        if let [name, folder] = &commands[0].words[..]
            && name.is("cd")
        {
            return self.change_directory(&folder.text).map(|()| 0);
        }
        self.check_directory()?;
        let mut pipeline = self.runner.new_pipeline();
        let mut input = None;
        for (index, command) in commands.iter().enumerate() {
            let stdin = input.take().map_or_else(empty_input, Ok)?;
            input = self.start(&mut pipeline, command, stdin, index + 1 == commands.len())?;
        }
        let mut status = 0;
        for finished in pipeline.finish()? {
            self.transcript.stdout.push(finished.stdout.text());
            self.transcript.stderr.push(finished.stderr.text());
            self.late_readers.extend(finished.late_readers);
            if finished.status != 0 || !context.job.pipefail {
                status = if finished.status < 0 {
                    128 - finished.status
                } else {
                    finished.status
                };
            }
        }
        Ok(status)
    }

    /// Returns the pipe for the next command to read.
    fn start(
        &self,
        pipeline: &mut Pipeline,
        command: &Command,
        stdin: File,
        is_last: bool,
    ) -> io::Result<Option<File>> {
        let args: Vec<_> = command.words.iter().map(|word| word.text.clone()).collect();
        let launch = match args[0].as_str() {
            "echo" | "true" | "false" | ":" => None,
            _ => Some(self.launch(&args)?),
        };
        let redirects: Vec<_> = command.redirects.iter().filter_map(bash_redirect).collect();
        let mut stdin = stdin;
        let folder = text::to_path(&self.directory);
        let path = |name| folder.join(text::to_os(name));
        let only_reads = redirects
            .iter()
            .all(|redirect| matches!(redirect, BashRedirect::Read(_)));
        if let Some(launch) = launch.as_ref().filter(|_| is_last && only_reads) {
            for redirect in &redirects {
                if let BashRedirect::Read(name) = redirect {
                    stdin = File::open(path(name))?;
                }
            }
            match self.runner.check_in_process(pipeline, launch, stdin) {
                Some(unused) => stdin = unused,
                None => return Ok(None),
            }
        }

        let (next_input, stdout) = match is_last {
            true => (None, pipeline.capture(Stream::Stdout, false)?),
            false => process::pipe().map(|(reader, writer)| (Some(reader), writer))?,
        };
        let mut files = [stdin, stdout, pipeline.capture(Stream::Stderr, false)?];
        for redirect in redirects {
            match redirect {
                BashRedirect::Read(name) => files[0] = File::open(path(name))?,
                BashRedirect::Copy { from, to } => files[to] = files[from].try_clone()?,
                BashRedirect::Write {
                    streams,
                    name,
                    append,
                } => {
                    let mut options = OpenOptions::new();
                    options
                        .write(true)
                        .create(true)
                        .append(append)
                        .truncate(!append);
                    let file = options.open(path(name))?;
                    for &stream in streams {
                        files[stream] = file.try_clone()?;
                    }
                }
            }
        }
        let [stdin, stdout, stderr] = files;
        let streams = Streams {
            stdin,
            stdout,
            stderr,
        };
        match launch {
            Some(launch) => self
                .runner
                .start(pipeline, &launch, streams)
                .map_err(|error| {
                    let (StartError::Refused(error) | StartError::Fault(error)) = error;
                    error
                })?,
            None => pipeline.start_builtin(streams, move |streams| builtin(&args, streams))?,
        }
        Ok(next_input)
    }

    fn launch(&self, args: &[String]) -> io::Result<Launch> {
        let name = &args[0];
        let is_program = |path: &String| process::is_executable_file(&text::to_path(path));
        let folders = self
            .env
            .get("PATH")
            .into_iter()
            .flat_map(|path| path.split(':'));
        let mut candidates =
            folders.map(|f| format!("{}/{name}", f.strip_suffix('/').unwrap_or(f)));
        let found = match name.contains('/') {
            true => Some(name.clone()),
            false => candidates.find(is_program),
        };
        let found = found.ok_or_else(|| io::Error::other(format!("{name} is not on PATH")))?;
        let mut env = self.env.clone();
        env.insert("_".into(), found.clone());
        Ok(Launch {
            program: found,
            args: args.to_vec(),
            env: Arc::new(env),
            directory: self.directory.clone(),
            ..Launch::default()
        })
    }

    /// bash stays in the folder that it entered, even once its path leads elsewhere.
    fn check_directory(&self) -> io::Result<()> {
        let identity = |found: Metadata| (Stamp::of(&found).device, Stamp::of(&found).inode);
        let now = fs::metadata(text::to_path(&self.directory))?;
        match identity(now) == identity(self.entered.metadata()?) {
            true => Ok(()),
            false => Err(io::Error::other("the test replaced the folder it is in")),
        }
    }

    fn change_directory(&mut self, folder: &str) -> io::Result<()> {
        let target = text::to_path(&self.directory).join(text::to_os(folder));
        // Looking inside needs the right to enter it.
        self.entered = File::open(target.join("."))?;
        let target = text::from_os(target.components().collect::<std::path::PathBuf>());
        let previous = std::mem::replace(&mut self.directory, target.clone());
        self.env
            .extend([("PWD".into(), target), ("OLDPWD".into(), previous)]);
        Ok(())
    }
}

fn builtin(args: &[String], mut streams: Streams) -> Status {
    let line = match args {
        [name, flag, words @ ..] if name == "echo" && flag == "-n" => words.join(" "),
        [name, words @ ..] if name == "echo" => words.join(" ") + "\n",
        _ => return (args[0] == "false").into(),
    };
    streams
        .stdout
        .write_all(&text::to_bytes(&line))
        .map_or(BROKEN_PIPE, |()| 0)
}
