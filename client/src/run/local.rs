//! This machine: which attempt a job gets, and making it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use floodlit_lit_compat::Test;
use floodlit_proto::{Attempt, Job, Outcome, Shortcuts, Verdict};
use floodlit_store::{Key, Past};
use floodlit_worker::{Cancel, Executor, declared_inputs};

use crate::memory::sets;
use crate::rules::Restriction;
use crate::{Checker, Memory, SuiteRules};

/// A shorter test gains too little from running its lines side by side.
const WORTH_SPLITTING_SECONDS: f32 = 0.3;

/// A test that has never run may be worth splitting if its file is this large.
const LIKELY_SLOW_BYTES: u64 = 64 << 10;

pub(crate) struct Local {
    pub memory: Memory,
    pub cancel: Cancel,
    /// Why reads cannot be observed here.
    pub blind: Option<String>,
    executor: Executor,
    plain: bool,
    run: u64,
}

/// How one job is to be run.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub restriction: Option<Restriction>,
    /// The first attempt.
    pub attempt: Attempt,
    /// Set if the cache may answer, and may store.
    pub key: Option<Key>,
    /// Inputs are worked out from the commands.
    pub declares: bool,
}

impl Route {
    pub fn is_plain(&self) -> bool {
        self.attempt.shortcuts.is_none()
    }
}

impl Local {
    pub fn new(memory: Memory, slots: usize, plain: bool) -> io::Result<Local> {
        let executor = Executor::with_files(slots, Arc::clone(memory.files()))?;
        Ok(Local {
            blind: (!plain).then(|| executor.can_observe().err()).flatten(),
            cancel: Cancel::default(),
            run: fastrand::u64(..),
            memory,
            executor,
            plain,
        })
    }

    pub fn checker(&self) -> Checker {
        Checker::new(Arc::clone(self.memory.files()))
    }

    pub fn route(
        &self,
        test: &Test,
        (job, expect_failure): (&Job, bool),
        rules: &SuiteRules,
        past: Past,
    ) -> Route {
        let restriction = rules.restriction(test, job, expect_failure, past);
        let mut route = Route {
            restriction,
            attempt: self.plain_attempt(),
            key: None,
            declares: false,
        };
        if self.plain || restriction.is_some_and(|it| !it.allows_shortcuts()) {
            return route;
        }
        let can_observe = self.blind.is_none();
        let caching = self.memory.results().is_some();
        if caching && restriction.is_none() && (can_observe || rules.config.cache.declared_inputs) {
            route.declares = !can_observe;
            let keys = (self.memory).keys_for(rules.is_local(test));
            route.key = Some(keys.key(job, &rules.roots, route.declares));
        }
        let is_slow = past.seconds > WORTH_SPLITTING_SECONDS;
        let may_be_slow = || {
            let is_large = |file: std::fs::Metadata| file.len() > LIKELY_SLOW_BYTES;
            is_slow || (past.seconds == 0.0 && test.file().metadata().is_ok_and(is_large))
        };
        let has_lines = job.lines.len() > 1;
        route.attempt.observe = can_observe && (caching || (has_lines && may_be_slow()));
        route.attempt.shortcuts = Some(Shortcuts {
            checker: true,
            warm: true,
            no_bash: true,
            split: route.attempt.observe && has_lines && past.splittable && is_slow,
        });
        route
    }

    pub fn run_plainly(&self, job: &Job) -> Outcome {
        self.execute(job, &self.plain_attempt())
    }

    pub fn run(&self, job: &Job, route: &Route) -> Outcome {
        let declared = (route.declares).then(|| declared_inputs(job, self.memory.files()));
        let mut outcome = self.execute(job, &route.attempt);
        if let Some(mut declared) = declared {
            let (own, shared) = sets(&declared);
            let checker = self.checker();
            if !checker.own_hold(own) || !checker.own_hold(shared) {
                declared.uncacheable = "an input changed while it ran".into();
            } else if !outcome.leaked.is_empty() {
                declared.uncacheable = "it left a process behind".into();
            }
            // Whoever opts in accepts that they may lack something.
            declared.incomplete = false;
            outcome.observation = Some(declared);
        }
        outcome
    }

    fn plain_attempt(&self) -> Attempt {
        Attempt {
            run: self.run,
            ..Attempt::default()
        }
    }

    fn execute(&self, job: &Job, attempt: &Attempt) -> Outcome {
        let run = AssertUnwindSafe(|| self.executor.run(job, attempt, &self.cancel));
        catch_unwind(run).unwrap_or_else(|_| aborted("floodlit panicked while it ran the test"))
    }
}

pub(crate) fn aborted(reason: &str) -> Outcome {
    Outcome {
        verdict: Verdict::Aborted.into(),
        output: reason.to_owned(),
        ..Outcome::default()
    }
}
