//! Why a test would run, or is cached.

use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::{Input, Job, Kind, text};
use floodlit_store::{Depth, Files, Key, Past, Trace, Variables};

use crate::{Checker, Runner, Selection, SuiteRules, history_id};

/// A rebuilt toolchain changes many inputs, and the first few tell the story.
const MOST_REASONS: usize = 10;

pub struct Explanation {
    /// Such as "cached" or "would run".
    pub status: String,
    pub reasons: Vec<String>,
}

impl Runner {
    /// One for each test of `selection`, in its order. Runs nothing.
    pub fn explain<'a>(
        &'a self,
        selection: &'a Selection,
    ) -> impl Iterator<Item = (&'a Test, Explanation)> {
        let checker = self.local.checker();
        let tests = selection.tests().zip(&selection.chosen);
        tests.map(move |(test, chosen)| {
            let rules = &selection.rules[test.suite().id];
            (test, self.explain_one(test, rules, chosen.past, &checker))
        })
    }

    fn explain_one(
        &self,
        test: &Test,
        rules: &SuiteRules,
        past: Past,
        checker: &Checker,
    ) -> Explanation {
        let explanation = |status: &str, reasons| Explanation {
            status: status.to_owned(),
            reasons,
        };
        let never_cached = |reason: String| explanation("never cached", vec![reason]);
        let (job, expect_failure) = match test.plan() {
            Plan::Run {
                job,
                expect_failure,
            } => (job, expect_failure),
            Plan::Python => return never_cached("lit's own Python code runs it".into()),
            Plan::Decided(decided) => {
                let status = format!("{} without running", decided.code);
                return explanation(&status, decided.output.lines().map(String::from).collect());
            }
        };
        let route = self.local.route(test, (&job, expect_failure), rules, past);
        let Some(key) = route.key else {
            return never_cached(match (route.restriction, &self.local.blind) {
                (Some(restriction), _) => restriction.to_string(),
                (None, Some(reason)) => format!("what it reads cannot be observed: {reason}"),
                (None, None) => "the cache is off, or its folder cannot be used".into(),
            });
        };
        let place = (test.suite().id, &rules.roots);
        if self.memory().find(&key, place, checker).is_some() {
            let reason = "it passed with these commands, this environment and these inputs";
            return explanation("cached", vec![reason.into()]);
        }

        let mut reasons = Vec::new();
        reasons.extend(past.failed.then(|| "it failed last time".to_owned()));
        let history = self.memory().history().filter(|_| past.trace_tag != 0);
        match history.and_then(|history| history.trace(&history_id(test))) {
            Some(trace) => reasons.extend(self.changes_since(&trace, &job, &key)),
            None => reasons.push("it has not passed here with the cache on".into()),
        }
        if reasons.is_empty() {
            reasons.push("nothing has changed, but its pass is no longer in the cache".into());
        }
        if reasons.len() > MOST_REASONS {
            let rest = reasons.split_off(MOST_REASONS).len();
            reasons.push(format!("and {rest} more"));
        }
        explanation("would run", reasons)
    }

    fn changes_since(&self, trace: &Trace, job: &Job, key: &Key) -> Vec<String> {
        let (then, now) = (trace.key, key.parts);
        let mut changes = Vec::new();
        if !trace.uncacheable.is_empty() {
            changes.push(format!("it cannot be cached: {}", trace.uncacheable));
        }
        let parts = [
            (then.commands, now.commands, "its commands have"),
            (then.settings, now.settings, "its shell or settings have"),
            (then.machine, now.machine, "the machine, user or umask has"),
            (then.version, now.version, "floodlit's version has"),
        ];
        let changed = parts.into_iter().filter(|(then, now, _)| then != now);
        changes.extend(changed.map(|(_, _, what)| format!("{what} changed")));

        let Some(history) = self.memory().history() else {
            return changes;
        };
        if then.environment != now.environment {
            let variables = history.variables(trace).map(|it| (it, Variables::of(job)));
            let names = variables
                .iter()
                .flat_map(|(then, now)| then.differences(now));
            let before = changes.len();
            changes.extend(names.map(|name| format!("the variable {name} has changed")));
            if changes.len() == before {
                changes.push("its environment has changed".into());
            }
        }
        let files = self.memory().files();
        let sets = [trace.inputs.own, trace.inputs.shared].map(|it| history.input_set(&it));
        let inputs = sets.iter().flatten().flat_map(|set| &set.inputs);
        let stale = inputs.filter(|input| !files.holds(input));
        changes.extend(stale.map(|input| describe_change(input, files)));
        changes
    }
}

fn describe_change(then: &Input, files: &Files) -> String {
    let change = match files.describe(&then.path, Depth::of(then)) {
        Err(error) => format!("cannot be read: {error}"),
        Ok(now) => match (then.kind(), now.kind()) {
            (Kind::Absent, _) => "has appeared".into(),
            (_, Kind::Absent) => "is gone".into(),
            (was, is) if was != is => "is now another kind of file".into(),
            (Kind::Link, _) if now.target != then.target => format!("now points to {}", now.target),
            _ if now.mode != then.mode => format!("had mode {:o}, now {:o}", then.mode, now.mode),
            _ if now == *then => "is now reached through a link".into(),
            (Kind::Folder, _) => "has other entries".into(),
            _ => "has changed".into(),
        },
    };
    text::display(&format!("{} {change}", then.path)).into_owned()
}
