//! GoogleTest programs: the job for a shard, and the cases in the file that it writes.

use std::fs;
use std::io::ErrorKind;

use floodlit_proto::{Job, Outcome, Shell, Verdict, text};
use serde::Deserialize;

use crate::options::Marks;
use crate::plan::{base_job, decided, expected};
use crate::python_text::split_lines;
use crate::scope::Config;
use crate::test::ShardSpec;
use crate::{Plan, PythonResult, Test};

#[derive(Clone, Debug)]
pub struct Shard {
    /// With expected failures taken into account, as are the cases' codes.
    pub code: &'static str,
    pub output: String,
    pub cases: Vec<Case>,
    /// The shard stays in the results, because its cases do not tell its whole story.
    pub keep_shard: bool,
}

#[derive(Clone, Debug)]
pub struct Case {
    /// In the shard's suite.
    pub path: String,
    pub code: &'static str,
    pub output: String,
    pub elapsed: f64,
}

#[derive(Deserialize)]
struct Results {
    random_seed: Option<i64>,
    testsuites: Vec<Fixture>,
}

#[derive(Deserialize)]
struct Fixture {
    name: String,
    testsuite: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    result: String,
    #[serde(default)]
    time: String,
    failures: Option<Vec<Failure>>,
}

#[derive(Deserialize)]
struct Failure {
    failure: String,
}

impl Results {
    fn parse(bytes: &[u8]) -> serde_json::Result<Results> {
        serde_json::from_str(&String::from_utf8_lossy(bytes))
    }

    fn has_no_failure(&self) -> bool {
        self.entries().all(|(_, entry)| match &*entry.result {
            "COMPLETED" => entry.failures.is_none(),
            result => result == "SKIPPED",
        })
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let fixtures = self.testsuites.iter();
        fixtures
            .flat_map(|fixture| {
                fixture
                    .testsuite
                    .iter()
                    .map(|entry| (&*fixture.name, entry))
            })
            .filter(|(_, entry)| entry.result != "SUPPRESSED")
    }
}

const UNRESOLVED_CASE: &str = "unresolved test result\n";

fn expects_failure(test: &Test) -> bool {
    let marks = test.marks();
    marks.xfail && !marks.xfail_not
}

pub(crate) fn plan(test: &Test, config: &Config) -> Plan {
    let expect_failure = expects_failure(test);
    let Some(shard) = test.shard() else {
        // The program could not list its tests.
        return decided(expected("FAIL", expect_failure), "");
    };
    if shard.argv.is_empty() {
        return Plan::Python;
    }
    if config.settings.no_execute {
        return decided(expected("PASS", expect_failure), "");
    }
    let mut job = base_job(test, config);
    job.set_shell(Shell::None);
    job.argv = [&config.settings.valgrind[..], &shard.argv].concat();
    job.env.extend(
        shard
            .variables()
            .map(|(name, value)| (name.into(), value.into())),
    );
    job.directory = config.settings.directory.clone();
    job.results_file = shard.results.clone();
    Plan::Run {
        job,
        expect_failure,
    }
}

/// Whether the outcome has a shard's results, and they name no failure. A program can exit with 0
/// without that, as when a case calls `exit`.
pub fn has_passed(outcome: &Outcome) -> bool {
    let results = outcome.results.as_deref().map(Results::parse);
    results.is_some_and(|it| it.is_ok_and(|it| it.has_no_failure()))
}

/// Reads and removes the shard's results file, unless the attempt has `taken` it. `None` when there
/// is none.
fn take_results(spec: &ShardSpec, taken: Option<&[u8]>) -> Result<Option<Results>, String> {
    let path = text::to_path(&spec.results);
    let unreadable = |cause: String| format!("cannot read {}: {cause}\n", spec.results);
    let parse = |bytes: &[u8]| Results::parse(bytes).map_err(|it| unreadable(it.to_string()));
    if let Some(bytes) = taken {
        return parse(bytes).map(Some);
    }
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| unreadable(error.to_string()))?,
    };
    // A file that stays is only litter: its name is this run's.
    let _ = fs::remove_file(&path);
    parse(&bytes).map(Some)
}

fn alone(code: &'static str, output: String) -> Shard {
    Shard {
        code,
        output,
        cases: Vec::new(),
        keep_shard: true,
    }
}

/// The result of a shard whose job has run.
pub fn finish(test: &Test, job: &Job, outcome: &Outcome) -> Shard {
    let Some(spec) = test.shard() else {
        return alone("UNRESOLVED", "the test is not a GoogleTest shard".into());
    };
    let command = job.argv.join(" ");
    let header = |seed: Option<i64>| {
        let variables = spec
            .variables()
            .map(|(name, value)| format!("{name}={value} "));
        let seed = seed.map(|seed| format!("GTEST_RANDOM_SEED={seed} "));
        format!(
            "Script(shard):\n--\n{}{command}\n--\n",
            variables.chain(seed).collect::<String>()
        )
    };
    let stream = format!(
        "\n{}\n--\nexit: {}\n--\n",
        outcome.output, outcome.exit_code
    );
    let results = take_results(spec, outcome.results.as_deref());
    let (code, output) = match (outcome.verdict(), &results) {
        (Verdict::Aborted | Verdict::Unresolved, _) => ("UNRESOLVED", outcome.output.clone()),
        (Verdict::Timeout, _) => {
            let limit = job.timeout_seconds;
            (
                "TIMEOUT",
                format!("{}{stream}Reached timeout of {limit} seconds", header(None)),
            )
        }
        (_, Err(cause)) => ("UNRESOLVED", header(None) + &stream + cause),
        (_, Ok(None)) => {
            let missing = format!("shard JSON output does not exist: {}", spec.results);
            ("FAIL", header(None) + &stream + &missing)
        }
        (Verdict::Pass, _) => ("PASS", String::new()),
        // As in lit, only the case fails if its program exits with 0.
        (Verdict::Fail, Ok(Some(it))) if outcome.exit_code == 0 && !it.has_no_failure() => {
            ("PASS", String::new())
        }
        (Verdict::Fail, Ok(Some(results))) => {
            let shuffled = job
                .env
                .get("GTEST_SHUFFLE")
                .is_some_and(|value| value == "1");
            let mut output = header(results.random_seed.filter(|_| shuffled)) + "\n";
            if !describe_failures(&mut output, results, &command, &outcome.output) {
                output += &stream;
            }
            ("FAIL", output)
        }
    };
    let code = expected(code, expects_failure(test));
    match results {
        Ok(Some(results)) => {
            let other_failure = (!only_cases_failed(outcome)).then_some(&*stream);
            with_cases(test, spec, &results, (code, output), other_failure)
        }
        _ => alone(code, output),
    }
}

/// The same, for a shard that ran in the pool.
pub fn finish_python(test: &Test, result: &PythonResult) -> Shard {
    let known = [
        "PASS",
        "FAIL",
        "XPASS",
        "XFAIL",
        "TIMEOUT",
        "UNSUPPORTED",
        "SKIPPED",
    ];
    let code = known
        .into_iter()
        .find(|code| *code == result.code.name)
        .unwrap_or("UNRESOLVED");
    let output = result.output.clone();
    match test.shard().map(|spec| (spec, take_results(spec, None))) {
        Some((spec, Ok(Some(results)))) => with_cases(test, spec, &results, (code, output), None),
        Some((_, Err(cause))) => alone("UNRESOLVED", output + &cause),
        _ => alone(code, output),
    }
}

fn script(command: &str, name: &str) -> String {
    format!("Script:\n--\n{command} --gtest_filter={name}\n--\n")
}

fn messages(failures: &[Failure]) -> String {
    failures
        .iter()
        .flat_map(|failure| [&failure.failure, "\n"])
        .collect()
}

/// Returns whether any case failed.
fn describe_failures(out: &mut String, results: &Results, command: &str, printed: &str) -> bool {
    let mut any = false;
    for (fixture, entry) in results
        .entries()
        .filter(|(_, entry)| entry.result != "SKIPPED")
    {
        let name = format!("{fixture}.{}", entry.name);
        if let Some(failures) = &entry.failures {
            any = true;
            *out += &script(command, &name);
            let own = printed_by(&name, printed);
            if !own.is_empty() {
                out.extend([&own, "\n\n"]);
            }
            out.extend([&messages(failures), "\n"]);
        } else if entry.result != "COMPLETED" {
            out.extend([&script(command, &name), UNRESOLVED_CASE]);
        }
    }
    any
}

fn printed_by(name: &str, printed: &str) -> String {
    let (start, end) = (
        format!("[ RUN      ] {name}"),
        format!("[  FAILED  ] {name}"),
    );
    let lines: Vec<&str> = split_lines(printed)
        .take_while(|line| !line.starts_with(&end))
        .skip_while(|line| !line.starts_with(&start))
        .filter(|line| !line.starts_with(&start))
        .collect();
    lines.join("\n")
}

/// Whether the program ended as GoogleTest does after failed cases. Another exit code, or text
/// after the summary, such as a sanitizer's report, is a failure that no case accounts for.
fn only_cases_failed(outcome: &Outcome) -> bool {
    let after_summary = outcome
        .output
        .rsplit_once(" FAILED TEST")
        .map_or("", |(_, rest)| rest);
    let mut lines = after_summary.lines().skip(1).map(str::trim);
    outcome.exit_code == 1 && lines.all(|line| line.is_empty() || line.contains(" DISABLED TEST"))
}

/// The code of a case that the command line names. `None` if it says nothing of this case.
fn marked_code(code: &'static str, own: Marks, shard: Marks) -> Option<&'static str> {
    if own.unsupported && !own.unsupported_not {
        Some("UNSUPPORTED")
    } else if own.xfail_not {
        Some(code)
    } else if !own.xfail || shard.xfail_not {
        None
    } else if own.exclude_xfail {
        Some("EXCLUDED")
    } else {
        Some(expected(code, true))
    }
}

/// `other_failure` is the log of a program that failed beside its cases.
fn with_cases(
    test: &Test,
    spec: &ShardSpec,
    results: &Results,
    (mut code, mut output): (&'static str, String),
    other_failure: Option<&str>,
) -> Shard {
    let program = text::from_os(test.file());
    let config = test.scope.config.as_ref();
    let expect_failure =
        expects_failure(test) && config.map_or(true, |config| config.traits.gtest_cases_xfail);
    let shard_marks = test.marks();
    let (mut any_failed, mut any_excused, mut marked_failure) = (false, false, None);
    let mut cases = Vec::new();
    for (fixture, entry) in results.entries() {
        let script = || script(&program, &format!("{fixture}.{}", entry.name));
        let (code, output) = match (entry.result.as_str(), &entry.failures) {
            ("SKIPPED", _) => ("SKIPPED", String::new()),
            (_, Some(failures)) => ("FAIL", script() + &messages(failures)),
            ("COMPLETED", None) => ("PASS", String::new()),
            _ => ("UNRESOLVED", script() + UNRESOLVED_CASE),
        };
        let path = spec.case_path(fixture, &entry.name);
        let own_marks = test.scope.marker.marks(&path, &test.case_name(&path));
        let marked = marked_code(code, own_marks, shard_marks);
        marked_failure = marked_failure.or(marked.filter(|it| matches!(*it, "FAIL" | "XPASS")));
        if code == "FAIL" {
            let is_excused = marked.is_some_and(|it| it != "FAIL");
            any_excused |= is_excused;
            any_failed |= !is_excused;
        }
        cases.push(Case {
            path,
            code: marked.unwrap_or(expected(code, expect_failure && code == "FAIL")),
            output,
            elapsed: entry.time.trim_end_matches('s').parse().unwrap_or(0.0),
        });
    }
    if code == "FAIL" && any_excused && !any_failed {
        match other_failure {
            Some(log) => output += log,
            None => code = "XFAIL",
        }
    }
    let failed = matches!(code, "FAIL" | "XPASS" | "TIMEOUT" | "UNRESOLVED");
    Shard {
        // While the tests run, the console shows only the shard's code.
        code: marked_failure.filter(|_| !failed).unwrap_or(code),
        output,
        cases,
        // A failure must not vanish behind cases that were expected to fail.
        keep_shard: failed && (!any_failed || expect_failure),
    }
}
