//! Tests whose format is written in Python, and which can be observed and cached all the same.
//!
//! Such a test's [job](Test::format_job) has no commands. It stands for one call of the format's
//! `execute`, in a process that [`Pool::start_observed`](crate::Pool::start_observed) starts. A
//! [`Channel`] to that process brings each [`Script`] that the format arrives at, and its [`Ending`].

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use floodlit_proto::{Job, Outcome, ScriptLine, Verdict, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::construct::Construct;
use crate::plan::{Plan, base_job};
use crate::planner::{finish_script_job, split_label};
use crate::python::pool::request_for;
use crate::{PythonResult, Test};

/// lit's label for a command that has none.
const NO_LABEL: &str = "command line";

/// What a format gave to lit's `_runShTest`.
#[derive(Deserialize)]
pub struct Script {
    name: String,
    lines: Vec<String>,
    environment: BTreeMap<String, String>,
    directory: String,
    scratch_base: String,
    bash: Option<String>,
    pipefail: bool,
    timeout: Value,
}

#[derive(Deserialize)]
pub struct Ending {
    pub result: PythonResult,
    /// The test changed something in memory that the next one would find.
    pub kept_state: bool,
    /// A process or a thread is still running.
    pub left_process: bool,
    /// The next test would use a module that it was not seen to read.
    pub has_imported: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Script(Script),
    Ended(Ending),
}

/// What an outcome of such a job holds as its results.
#[derive(Deserialize, Serialize)]
pub struct FormatResult {
    pub result: PythonResult,
    /// The format accepted a failure, which a shortcut may have caused.
    pub rests_on_failure: bool,
}

pub struct Channel<S>(BufReader<S>);

impl Test {
    /// For a test whose plan is [`Plan::Python`]. `None` if only the pool can run it.
    pub fn format_job(&self) -> Option<Job> {
        let format = self.scope.format.as_ref()?;
        let own_state = match self.kept() {
            Some(kept) => kept.fingerprint.as_deref()?,
            None => "",
        };
        let (directory, scratch_base) = self.places();
        Some(Job {
            format: json!([format.fingerprint, own_state, self.marks()]).to_string(),
            directory: text::from_os(directory),
            scratch_base: text::from_os(scratch_base),
            retries: format.config.settings.retries,
            ..base_job(self, &format.config)
        })
    }

    /// `None` if the script must be left to lit's own shell.
    pub fn job_of_script(&self, script: Script) -> Option<Job> {
        let config = &self.scope.format.as_ref()?.config;
        let paths = [&script.directory, &script.scratch_base];
        let is_valid = |(name, value): (&String, &String)| {
            !name.contains(['=', '\0']) && !value.contains('\0')
        };
        if script.timeout != config.settings.timeout
            || !paths.iter().all(|it| Path::new(it).is_absolute())
            || !script.environment.iter().all(is_valid)
        {
            return None;
        }
        let line = |text: &String| {
            let (label, command) = match text.contains("%dbg(") {
                true => split_label(text)?,
                false => (NO_LABEL, text.as_str()),
            };
            let (label, command) = (label.to_owned(), command.to_owned());
            Some(ScriptLine { label, command })
        };
        let mut job = Job {
            name: script.name,
            lines: script.lines.iter().map(line).collect::<Option<_>>()?,
            env: script.environment.into_iter().collect(),
            directory: script.directory,
            scratch_base: script.scratch_base,
            pipefail: script.pipefail,
            ..base_job(self, config)
        };
        finish_script_job(&mut job, config, script.bash.as_deref());
        if !config.doubted.is_empty() {
            let mut config = config.clone();
            config.settings.bash = script.bash;
            let plan = Plan::Run {
                job: job.clone(),
                expect_failure: false,
            };
            let usage = self.usage(&config, &plan);
            let is_used = |construct: &Construct| usage.has(construct);
            return (!config.doubted.iter().any(is_used)).then_some(job);
        }
        Some(job)
    }
}

impl FormatResult {
    /// Any result that does not fail the run counts as a pass.
    pub fn into_outcome(mut self) -> Outcome {
        let (code, output) = (&self.result.code, std::mem::take(&mut self.result.output));
        let verdict = match (&*code.name, code.is_failure) {
            ("TIMEOUT", _) => Verdict::Timeout,
            (_, true) => Verdict::Fail,
            (_, false) => Verdict::Pass,
        };
        self.rests_on_failure |= code.name == "XFAIL";
        Outcome {
            verdict: verdict.into(),
            output,
            start_seconds: self.result.start,
            elapsed_seconds: self.result.elapsed,
            attempts: self.result.attempts,
            results: serde_json::to_vec(&self).ok(),
            ..Outcome::default()
        }
    }

    /// Its output stays in the outcome. `None` if the format gave no result.
    pub fn of(outcome: &Outcome) -> Option<FormatResult> {
        serde_json::from_slice(outcome.results.as_ref()?).ok()
    }
}

impl<S: Read + Write> Channel<S> {
    pub fn new(stream: S) -> Channel<S> {
        Channel(BufReader::new(stream))
    }

    pub fn begin(&mut self, test: &Test, temporary_folder: Option<&Path>) -> io::Result<()> {
        let mut request = request_for(test).map_err(io::Error::other)?;
        request["temporary_folder"] = json!(temporary_folder.map(text::from_os));
        self.send(&request)
    }

    /// It asks `gives_up` whenever a read times out, and returns `None` if that says so.
    pub fn next(&mut self, gives_up: impl Fn() -> bool) -> io::Result<Option<Step>> {
        let mut line = Vec::new();
        loop {
            match self.0.read_until(b'\n', &mut line) {
                Ok(_) if line.ends_with(b"\n") => {
                    return Ok(Some(serde_json::from_str(&text::from_bytes(&line))?));
                }
                Ok(_) => return Err(io::Error::other("its Python process ended")),
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if gives_up() => return Ok(None),
                Err(_) => {}
            }
        }
    }

    /// Answers a [`Step::Script`]. Without an outcome, lit's own shell runs the script.
    pub fn answer(&mut self, outcome: Option<&Outcome>) -> io::Result<()> {
        let describe = |outcome: &Outcome| {
            let code = match outcome.verdict() {
                Verdict::Pass => "PASS",
                Verdict::Fail => "FAIL",
                Verdict::Timeout => "TIMEOUT",
                Verdict::Unresolved | Verdict::Aborted => "UNRESOLVED",
            };
            json!({ "code": code, "output": text::display(&outcome.output) })
        };
        self.send(&json!(outcome.map(describe)))
    }

    fn send(&mut self, message: &Value) -> io::Result<()> {
        (self.0.get_mut()).write_all(&text::to_bytes(&format!("{message}\n")))
    }
}
