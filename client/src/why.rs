//! Why a test would run, or is cached.

use std::time::Duration;

use floodlit_inputs::Fact;
use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::text;
use floodlit_store::{Allowance, History, Trace, Variables};

use crate::RunPlan;
use crate::affected::Judge;
use crate::cache::local::LocalCache;
use crate::job::{Found, PlannedJob};

/// A rebuilt toolchain changes many inputs, and the first few tell the story.
const MOST_REASONS: usize = 10;

pub struct Explanation {
    /// Such as "cached" or "would run".
    pub status: String,
    pub reasons: Vec<String>,
}

impl RunPlan {
    /// One for each test, in the run's order. Runs nothing.
    pub fn explain(&self) -> impl Iterator<Item = (&Test, Explanation)> {
        let cache = LocalCache::new(self.store.clone(), false);
        let allowance = Allowance {
            time: Duration::MAX,
            ..self.allowance
        };
        let judge = Judge::new(&self.store, &self.selection, allowance);
        let positions = 0..self.selection.len();
        positions.map(move |it| (self.test(it), self.explain_one(it, &cache, &judge)))
    }

    fn explain_one(&self, position: usize, cache: &LocalCache, judge: &Judge) -> Explanation {
        let explanation = |status: &str, reasons| Explanation {
            status: status.to_owned(),
            reasons,
        };
        let never_cached = |reason: String| explanation("never cached", vec![reason]);
        let job = match self.test(position).plan() {
            Plan::Run {
                job,
                expect_failure,
            } => self.job(position, job, expect_failure),
            Plan::Python => return never_cached("lit's own Python code runs it".into()),
            Plan::Decided(decided) => {
                let status = format!("{} without running", decided.code);
                return explanation(&status, decided.output.lines().map(String::from).collect());
            }
        };
        if !job.is_cached {
            return never_cached(match (job.restriction, &self.unobservable) {
                (Some(restriction), _) => restriction.to_string(),
                (None, Some(reason)) => format!("what it reads cannot be observed: {reason}"),
                (None, None) => "the cache is off, or its folder cannot be used".into(),
            });
        }
        let found = job
            .may_use_stored_pass()
            .then(|| cache.look_up(&job.remote_key, &job, judge));
        let mut reasons = match found.unwrap_or_default() {
            Found::Pass(pass) if !pass.is_by_function => {
                let reason = "it passed with these commands, this environment and these inputs";
                return explanation("cached", vec![reason.into()]);
            }
            Found::Pass(_) if job.may_be_spared => {
                let reason =
                    "only programs have changed since it passed, and it entered no changed code";
                return explanation("cached by function", vec![reason.into()]);
            }
            Found::Pass(_) => {
                vec!["it entered no changed code, so --affected would spare it".into()]
            }
            Found::Affected(effect) => effect.sentences(),
            Found::Nothing => Vec::new(),
        };
        let is_judged = !reasons.is_empty();
        reasons.extend(job.past.failed.then(|| "it failed last time".to_owned()));
        let history = self.store.history().filter(|_| job.past.trace_tag != 0);
        match history.and_then(|history| Some((history, history.trace(&job.history_id)?))) {
            Some((history, trace)) => {
                reasons.extend(changes_since(history, &trace, &job, judge, is_judged))
            }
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
}

fn changes_since(
    history: &History,
    trace: &Trace,
    job: &PlannedJob,
    judge: &Judge,
    is_judged: bool,
) -> Vec<String> {
    let validator = &judge.validator;
    let (then, now) = (trace.key, job.remote_key.parts);
    let mut changes = Vec::new();
    if !trace.uncacheable.is_empty() {
        changes.push(format!("it cannot be cached: {}", trace.uncacheable));
    }
    let parts = [
        (then.commands, now.commands, "its commands have"),
        (then.settings, now.settings, "its shell or settings have"),
        (then.machine, now.machine, "the machine, user or umask has"),
        (then.version, now.version, "floodlit's build has"),
    ];
    let changed = parts.into_iter().filter(|(then, now, _)| then != now);
    changes.extend(changed.map(|(_, _, what)| format!("{what} changed")));

    if then.environment != now.environment {
        let variables = history
            .variables(trace)
            .map(|it| (it, Variables::of(&job.job)));
        let names = variables
            .iter()
            .flat_map(|(then, now)| then.differences(now));
        let before = changes.len();
        changes.extend(names.map(|name| format!("the variable {name} has changed")));
        if changes.len() == before {
            changes.push("its environment has changed".into());
        }
    }
    let sets = [trace.inputs.own, trace.inputs.shared].map(|it| history.input_set(&it));
    let facts = sets.into_iter().flatten().flat_map(Fact::from_set);
    for fact in facts.filter(|fact| !validator.holds(fact)) {
        let change = format!("{} {}", fact.path, validator.describe_change(&fact));
        let whole = (!is_judged).then(|| judge.why_as_a_whole(&fact)).flatten();
        changes.extend(
            [change]
                .into_iter()
                .chain(whole)
                .map(|it| text::display(&it).into_owned()),
        );
    }
    changes
}
