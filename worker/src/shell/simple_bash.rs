//! Runs a bash script without bash, when it asks nothing of bash but to start programs.
//!
//! [`parse`] refuses what bash would treat specially. Where bash would print an error of its own,
//! such as for a missing program, [`run`] fails as a fault, and the real bash then decides.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::path::{Component, Path};
use std::sync::Arc;

use floodlit_lit_compat::python_text::shlex_quote;
use floodlit_lit_compat::syntax::{Command, List, Redirect, parse_simple_bash};
use floodlit_proto::{Job, text};
use floodlit_store::Stamp;

use super::Transcript;
use super::external::announcement;
use crate::context::Lane;
use crate::pipeline::{Pipeline, StartError, Stream, empty_input};
use crate::process::{self, Env, KILLED, Launch, Status, Streams, is_script};
use crate::warm::output_is_kept;

/// bash's reserved words and builtins, but for the few that [`run`] has. With `mkfifo`, the order in
/// which files are opened would matter.
const NEEDS_BASH: &str = "! . [ [[ ]] { } alias bg bind break builtin caller case command compgen \
    complete compopt continue coproc declare dirs disown do done elif else enable esac eval exec \
    exit export fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile mkfifo mknod popd printf pushd pwd read readarray readonly return select set shift \
    shopt source suspend test then time times trap type typeset ulimit umask unalias unset until \
    wait while";

/// Variables that change what bash does, or that it changes, beside those that start with `BASH`.
const SPECIAL_VARIABLES: &str = "_ CDPATH ENV EPOCHREALTIME EPOCHSECONDS EUID EXECIGNORE FUNCNAME \
    GROUPS HISTCMD IFS LINENO OLDPWD OPTERR OPTIND POSIXLY_CORRECT POSIX_PEDANTIC PPID PS1 PS2 PS4 \
    PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM UID";

/// What a shell reports for a command that SIGPIPE ended.
const BROKEN_PIPE: Status = 141;

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

pub fn parse(job: &Job) -> Option<Vec<List>> {
    let is_plain_bash = matches!(&job.interpreter[..], [shell] if shell.ends_with("/bash"));
    let is_ordinary = |name: &String| {
        !name.starts_with("BASH")
            && !is_among(SPECIAL_VARIABLES, name)
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let path_is_absolute = job.env.get("PATH")?.split(':').all(|f| f.starts_with('/'));
    let can_stand_in = cfg!(target_os = "linux") && is_plain_bash && path_is_absolute;
    // A wrapper of that name may do anything.
    if !can_stand_in || !job.env.keys().all(is_ordinary) || is_script(&job.interpreter[0]).ok()? {
        return None;
    }
    let parse_line = |command: &str| {
        let list = if command.is_empty() {
            List::new()
        } else {
            parse_simple_bash(command)?
        };
        let is_simple =
            |pipeline: &[Command]| pipeline.iter().all(|c| is_simple(c, pipeline.len()));
        list.iter()
            .all(|(_, pipeline)| is_simple(pipeline))
            .then_some(list)
    };
    job.lines
        .iter()
        .map(|line| parse_line(&line.command))
        .collect()
}

fn is_simple(command: &Command, pipeline_length: usize) -> bool {
    let words: Vec<_> = command
        .words
        .iter()
        .map(|word| word.text.as_str())
        .collect();
    let is_echo_flag =
        |word: &str| word.starts_with('-') && word[1..].chars().all(|c| "neE".contains(c));
    let words_are_simple = match words[..] {
        ["cd", folder] => {
            let is_direct = |part| matches!(part, Component::RootDir | Component::Normal(_));
            pipeline_length == 1
                && command.redirects.is_empty()
                && !folder.is_empty()
                && !folder.starts_with('-')
                && !folder.starts_with("//")
                && Path::new(folder).components().all(is_direct)
        }
        ["cd", ..] | [] => false,
        ["echo", "-n", next, ..] | ["echo", next, ..] => !is_echo_flag(next),
        [name, ..] => !is_among(NEEDS_BASH, name) && !name.contains('=') && !name.starts_with('%'),
    };
    words_are_simple
        && command
            .redirects
            .iter()
            .all(|redirect| meaning(redirect).is_some())
}

enum Wiring<'a> {
    Read(&'a str),
    Write {
        streams: &'static [usize],
        name: &'a str,
        append: bool,
    },
    Copy {
        from: usize,
        to: usize,
    },
}

fn meaning(redirect: &Redirect) -> Option<Wiring<'_>> {
    let name = redirect.target.as_ref()?.text.as_str();
    // bash gives these names meanings of its own, or they differ from process to process.
    if name != "/dev/null" && (name.starts_with("/dev/") || name.starts_with("/proc/")) {
        return None;
    }
    let append = redirect.operator == ">>";
    let write = |streams| Wiring::Write {
        streams,
        name,
        append,
    };
    Some(match (redirect.descriptor, redirect.operator, name) {
        (None | Some(0), "<", _) => Wiring::Read(name),
        (None | Some(1), ">" | ">>", _) => write(&[1]),
        (Some(2), ">" | ">>", _) => write(&[2]),
        (None, "&>", _) => write(&[1, 2]),
        (Some(2), ">&", "1") => Wiring::Copy { from: 1, to: 2 },
        (None | Some(1), ">&", "2") => Wiring::Copy { from: 2, to: 1 },
        _ => return None,
    })
}

struct Shell<'a> {
    lane: &'a Lane,
    env: Env,
    directory: String,
    /// What `directory` led to when it was entered.
    entered: File,
    transcript: Transcript,
}

pub fn run<'a>(
    lane: &Lane,
    lines: impl Iterator<Item = (usize, &'a List)>,
) -> io::Result<Transcript> {
    let context = &lane.context;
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
        lane,
        env,
        entered: File::open(text::to_path(&directory))?,
        directory,
        transcript: Transcript::default(),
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
    Ok(shell.transcript)
}

impl Shell<'_> {
    fn run_pipeline(&mut self, commands: &[Command]) -> io::Result<Status> {
        let context = &self.lane.context;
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
        let is_kept = output_is_kept(commands, &context.job, &self.directory);
        let mut pipeline = Pipeline::new(self.lane, is_kept);
        let mut input = None;
        for (index, command) in commands.iter().enumerate() {
            let stdin = input.take().map_or_else(empty_input, Ok)?;
            input = self.start(&mut pipeline, command, stdin, index + 1 == commands.len())?;
        }
        let mut status = 0;
        for finished in pipeline.finish()? {
            self.transcript.stdout.push(finished.stdout.text());
            self.transcript.stderr.push(finished.stderr.text());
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
        let wirings: Vec<_> = command.redirects.iter().filter_map(meaning).collect();
        let mut stdin = stdin;
        let folder = text::to_path(&self.directory);
        let path = |name| folder.join(text::to_os(name));
        let only_reads = wirings
            .iter()
            .all(|wiring| matches!(wiring, Wiring::Read(_)));
        if let Some(launch) = launch.as_ref().filter(|_| is_last && only_reads) {
            for wiring in &wirings {
                if let Wiring::Read(name) = wiring {
                    stdin = File::open(path(name))?;
                }
            }
            match pipeline.check_in_process(launch, stdin) {
                Some(unused) => stdin = unused,
                None => return Ok(None),
            }
        }

        let (next_input, stdout) = match is_last {
            true => (None, pipeline.capture(Stream::Stdout)?),
            false => process::pipe().map(|(reader, writer)| (Some(reader), writer))?,
        };
        let mut files = [stdin, stdout, pipeline.capture(Stream::Stderr)?];
        for wiring in wirings {
            match wiring {
                Wiring::Read(name) => files[0] = File::open(path(name))?,
                Wiring::Copy { from, to } => files[to] = files[from].try_clone()?,
                Wiring::Write {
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
            Some(launch) => pipeline.start(&launch, streams).map_err(|error| {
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
