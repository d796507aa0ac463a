//! Runs a test's lines from a clean start, with their programs started through `wrapper.bash`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{env, fs, io};

use floodlit_lit_compat::python_text::shlex_quote;
use floodlit_lit_compat::syntax::{bash_setup, program_words, which};
use floodlit_proto::{Job, Outcome, Shell, TEMPORARY_FOLDER_VARIABLES, Verdict, text};
use tempfile::TempDir;

use super::jobs::{JobRunner, last_lines};
use crate::Failure;
use crate::commands::show::test::ChosenTest;

const WRAPPER: Option<&str> = Some("floodlit_wrapper");

pub struct Replay<'a> {
    test: &'a ChosenTest,
    runner: JobRunner,
    bash: String,
    /// It has the test's temporary folder and the tool's input, which the debugger still needs.
    folder: TempDir,
}

/// One start of a program.
#[derive(Clone)]
pub struct Start {
    /// The index of its line in the job.
    pub line: usize,
    pub program: String,
    /// As its line sees it, after any `not`. `None` if it has not ended.
    pub status: Option<u8>,
    /// The name of its folder, which is `LINE_PLACE_COUNT`.
    record: String,
}

impl Start {
    pub fn precedes(&self, other: &Start) -> bool {
        self.position() < other.position()
    }

    fn position(&self) -> Vec<usize> {
        let numbers = self.record.split(['_', '-']);
        numbers.filter_map(|it| it.parse().ok()).collect()
    }
}

pub struct Trace {
    /// In the order in which they are written.
    pub starts: Vec<Start>,
    /// The index of the last line that began.
    pub line: usize,
    pub outcome: Outcome,
}

/// A program, and all that the test would start it with.
pub struct Tool {
    pub program: String,
    pub arguments: Vec<String>,
    pub directory: String,
    pub env: BTreeMap<String, String>,
    pub input: String,
    /// Shell commands that set its limits and its umask.
    pub limits: String,
}

impl Tool {
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let words = [&self.program].into_iter().chain(&self.arguments);
        words.map(String::as_str)
    }
}

impl<'a> Replay<'a> {
    pub fn new(test: &'a ChosenTest, stop: Arc<AtomicBool>) -> Result<Replay<'a>, Failure> {
        let own = test
            .job
            .interpreter
            .last()
            .filter(|it| it.ends_with("bash"));
        let path = text::from_os(env::var_os("PATH").unwrap_or_default());
        let bash = own.cloned().or_else(|| which("bash", &path));
        let bash = bash.or_else(|| which("bash", "")).ok_or_else(|| {
            Failure::usage("debug runs the test's lines with bash: put one on PATH")
        })?;
        let folder = tempfile::Builder::new().prefix("floodlit-").tempdir();
        Ok(Replay {
            test,
            runner: JobRunner::new(1, stop)?,
            bash,
            folder: folder.map_err(cannot_prepare)?,
        })
    }

    /// The programs of a line, as far as its text tells them.
    pub fn written_on(&self, line: usize) -> Result<Vec<Start>, Failure> {
        let programs = self.test.line(line, WRAPPER)?.programs.into_iter();
        let start = |(place, program)| Start {
            line,
            program,
            status: None,
            record: format!("{line}_{place}_0"),
        };
        Ok(programs.enumerate().map(start).collect())
    }

    /// Runs the lines up to and with `last`, as far as they succeed.
    pub fn trace(&self, last: usize) -> Result<Trace, Failure> {
        let outcome = self.run(last, "")?;
        let records = fs::read_dir(self.records()).map_err(cannot_prepare)?;
        let names = records.flatten().map(|it| text::from_os(it.file_name()));
        let mut starts: Vec<Start> = names.filter_map(|name| self.read_start(name)).collect();
        starts.sort_by_cached_key(Start::position);
        Ok(Trace {
            starts,
            line: self.current_line(),
            outcome,
        })
    }

    /// Runs all that comes before `target`.
    pub fn run_up_to(&self, target: &Start) -> Result<Tool, Failure> {
        let outcome = self.run(target.line, &target.record)?;
        let Some(directory) = self.read("directory") else {
            return Err(self.stopped_early(&outcome, &target.program));
        };
        let variables = self.read_list("environment");
        let variables = variables.iter().filter_map(|it| it.split_once('='));
        let mut env: BTreeMap<_, _> = variables.map(|(a, b)| (a.into(), b.into())).collect();
        let words = self.read_list(&format!("{}/words", target.record));
        let words = program_words(&words, &mut env);
        let (name, arguments) = words.split_first().unwrap_or((&target.program, &[]));
        let path = env.get("PATH").map_or("", String::as_str);
        let program = find_program(name, &text::to_path(&directory), path).ok_or_else(|| {
            Failure::usage(format!(
                "{}: '{name}' is not found. Build it, or give its folder with --path",
                self.test.location(target.line)
            ))
        })?;
        Ok(Tool {
            program,
            arguments: arguments.to_vec(),
            directory,
            env,
            input: text::from_os(self.records().join("input")),
            limits: self.read("limits").unwrap_or_default().trim().to_owned(),
        })
    }

    /// The error for a replay that ended before it came to `goal`.
    pub fn stopped_early(&self, outcome: &Outcome, goal: &str) -> Failure {
        let ending = match outcome.verdict() {
            Verdict::Pass => "ends",
            Verdict::Timeout => "times out",
            _ => "fails",
        };
        Failure::usage(format!(
            "{}: the test {ending} here, before it comes to {goal}. \
             Leave out --line and --tool to debug what fails{}",
            self.test.location(self.current_line()),
            last_lines(&outcome.output)
        ))
    }

    fn run(&self, last: usize, target: &str) -> Result<Outcome, Failure> {
        let script = self.script(last, target)?;
        let job = self.prepare(&script).map_err(cannot_prepare)?;
        match self.runner.run(&job) {
            None => Err(Failure::unfinished(format!(
                "{}: interrupted. If a tool hangs on this line, pass --timeout to debug it",
                self.test.location(self.current_line())
            ))),
            Some(it) if it.verdict() == Verdict::Aborted => Err(Failure::unfinished(it.output)),
            Some(outcome) => Ok(outcome),
        }
    }

    fn script(&self, last: usize, target: &str) -> Result<String, Failure> {
        let lines = (0..=last).map(|index| self.test.line(index, WRAPPER));
        let lines = lines.collect::<Result<Vec<_>, _>>()?;
        let records = shlex_quote(&text::from_os(self.records()));
        let mut script = format!("floodlit_records={records} floodlit_target={target}\n");
        script += include_str!("wrapper.bash");
        script += &bash_setup(&self.test.job, &lines);
        for (index, line) in lines.iter().enumerate() {
            script += &format!("floodlit_line={index}; echo {index} >{records}/line\n");
            script += &format!("{} || exit\n", line.text);
        }
        Ok(script)
    }

    fn prepare(&self, script: &str) -> io::Result<Job> {
        let temporary = self.folder.path().join("tmp");
        for folder in [&temporary, &self.records()] {
            if folder.exists() {
                fs::remove_dir_all(folder)?;
            }
            fs::create_dir(folder)?;
        }
        let file = self.folder.path().join("replay");
        fs::write(&file, text::to_bytes(script))?;
        let mut job = self.test.job.clone();
        // The executor would remove its own temporary folder before the debugger starts.
        if !std::mem::replace(&mut job.preserve_tmp, true) {
            let folder = text::from_os(temporary);
            (job.env).extend(TEMPORARY_FOLDER_VARIABLES.map(|it| (it.into(), folder.clone())));
        }
        job.set_shell(Shell::None);
        job.argv = vec![self.bash.clone(), text::from_os(file)];
        job.retries = 0;
        Ok(job)
    }

    fn records(&self) -> PathBuf {
        self.folder.path().join("records")
    }

    fn read(&self, name: &str) -> Option<String> {
        let bytes = fs::read(self.records().join(name)).ok()?;
        Some(text::from_bytes(&bytes).into_owned())
    }

    fn read_list(&self, name: &str) -> Vec<String> {
        let content = self.read(name).unwrap_or_default();
        content.split_terminator('\0').map(String::from).collect()
    }

    fn current_line(&self) -> usize {
        let index = self.read("line").and_then(|it| it.trim().parse().ok());
        index.unwrap_or(0)
    }

    fn read_start(&self, record: String) -> Option<Start> {
        let words = self.read_list(&format!("{record}/words"));
        let status = self.read(&format!("{record}/status"));
        Some(Start {
            line: record.split('_').next()?.parse().ok()?,
            program: program_words(&words, &mut BTreeMap::new()).first()?.clone(),
            status: status.and_then(|it| it.trim().parse().ok()),
            record,
        })
    }
}

/// As a shell finds it that is in `directory`, with `path` as its PATH.
pub fn find_program(name: &str, directory: &Path, path: &str) -> Option<String> {
    if !name.contains(std::path::is_separator) {
        return which(name, path);
    }
    let file = directory.join(text::to_os(name));
    file.is_file().then(|| text::from_os(file))
}

fn cannot_prepare(error: io::Error) -> Failure {
    let folder = env::temp_dir();
    Failure::unfinished(format!(
        "cannot keep files in {}: {error}. Set TMPDIR to another folder",
        folder.display()
    ))
}
