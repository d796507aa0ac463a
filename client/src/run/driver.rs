//! Does the effects that a test's [`lifecycle`](super::lifecycle) asks for.
//!
//! A test is a future that slots poll. It blocks its slot while it runs on this machine, and gives
//! the slot up while it waits for another machine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use floodlit_inputs::Reason;
use floodlit_lit_compat::{Plan, PoolError, gtest};
use floodlit_proto::{Attempt, Outcome, Verdict};
use floodlit_report::Code;
use floodlit_store::Key;
use floodlit_worker::{Cancel, Executor, FormatProcesses, declared_evidence};
use parking_lot::Mutex;

use super::expected_failures::{EvidenceBudget, was_observed_in_vain};
use super::formats;
use super::lifecycle::{Basis, Decider, Effect, Event, Finding, Route, State, Way};
use super::plan::RunPlan;
use super::recording::{Decision, end_contradicted, move_evidence_of_failure};
use super::records::{Conclusion, Records};
use super::short_run::ShortRun;
use super::streak::Streak;
use super::uncached::Uncached;
use super::unwritten::{Destinations, Unwritten};
use crate::affected::{Coverage, Judge, time_for_hashes};
use crate::cache::local::LocalCache;
use crate::job::{
    Attempted, Backends, Found, PassStore, Placement, PlannedJob, RemoteRunner, Source, plan_of,
};
use crate::rules::Restriction;

/// What becomes of a test on a slot.
pub(super) enum Progress {
    Concluded(Box<Conclusion>),
    /// It entered no changed code, and is to be submitted again after the tests that did.
    Deferred,
}

/// Why a test has no decision.
enum Undecided {
    Deferred,
    Stopping,
}

pub(super) struct Driver {
    pub plan: RunPlan,
    pub records: Records,
    pub cancel: Cancel,
    stop: Arc<AtomicBool>,
    executor: Arc<Executor>,
    format_processes: FormatProcesses,
    pub judge: Judge,
    pub coverage: Coverage,
    pub uncached: Uncached,
    budget: EvidenceBudget,
    /// By position, whether the test has been put off for having entered no changed code.
    were_deferred: Vec<AtomicBool>,
    local: Arc<LocalCache>,
    /// This machine's store comes first.
    stores: Vec<Arc<dyn PassStore>>,
    runner: Option<Arc<dyn RemoteRunner>>,
    streak: Mutex<Streak>,
    short_run: ShortRun,
    unwritten: Unwritten,
}

impl Driver {
    pub fn new(
        plan: RunPlan,
        executor: Arc<Executor>,
        backends: &Backends,
        stop: Arc<AtomicBool>,
    ) -> Driver {
        let needs_output = plan.settings.shows_passes || plan.settings.reports_passes;
        let local = Arc::new(LocalCache::new(Arc::clone(&plan.store), needs_output));
        let mut stores: Vec<Arc<dyn PassStore>> = vec![Arc::clone(&local) as _];
        stores.extend(backends.team_cache.clone());
        let mut judge = Judge::new(&plan.store, &plan.selection, plan.allowance);
        // A pass from another machine may be the first that this one sees of a test, and of its time.
        if plan.services.is_none() {
            judge
                .wait_for_hashes_at_most(&plan.store, time_for_hashes(&plan.selection, plan.slots));
        }
        Driver {
            records: Records::new(&plan.selection.discovery),
            cancel: Cancel::default(),
            judge,
            unwritten: Unwritten::new(),
            coverage: Coverage::default(),
            uncached: Uncached::default(),
            budget: EvidenceBudget::new(&plan),
            were_deferred: (0..plan.selection.len())
                .map(|_| AtomicBool::new(false))
                .collect(),
            runner: backends.runner.clone(),
            streak: Mutex::default(),
            short_run: ShortRun::new(plan.selection.len()),
            format_processes: FormatProcesses::default(),
            stop,
            executor,
            local,
            stores,
            plan,
        }
    }

    /// What fails from then on may only have been cut short. At a terminal, Ctrl-C reaches the tests
    /// before the run has cancelled them.
    pub fn is_stopping(&self) -> bool {
        self.cancel.is_cancelled() || self.stop.load(SeqCst)
    }

    pub fn was_deferred(&self, position: usize) -> bool {
        self.were_deferred[position].load(SeqCst)
    }

    /// Asks git now what [`Driver::write_results`] will need.
    pub fn prepare_to_write(&self) {
        if let Some(test) = self.plan.selection.tests().next() {
            self.judge.builds.commit(test.suite().id);
        }
    }

    /// Hands the stores what was put off. It hashes large files until `gives_up` says so.
    pub fn write_results(&self, gives_up: &dyn Fn() -> bool) {
        self.unwritten.write(self.destinations(), gives_up);
    }

    fn destinations(&self) -> Destinations<'_> {
        Destinations {
            plan: &self.plan,
            stores: &self.stores,
            builds: &self.judge.builds,
            coverage: &self.coverage,
        }
    }

    /// `None` if the run began to stop meanwhile.
    pub async fn run_test(&self, position: usize) -> Option<Progress> {
        let test = self.plan.test(position);
        let mut fallback = String::new();
        let conclusion: Conclusion = match plan_of(test) {
            Plan::Decided(decided) => self.records.decided(test, decided).into(),
            Plan::Python => {
                self.coverage.add(None);
                let conclusion = (self.run_in_pool(position)).unwrap_or_else(|error| {
                    self.records.unresolved(test, &error.to_string()).into()
                });
                if [Code::PASS, Code::XFAIL].contains(&conclusion.record.code) {
                    self.uncached.add("lit's own Python code runs it");
                }
                conclusion
            }
            Plan::Run {
                job,
                expect_failure,
            } => {
                let mut job = match self.was_deferred(position) {
                    true => self.plan.deferred_job(position, job, expect_failure),
                    false => self.plan.job(position, job, expect_failure),
                };
                if job.has_format() && self.format_processes.keeps_state(test) {
                    self.plan.restrict(&mut job, Restriction::FormatKeepsState);
                }
                let job = Arc::new(job);
                let decision = match self.decide(&job, position).await {
                    Ok(decision) => decision,
                    Err(Undecided::Deferred) => return Some(Progress::Deferred),
                    Err(Undecided::Stopping) => return None,
                };
                let updated = self.update_failing(position, &decision.decider().outcome);
                let conclusion =
                    updated.unwrap_or_else(|| self.records.executed(test, &job, &decision));
                fallback = decision.fallback();
                self.budget
                    .add(conclusion.usual_seconds.unwrap_or_default());
                self.uncached.add_decision(&job, &decision);
                self.unwritten
                    .add_decision(job, decision, self.destinations());
                conclusion
            }
        };
        if !self.is_stopping() {
            self.unwritten.add_verdict(position, &conclusion, fallback);
        }
        Some(Progress::Concluded(Box::new(conclusion)))
    }

    async fn decide(&self, job: &Arc<PlannedJob>, position: usize) -> Result<Decision, Undecided> {
        let runner = self.runner.as_ref().filter(|_| job.may_run_elsewhere);
        let is_audited = fastrand::f64() * 100.0 < self.plan.settings.audit_percent;
        let mut route = Route {
            first: match (job.attempt.shortcuts, runner) {
                (None, _) => Way::Plain,
                _ if job.expect_failure => Way::ForEvidence,
                (Some(_), None) => Way::Here,
                (Some(_), Some(_)) => Way::AnyWorker,
            },
            can_choose_worker: runner.is_some_and(|it| it.can_choose_worker()),
            audited: is_audited,
            outlook: self.plan.outlook(job),
        };
        let (mut state, mut key, mut attempts) = (State::start(route), job.key, Vec::new());
        let mut effect = None;
        loop {
            let ended = match state.effect() {
                Effect::LookUp(way) => {
                    key = if way == Way::Here {
                        job.key
                    } else {
                        job.remote_key
                    };
                    let found = self.look_up(&key, job, position).await;
                    let answers = found.answers(job);
                    match found {
                        Found::Pass(pass) if answers => Some(*pass),
                        Found::Pass(_) => {
                            self.were_deferred[position].store(true, SeqCst);
                            return Err(Undecided::Deferred);
                        }
                        Found::Affected(found) => {
                            effect = Some(found);
                            None
                        }
                        Found::Nothing => None,
                    }
                }
                Effect::Attempt(way) if job.has_format() => {
                    let mut ended = self.attempt_format(way, job, position, attempts.first());
                    if way == Way::Here && formats::needs_confirming(&ended) {
                        formats::forget_functions(&mut ended);
                        route.audited = true;
                    }
                    Some(ended)
                }
                Effect::Attempt(way) => {
                    let ended = self.attempt(way, job, attempts.first()).await;
                    ended.map(|it| judged_by_results(it, job))
                }
                Effect::Decide(decider, mut finding) => {
                    if finding == Finding::AuditAgreed && !is_audited {
                        finding = Finding::Nothing;
                    }
                    if let (Finding::WorkerToBlame, Some(runner)) = (finding, runner) {
                        runner.refute(&worker_of(attempts.first()));
                    }
                    if route.first == Way::ForEvidence && !attempts[0].is_cached() {
                        move_evidence_of_failure(&mut attempts, finding);
                    }
                    let decider = usize::from(decider == Decider::Plain);
                    return Ok(Decision {
                        expected: job.expected_verdict(),
                        was_deferred: self.was_deferred(position),
                        effect,
                        attempts,
                        decider,
                        finding,
                        key,
                    });
                }
            };
            if self.is_stopping() {
                // The earlier attempts were not cut short.
                end_contradicted(&self.plan, &self.stores, job, &attempts);
                return Err(Undecided::Stopping);
            }
            let event = ended.as_ref().map_or(Event::Nothing, |it| {
                self.event(job, state, it, attempts.first())
            });
            state = state.next(event, route, &mut self.streak.lock());
            attempts.extend(ended);
        }
    }

    fn event(
        &self,
        job: &PlannedJob,
        state: State,
        ended: &Attempted,
        first: Option<&Attempted>,
    ) -> Event {
        let is_refuting = |first| state == State::Auditing && formats::codes_differ(first, ended);
        let verdict = match ended.outcome.verdict() {
            Verdict::Pass if first.is_some_and(is_refuting) => Verdict::Fail,
            verdict => verdict,
        };
        let holds =
            |evidence| verdict == Verdict::Pass && self.judge.validator.check(evidence).is_ok();
        // Where it can be, an attempt with shortcuts is observed even if no evidence is wanted.
        let was_observed =
            self.plan.unobservable.is_none() && state.effect() == Effect::Attempt(Way::Here);
        let took_shortcut = was_observed || ended.outcome.used.is_some_and(|it| it.any());
        let is_for_evidence = state.effect() == Effect::Attempt(Way::ForEvidence);
        let basis = match ended.source {
            _ if is_for_evidence && first.is_some_and(|it| ended.ended_as(it)) => {
                Basis::SameAsPlain
            }
            // The executor makes each retry plainly. A format makes its own.
            Source::ThisMachine if ended.was_retried() && !job.has_format() => Basis::Plain,
            Source::ThisMachine if took_shortcut || is_for_evidence => Basis::Shortcut,
            Source::ThisMachine => Basis::Plain,
            // A store gives only a pass that the validator has just accepted.
            _ if matches!(state.effect(), Effect::LookUp(_)) => Basis::EvidenceHolds,
            _ if ended.evidence.as_ref().is_some_and(holds) => Basis::EvidenceHolds,
            _ => Basis::NoEvidence,
        };
        Event::Ended(verdict, basis)
    }

    async fn look_up(&self, key: &Key, job: &PlannedJob, position: usize) -> Found {
        let mut found = Found::Nothing;
        let may_look = job.may_use_stored_pass() && !self.was_deferred(position);
        for store in self.stores.iter().filter(|_| may_look) {
            found = match store.find(key, job, &self.judge).await {
                Found::Pass(it) if it.outcome.verdict() != job.expected_verdict() => found,
                other => found.or(other),
            };
            if found.answers(job) {
                break;
            }
        }
        found
    }

    /// Outdated passes tell how large the tools are before any test has ended.
    fn attempt_that_pays(&self, job: &PlannedJob) -> Attempt {
        self.short_run.learn_from(self.local.evidence_of(job));
        self.short_run.attempt(job)
    }

    async fn attempt(
        &self,
        way: Way,
        job: &Arc<PlannedJob>,
        first: Option<&Attempted>,
    ) -> Option<Attempted> {
        self.remove_leftovers(job, first.filter(|_| way != Way::ForEvidence));
        let placement = match way {
            Way::Plain => return Some(self.execute(job, &self.plan.plain_attempt)),
            Way::ForEvidence => {
                let is_worth_it = !was_observed_in_vain(&self.plan, job, &self.judge.validator)
                    && self.budget.spend(first?.outcome.elapsed_seconds);
                return is_worth_it.then(|| self.execute(job, &job.attempt));
            }
            Way::Here if job.declares_inputs => return Some(self.execute_declared(job)),
            Way::Here => {
                let ended = self.execute(job, &self.attempt_that_pays(job));
                self.short_run.learn_from(&ended.evidence);
                return Some(ended);
            }
            Way::AnyWorker if first.is_none() => Placement::First,
            Way::AnyWorker => Placement::Anywhere,
            Way::SameWorker => Placement::Only(worker_of(first)),
            Way::OtherWorker => Placement::Avoid(worker_of(first)),
        };
        self.runner.as_ref()?.attempt(job, placement).await
    }

    /// Returns whether `first` ran on this machine.
    fn remove_leftovers(&self, job: &PlannedJob, first: Option<&Attempted>) -> bool {
        let local = first.filter(|it| matches!(it.source, Source::ThisMachine));
        if let Some(first) = local {
            // What an attempt logged is worth keeping, unless it says nothing about the test.
            let was_aborted = first.outcome.verdict() == Verdict::Aborted;
            self.executor.remove_leftovers(&job.job, was_aborted);
        }
        local.is_some()
    }

    fn attempt_format(
        &self,
        way: Way,
        job: &PlannedJob,
        position: usize,
        first: Option<&Attempted>,
    ) -> Attempted {
        let (test, pool) = (
            self.plan.test(position),
            &self.plan.selection.discovery.pool,
        );
        let has_run = self.remove_leftovers(job, first);
        if way == Way::Plain {
            if has_run {
                (self.executor).remove_scratch_files(&job.job, &job.attempt, &self.cancel);
            }
            return formats::attempt_plainly(test, pool);
        }
        let (format, attempt) = (
            (test, pool, &self.format_processes),
            self.attempt_that_pays(job),
        );
        let outcome = (self.executor).run_format(format, &job.job, &attempt, &self.cancel);
        let ended = Attempted::new(outcome, Source::ThisMachine);
        self.short_run.learn_from(&ended.evidence);
        ended
    }

    fn execute(&self, job: &PlannedJob, attempt: &Attempt) -> Attempted {
        let run = AssertUnwindSafe(|| self.executor.run(&job.job, attempt, &self.cancel));
        let outcome = catch_unwind(run).unwrap_or_else(|_| Outcome {
            output: "floodlit panicked while it ran the test".to_owned(),
            ..Outcome::default()
        });
        Attempted::new(outcome, Source::ThisMachine)
    }

    /// Where reads cannot be observed, what the commands name stands for them.
    fn execute_declared(&self, job: &PlannedJob) -> Attempted {
        let mut evidence = declared_evidence(&job.job, self.plan.store.files());
        let mut ended = self.execute(job, &job.attempt);
        if self.judge.validator.check(&evidence).is_err() {
            evidence.add_reason(Reason::DeclaredInputChanged);
        } else if !ended.outcome.leaked.is_empty() {
            evidence.add_reason(Reason::LeftProcess);
        }
        ended.evidence = Some(evidence);
        ended
    }

    /// Under `--update-tests`, lit's own code runs a failed test again, to hand it to the updaters.
    fn update_failing(&self, position: usize, outcome: &Outcome) -> Option<Conclusion> {
        let is_wanted = self.plan.settings.update_tests
            && outcome.verdict() == Verdict::Fail
            && self.plan.selection.discovery.pool.has_updaters()
            && !self.plan.test(position).is_gtest_shard();
        let updated = is_wanted.then(|| self.run_in_pool(position).ok())?;
        updated.filter(|it| ![Code::PASS, Code::FLAKYPASS].contains(&it.record.code))
    }

    fn run_in_pool(&self, position: usize) -> Result<Conclusion, PoolError> {
        let test = self.plan.test(position);
        let result = self.plan.selection.discovery.pool.run(test)?;
        Ok(self.records.python(test, result))
    }
}

/// A GoogleTest shard has passed only if its results say so too.
fn judged_by_results(mut ended: Attempted, job: &PlannedJob) -> Attempted {
    let (outcome, has_results) = (&mut ended.outcome, !job.job.results_file.is_empty());
    if has_results && outcome.verdict() == Verdict::Pass && !gtest::has_passed(outcome) {
        outcome.set_verdict(Verdict::Fail);
    }
    ended
}

fn worker_of(attempt: Option<&Attempted>) -> String {
    match attempt.map(|it| &it.source) {
        Some(Source::Worker { name, .. }) => name.to_string(),
        _ => String::new(),
    }
}
