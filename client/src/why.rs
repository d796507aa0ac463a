//! Why a test would run, or is cached.

use std::sync::Arc;
use std::time::Duration;

use floodlit_inputs::Fact;
use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::text;
use floodlit_store::{Allowance, History, Trace, Variables};
use rayon::prelude::*;

use crate::RunPlan;
use crate::affected::Judge;
use crate::cache::local::LocalCache;
use crate::job::{Found, PlannedJob, Source, plan_of};
use crate::remote::{self, Services};

/// A rebuilt toolchain changes many inputs, and the first few tell the story.
const MOST_REASONS: usize = 10;

pub struct Explanation {
    /// Such as "cached" or "would run".
    pub status: String,
    pub reasons: Vec<String>,
}

/// Where `why` looks for a pass.
struct Lookup {
    cache: LocalCache,
    judge: Judge,
    team: Option<Services>,
}

impl Lookup {
    fn find(&self, job: &PlannedJob) -> Found {
        let (key, judge) = (&job.remote_key, &self.judge);
        let found = self.cache.look_up(key, job, judge);
        let team = self.team.as_ref().filter(|_| !found.answers(job));
        match team.and_then(|it| Some((&it.runtime, it.backends.team_cache.as_ref()?))) {
            Some((runtime, cache)) => found.or(runtime.block_on(cache.find(key, job, judge))),
            None => found,
        }
    }
}

impl RunPlan {
    /// One for each test, in the run's order. It runs nothing, and asks only this machine's cache.
    pub fn explain(&self) -> impl Iterator<Item = (&Test, Explanation)> {
        let lookup = self.lookup(None);
        (0..self.selection.len()).map(move |it| (self.test(it), self.explain_one(it, &lookup)))
    }

    /// As [`RunPlan::explain`], and it asks the team's cache too. Returns the warnings about that.
    pub fn explain_with_team(
        &self,
        mut explained: impl FnMut(&Test, Explanation),
    ) -> Result<Vec<String>, remote::Error> {
        let options = self
            .services
            .as_deref()
            .filter(|it| it.cache.is_some() && self.store.results.is_some());
        let connect = |options| Services::of_cache_only(options, &Arc::default());
        let lookup = self.lookup(options.map(connect).transpose()?);
        let positions = (0..self.selection.len()).into_par_iter();
        let explanations: Vec<_> = positions.map(|it| self.explain_one(it, &lookup)).collect();
        for (position, explanation) in explanations.into_iter().enumerate() {
            explained(self.test(position), explanation);
        }
        Ok(lookup
            .team
            .map(|it| it.finish().warnings)
            .unwrap_or_default())
    }

    fn lookup(&self, team: Option<Services>) -> Lookup {
        let allowance = Allowance {
            time: Duration::MAX,
            ..self.allowance
        };
        Lookup {
            cache: LocalCache::new(self.store.clone(), false),
            judge: Judge::new(&self.store, &self.selection, allowance),
            team,
        }
    }

    /// Why the test's last run fell back to the plain path, if it did.
    fn fallback(&self, job: &PlannedJob) -> Option<String> {
        let mut verdicts = self.store.history()?.verdicts(&job.history_id)?.verdicts;
        let cause = verdicts
            .pop()
            .filter(|it| !it.fallback.is_empty())?
            .fallback;
        Some(format!(
            "last time it fell back to the plain path: {}",
            text::display(&cause)
        ))
    }

    fn explain_one(&self, position: usize, lookup: &Lookup) -> Explanation {
        let explanation = |status: &str, reasons| Explanation {
            status: status.to_owned(),
            reasons,
        };
        let never_cached = |reason: String| explanation("never cached", vec![reason]);
        let job = match plan_of(self.test(position)) {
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
            let mut never = never_cached(match (job.restriction, &self.unobservable) {
                (Some(restriction), _) => restriction.to_string(),
                (None, Some(reason)) => format!("what it reads cannot be observed: {reason}"),
                (None, None) => "the cache is off, or its folder cannot be used".into(),
            });
            never.reasons.extend(self.fallback(&job));
            return never;
        }
        let found = job.may_use_stored_pass().then(|| lookup.find(&job));
        let mut reasons = match found.unwrap_or_default() {
            Found::Pass(pass) if !pass.is_by_function => {
                let reason = match pass.source {
                    _ if job.expect_failure => {
                        "it failed as expected with these commands, this environment and these inputs"
                    }
                    Source::TeamCache { .. } => {
                        "the team's cache has a pass with these commands, this environment and these inputs"
                    }
                    _ => "it passed with these commands, this environment and these inputs",
                };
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
        let failed = "it failed last time, so it starts with the plain attempt";
        reasons.extend(job.past.failed.then(|| failed.to_owned()));
        reasons.extend(self.fallback(&job));
        let history = self.store.history().filter(|_| job.past.trace_tag != 0);
        match history.and_then(|history| Some((history, history.trace(&job.history_id)?))) {
            Some((history, trace)) => {
                reasons.extend(key_changes(history, &trace, &job, &self.variables(&job)));
                reasons.extend(input_changes(history, &trace, &lookup.judge, is_judged));
            }
            None if job.expect_failure => {
                reasons.push("it is expected to fail, and no run has observed that here".into());
            }
            None => reasons.push("it has not passed here with the cache on".into()),
        }
        if reasons.is_empty() {
            reasons.push("nothing has changed, but its pass is no longer in the cache".into());
        }
        if lookup.team.is_some() && job.may_use_stored_pass() && !is_judged {
            reasons.insert(0, "the team's cache has no pass that holds here".into());
        }
        if reasons.len() > MOST_REASONS {
            let rest = reasons.split_off(MOST_REASONS).len();
            reasons.push(format!("and {rest} more"));
        }
        explanation("would run", reasons)
    }
}

fn key_changes(
    history: &History,
    trace: &Trace,
    job: &PlannedJob,
    variables: &Variables,
) -> Vec<String> {
    let (then, now) = (trace.key, job.remote_key.parts);
    let mut changes = Vec::new();
    if !trace.uncacheable.is_empty() {
        changes.push(format!("it cannot be cached: {}", trace.uncacheable));
    }
    let commands = match job.has_format() {
        true => "its format's modules, its configs or the parameters have",
        false => "its commands have",
    };
    let parts = [
        (then.commands, now.commands, commands),
        (then.settings, now.settings, "its shell or settings have"),
        (then.version, now.version, "floodlit's build has"),
    ];
    let changed = parts.into_iter().filter(|(then, now, _)| then != now);
    changes.extend(changed.map(|(_, _, what)| format!("{what} changed")));

    let earlier = history.variables(trace);
    let mut name_each = |named: Vec<String>, otherwise: &str| {
        let unnamed = named.is_empty().then(|| otherwise.to_owned());
        changes.extend(
            named
                .into_iter()
                .chain(unnamed)
                .map(|it| format!("{it} has changed")),
        );
    };
    if then.machine != now.machine {
        let parts = earlier
            .iter()
            .flat_map(|it| it.machine_differences(variables));
        name_each(
            parts.map(str::to_owned).collect(),
            "the machine, user or umask",
        );
    }
    if then.environment != now.environment {
        let names = earlier.iter().flat_map(|it| it.differences(variables));
        name_each(
            names.map(|it| format!("the variable {it}")).collect(),
            "its environment",
        );
    }
    changes
}

fn input_changes(history: &History, trace: &Trace, judge: &Judge, is_judged: bool) -> Vec<String> {
    let (validator, mut changes) = (&judge.validator, Vec::new());
    let [own, shared] = [trace.inputs.own, trace.inputs.shared].map(|it| {
        history
            .input_set(&it)
            .map(Fact::from_set)
            .unwrap_or_default()
    });
    let own = own.iter().filter(|it| !validator.holds(it));
    for fact in own.chain(shared.iter().filter(|it| !validator.shared_holds(it))) {
        let change = format!("{} {}", fact.path, validator.describe_change(fact));
        let whole = (!is_judged).then(|| judge.why_as_a_whole(fact)).flatten();
        changes.extend(
            [change]
                .into_iter()
                .chain(whole)
                .map(|it| text::display(&it).into_owned()),
        );
    }
    changes
}
