//! Which shortcuts work on this machine and for these tests, and the fix for each that does not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use floodlit_lit_compat::syntax::{is_filecheck, loose_words, which};
use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::{Job, text};
use floodlit_report::counted;
use floodlit_store::{Allowance, NoTable};
use floodlit_worker::Executor;

use crate::job::{PlannedJob, plan_of};
use crate::remote::programs::{Start, start_of};
use crate::{RunPlan, Session};

/// The tools that most tests start are tried, and the commonest reasons against caching are given.
const MOST_TOOLS: usize = 5;
const MOST_REASONS: usize = 5;

/// The shim's words for a tool that would gain nothing.
const STARTS_QUICKLY: &str = "it starts quickly anyway";

pub struct Diagnosis {
    /// Such as "Warm start".
    pub subject: &'static str,
    pub finding: String,
    /// `None` if it works.
    pub fix: Option<&'static str>,
}

fn works(subject: &'static str, finding: impl Into<String>) -> Diagnosis {
    Diagnosis {
        subject,
        finding: finding.into(),
        fix: None,
    }
}

fn fails(subject: &'static str, finding: String, fix: &'static str) -> Diagnosis {
    Diagnosis {
        subject,
        finding,
        fix: Some(fix),
    }
}

/// What the tests' jobs and history show.
#[derive(Default)]
struct Survey {
    cacheable: usize,
    /// By cause and fix: the number of tests, and the name of one.
    uncached: BTreeMap<(String, &'static str), (usize, String)>,
    /// By path: the number of tests that start it, and the job of one.
    programs: BTreeMap<String, (usize, Job)>,
}

impl Session {
    /// Names this build of floodlit by a hash of its sources.
    pub const BUILD: &str = env!("FLOODLIT_BUILD");

    /// It runs no test. It starts each of the main tools as far as `main`, and probes FileCheck.
    pub fn diagnose(&self, plan: Option<&RunPlan>) -> Vec<Diagnosis> {
        let observing = self.executor.can_observe();
        let mut found = vec![match &observing {
            Ok(()) => works("Observing", "floodlit can see what tests read"),
            Err(cause) if cfg!(windows) => fails(
                "Observing",
                format!("there is no cache, since {cause}"),
                "Mend that cause. Or set `declared_inputs = true` under [cache] in floodlit.toml, \
                 which caches by a guess",
            ),
            Err(cause) => fails(
                "Observing",
                format!("there is no cache and no warm start, since {cause}"),
                "Run on Linux 5.5 or later, in a container that allows seccomp listeners. Or set \
                 `declared_inputs = true` under [cache] in floodlit.toml, which caches by a guess",
            ),
        }];
        let Some(plan) = plan else { return found };
        let fix = "If the cause is in lit itself, use a released lit or a newer floodlit. Otherwise \
                   use ShTest or GoogleTest, and let no config replace a part of lit";
        let notices = plan.selection.discovery.notices.iter();
        found.extend(notices.map(|it| fails("Format", it.clone(), fix)));
        let survey = Survey::of(plan);
        found.extend(survey.caching(plan));

        let mut programs = Vec::from_iter(&survey.programs);
        programs.sort_by_key(|(_, (tests, _))| Reverse(*tests));
        let (checkers, tools): (Vec<_>, Vec<_>) =
            programs.into_iter().partition(|it| is_filecheck(it.0));
        found.extend(
            checkers
                .first()
                .map(|(path, (_, job))| self.try_checker(path, job)),
        );
        let tools = tools
            .into_iter()
            .filter(|it| Executor::may_record(&text::to_path(it.0)));
        let tools = Vec::from_iter(tools.take(MOST_TOOLS).filter(|_| observing.is_ok()));
        found.extend(
            tools
                .iter()
                .map(|(path, (tests, job))| self.try_warm_start(path, *tests, job)),
        );
        let files = tools
            .iter()
            .flat_map(|(path, (_, job))| with_libraries(path, job));
        found.extend(self.try_recording(files.collect()));
        found
    }

    fn try_checker(&self, path: &str, job: &Job) -> Diagnosis {
        match self.executor.try_checker(job, path) {
            Ok(()) => works("Checker", format!("it stands in for {path}")),
            Err(cause) => fails(
                "Checker",
                format!("{path} runs for every check, since {cause}"),
                "Give the tests LLVM's own FileCheck, as a binary and not behind a script",
            ),
        }
    }

    fn try_warm_start(&self, path: &str, tests: usize, job: &Job) -> Diagnosis {
        let tool = format!("{}, in {},", file_name(path), counted(tests, "test"));
        let Err(cause) = self.executor.try_warm_start(job, path) else {
            return works("Warm start", format!("{tool} starts warm"));
        };
        if cause.to_string() == STARTS_QUICKLY {
            return works("Warm start", format!("{tool} starts quickly without it"));
        }
        let (cause, fix) = match start_of(&text::to_path(path), None) {
            Some(Start::Script(_)) => (
                "it is a script".into(),
                "Have the tests name the binary that it starts",
            ),
            Some(Start::Binary(None)) => {
                ("it has no dynamic loader".into(), "Link it without -static")
            }
            _ => (
                cause.to_string(),
                "See \"Warm start\" in docs/shortcuts.md for what a tool may do before main",
            ),
        };
        fails("Warm start", format!("{tool} starts afresh: {cause}"), fix)
    }

    fn try_recording(&self, files: BTreeSet<String>) -> Vec<Diagnosis> {
        let allowance = Allowance {
            run: 0,
            time: Duration::MAX,
        };
        let mut by_cause = BTreeMap::<Option<String>, Vec<&str>>::new();
        for path in &files {
            let cause = self.store.tables.at(path, allowance).err();
            by_cause
                .entry(cause.as_ref().map(NoTable::to_string))
                .or_default()
                .push(file_name(path));
        }
        let describe = |(cause, names): (Option<String>, Vec<&str>)| match cause {
            None => works(
                "--affected",
                format!("it knows the functions of {}", names.join(", ")),
            ),
            Some(cause) => fails(
                "--affected",
                format!(
                    "any change to {} reruns all its tests, since {cause}",
                    names.join(" or ")
                ),
                "For a file that you rebuild, make it an ELF file for x86-64 that keeps its symbol table",
            ),
        };
        by_cause.into_iter().map(describe).collect()
    }
}

impl Survey {
    fn of(plan: &RunPlan) -> Survey {
        let mut survey = Survey::default();
        for (position, test) in plan.selection.tests().enumerate() {
            if let Plan::Run {
                job,
                expect_failure,
            } = plan_of(test)
            {
                survey.add(test, &plan.job(position, job, expect_failure), plan);
            }
        }
        survey
    }

    fn add(&mut self, test: &Test, job: &PlannedJob, plan: &RunPlan) {
        let observed = || {
            let cause = plan.store.history()?.trace(&job.history_id)?.uncacheable;
            // Each test has its own path in such a reason.
            let kind = cause
                .split(' ')
                .map(|it| if it.contains('/') { "a file" } else { it });
            let fix = "`floodlit why` has the detail. Keep a test's writes to %t, and its reads to ordinary files";
            (!cause.is_empty()).then(|| (Vec::from_iter(kind).join(" "), fix))
        };
        match (job.restriction.map(|it| (it.to_string(), it.fix()))).or_else(observed) {
            Some(cause) => {
                self.uncached
                    .entry(cause)
                    .or_insert_with(|| (0, test.full_name()))
                    .0 += 1
            }
            None => self.cacheable += 1,
        }
        let words_of_line = job.job.lines.iter().map(|it| loose_words(&it.command));
        let is_started = |(index, word): &(usize, String)| *index == 0 || is_filecheck(word);
        let names =
            words_of_line.flat_map(|words| words.into_iter().enumerate().filter(is_started));
        let search_path = job.job.env.get("PATH").map_or("", String::as_str);
        let paths: BTreeSet<_> = names
            .filter_map(|(_, name)| which(&name, search_path))
            .collect();
        for path in paths
            .into_iter()
            .filter(|it| !it.starts_with(&job.job.scratch_base))
        {
            self.programs
                .entry(path)
                .or_insert_with(|| (0, Job::clone(&job.job)))
                .0 += 1;
        }
    }

    fn caching(&self, plan: &RunPlan) -> Vec<Diagnosis> {
        if plan.store.results.is_none() {
            let fix = "Leave out --no-cache and --plain, or name a folder that can be written with --cache-dir";
            return vec![fails(
                "Cache",
                "it is off, or its folder cannot be used".into(),
                fix,
            )];
        }
        let mut causes = Vec::from_iter(&self.uncached);
        causes.sort_by_key(|(_, (tests, _))| Reverse(*tests));
        let uncached =
            causes
                .into_iter()
                .take(MOST_REASONS)
                .map(|((cause, fix), (tests, name))| {
                    let others = match tests - 1 {
                        0 => String::new(),
                        others => format!(", and so for {}", counted(others, "other test")),
                    };
                    fails(
                        "Cache",
                        format!("{name} always runs, since {cause}{others}"),
                        fix,
                    )
                });
        let can_cache = plan.unobservable.is_none() && self.cacheable > 0;
        let cached = can_cache.then(|| {
            works(
                "Cache",
                format!(
                    "nothing known keeps {} out of it",
                    counted(self.cacheable, "test")
                ),
            )
        });
        cached.into_iter().chain(uncached).collect()
    }
}

/// The program and its libraries, less those of the system.
fn with_libraries(program: &str, job: &Job) -> Vec<String> {
    let (program, library_path) = (text::to_path(program), job.env.get("LD_LIBRARY_PATH"));
    let libraries = match start_of(&program, library_path.map(String::as_str)) {
        Some(Start::Binary(Some(linked))) => linked.libraries,
        _ => Vec::new(),
    };
    let files = libraries.into_iter().map(|it| it.1).chain([program]);
    let files = files.filter_map(|it| it.canonicalize().ok());
    files
        .filter(|it| Executor::may_record(it))
        .map(text::from_os)
        .collect()
}

fn file_name(path: &str) -> &str {
    Path::new(path)
        .file_name()
        .and_then(|it| it.to_str())
        .unwrap_or(path)
}
