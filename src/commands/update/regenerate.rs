//! Runs the update scripts, several at a time.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{env, fs, thread};

use floodlit_lit_compat::syntax::which;
use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::{Job, Outcome, Shell, Verdict, text};
use floodlit_report::Code;

use super::backup::Backup;
use super::script;
use super::tools::Tools;
use crate::commands::debug::jobs::{JobRunner, last_lines};

/// What became of a failing test's file. Only after `Changed` is it not as it was.
#[derive(Clone)]
pub enum Update {
    Changed,
    /// It holds what the script printed.
    Unchanged(String),
    NoScript,
    /// It holds the cause and the way out.
    Failed(String),
    Interrupted,
}

/// One for each of the tests, which come with the codes of their failures.
pub fn all(
    tests: &[(&Test, Code)],
    scripts: Option<&Path>,
    runner: &JobRunner,
    workers: usize,
) -> Vec<Update> {
    // Suites may share a file, and its script must run only once.
    let mut by_file: HashMap<_, Arc<OnceLock<Update>>> = HashMap::new();
    let updates = Vec::from_iter(tests.iter().map(|(test, _)| {
        let file = fs::canonicalize(test.file()).unwrap_or_else(|_| test.file());
        Arc::clone(by_file.entry(file).or_default())
    }));
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for index in indices.take_while(|it| *it < tests.len() && !runner.is_stopped()) {
            let (test, code) = &tests[index];
            updates[index]
                .get_or_init(|| one(test, code, scripts, runner).unwrap_or_else(Update::Failed));
        }
    };
    thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
    let result = |it: &Arc<OnceLock<Update>>| it.get().cloned().unwrap_or(Update::Interrupted);
    updates.iter().map(result).collect()
}

fn one(
    test: &Test,
    code: &Code,
    scripts: Option<&Path>,
    runner: &JobRunner,
) -> Result<Update, String> {
    let file = test.file();
    let Some(name) = script::named_by(&file)? else {
        return Ok(Update::NoScript);
    };
    if *code != Code::FAIL {
        return Err(format!("it is {}, which new checks do not mend", code.name));
    }
    let Plan::Run { job, .. } = test.plan() else {
        return Err(format!(
            "its suite's Python code runs it, so its tools are not known. Run {name} yourself"
        ));
    };
    let tools = Tools::of(&job).map_err(|error| format!("cannot prepare its tools: {error}"))?;
    let script = text::from_os(script::find(&name, &file, scripts, &tools)?);
    let job = script_job(job, &script, &tools)?;

    let backup = Backup::make(&file)?;
    match runner.run(&job) {
        None => backup.restore().map(|()| Update::Interrupted),
        Some(outcome) if outcome.verdict() != Verdict::Pass => {
            backup.restore()?;
            Err(describe_failure(&script, &outcome))
        }
        Some(outcome) => Ok(match backup.accept()? {
            true => Update::Changed,
            false => Update::Unchanged(last_lines(&outcome.output)),
        }),
    }
}

/// The script gets the test's folder, environment and timeout, and reads `UTC_ARGS` itself.
fn script_job(mut job: Job, script: &str, tools: &Tools) -> Result<Job, String> {
    let path = text::from_os(env::var_os("PATH").unwrap_or_default());
    let chosen = env::var_os("FLOODLIT_PYTHON").filter(|it| !it.is_empty());
    let names = (chosen.map(text::from_os).into_iter()).chain(["python3".into(), "python".into()]);
    let python = { names }.find_map(|name| which(&name, &path));
    let python = python.ok_or("its script needs Python. Put python3 on PATH")?;
    job.set_shell(Shell::None);
    // The flags keep compiled modules out of the checkout, and let the script read any test's text.
    job.argv = vec![python, "-B".into(), "-Xutf8".into(), script.into()];
    job.argv.push(job.test_file.clone());
    job.env.insert("PATH".into(), tools.search_path.clone());
    job.retries = 0;
    Ok(job)
}

fn describe_failure(script: &str, outcome: &Outcome) -> String {
    let ending = match (outcome.verdict(), outcome.exit_code) {
        (Verdict::Timeout, _) => "ran out of time. Raise --timeout".into(),
        (Verdict::Fail, code @ ..0) => format!("was killed by signal {}", -code),
        (Verdict::Fail, code) => format!("failed with exit status {code}"),
        _ => "could not be run".into(),
    };
    format!("{script} {ending}{}", last_lines(&outcome.output))
}
