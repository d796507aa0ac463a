//! Running tests on the slots that a slow discovery leaves idle.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::{Job, Outcome, Verdict, lock};

use super::local::Local;
use crate::{Checker, SuiteRules, history_id};

/// Most discoveries end sooner, and then the longest tests can go first.
const HEAD_START: Duration = Duration::from_millis(300);

/// Bounds the outcomes that are held.
const MOST_TESTS: usize = 4096;

/// It counts only if the test's final job and inputs are the same. A failure is not held: a config
/// that is still to be loaded may make a file that the test needs.
pub(super) struct EarlyPass {
    pub job: Job,
    pub outcome: Outcome,
}

/// Takes the number of a started test, once it has ended.
type Sink = Box<dyn Fn(usize, Option<EarlyPass>) + Send>;

#[derive(Default)]
pub(super) struct Early {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Test>,
    started: Vec<Test>,
    ended: Vec<(usize, Option<EarlyPass>)>,
    running: usize,
    closed: bool,
    sink: Option<Sink>,
}

impl Early {
    pub fn add<'a>(&self, tests: impl Iterator<Item = &'a Test>) {
        let mut state = self.lock();
        let room = MOST_TESTS - state.waiting.len() - state.started.len();
        // The limits of groups are not known until discovery ends.
        let ungrouped = tests.filter(|test| test.parallelism_group().is_none());
        state.waiting.extend(ungrouped.take(room).cloned());
        self.changed.notify_all();
    }

    /// Blocks until [`Early::close`], and until the tests that were started have ended.
    pub fn serve(&self, local: &Arc<Local>, slots: usize) {
        let waited = self
            .changed
            .wait_timeout_while(self.lock(), HEAD_START, |state| !state.closed);
        if waited.unwrap_or_else(PoisonError::into_inner).0.closed {
            return;
        }
        // Not the run's own, which must not remember what a later config may change.
        let checker = local.checker();
        thread::scope(|scope| {
            for _ in 0..slots {
                let slot = thread::Builder::new().name("early".into());
                let _fewer_will_do = slot.spawn_scoped(scope, || self.run_slot(local, &checker));
            }
        });
    }

    /// Starts no more. Returns those that were started, by their number.
    pub fn close(&self) -> Vec<Test> {
        let mut state = self.lock();
        state.closed = true;
        self.changed.notify_all();
        std::mem::take(&mut state.started)
    }

    pub fn hand_over(&self, sink: impl Fn(usize, Option<EarlyPass>) + Send + 'static) {
        let mut state = self.lock();
        for (number, pass) in state.ended.drain(..) {
            sink(number, pass);
        }
        state.sink = Some(Box::new(sink));
    }

    pub fn wait_until_at_most(&self, running: usize) {
        drop((self.changed).wait_while(self.lock(), |state| state.running > running));
    }

    fn run_slot(&self, local: &Local, checker: &Checker) {
        let mut rules = HashMap::new();
        while let Some((number, test)) = self.next() {
            let suite = test.suite();
            let rules = (rules.entry(suite.id)).or_insert_with(|| SuiteRules::of(suite).ok());
            let run = AssertUnwindSafe(|| try_test(&test, rules.as_ref()?, local, checker));
            let pass = catch_unwind(run).ok().flatten();

            let mut state = self.lock();
            state.running -= 1;
            match &state.sink {
                Some(sink) => sink(number, pass),
                None => state.ended.push((number, pass)),
            }
            if state.closed {
                self.changed.notify_all();
            }
        }
    }

    fn next(&self) -> Option<(usize, Test)> {
        let is_idle = |state: &mut State| !state.closed && state.waiting.is_empty();
        let mut state = self.changed.wait_while(self.lock(), is_idle).ok()?;
        if state.closed {
            return None;
        }
        let test = state.waiting.pop_front()?;
        state.running += 1;
        state.started.push(test.clone());
        Some((state.started.len() - 1, test))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn try_test(
    test: &Test,
    rules: &SuiteRules,
    local: &Local,
    checker: &Checker,
) -> Option<EarlyPass> {
    let Plan::Run {
        job,
        expect_failure,
    } = test.plan()
    else {
        return None;
    };
    let history = local.memory.history();
    let past = history.and_then(|it| it.pasts([history_id(test)].into_iter()).pop());
    let mut route = local.route(
        test,
        (&job, expect_failure),
        rules,
        past.unwrap_or_default(),
    );
    let place = (test.suite().id, &rules.roots);
    let is_cached = |key| local.memory.find(&key, place, checker).is_some();
    if route.is_plain() || route.key.is_some_and(is_cached) {
        return None;
    }
    route.attempt.observe = true;
    let outcome = local.run(&job, &route);
    (outcome.verdict() == Verdict::Pass).then_some(EarlyPass { job, outcome })
}
