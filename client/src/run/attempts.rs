//! One job's attempts: makes those that the policy asks for, and remembers what they showed.

use std::sync::Arc;

use floodlit_lit_compat::gtest;
use floodlit_proto::{Attempt, Input, Job, Outcome, Verdict};
use floodlit_report::Code;
use floodlit_store::{Pass, Sighting, Trace};

use super::backend::{Answer, Offer, Reply};
use super::local::{Route, aborted};
use super::slot::{Done, Progress, Shared, Subject, Task};
use crate::history_id;
use crate::memory::{Entry, sets};
use crate::policy::{Finding, Seen, Stage, Step, Trial};
use crate::rules::Restriction;

pub(super) struct Attempts {
    job: Arc<Job>,
    expect_failure: bool,
    route: Route,
    trial: Trial,
    /// The one that is awaited.
    stage: Stage,
    /// By stage.
    made: Vec<Made>,
}

pub(super) enum Start {
    Fresh,
    PassedEarly(Outcome),
    Returned(Option<Answer>),
}

struct Made {
    outcome: Outcome,
    source: Source,
}

enum Source {
    Here,
    Cache(Pass),
    Backend {
        worker: Arc<str>,
        slot: u32,
        cached: bool,
        explained: bool,
    },
}

impl Made {
    fn here(outcome: Outcome) -> Made {
        let source = Source::Here;
        Made { outcome, source }
    }

    fn is_cached(&self) -> bool {
        matches!(
            self.source,
            Source::Cache(_) | Source::Backend { cached: true, .. }
        )
    }
}

impl Attempts {
    pub fn new(run: &Shared, subject: Subject, job: Job, expect_failure: bool) -> Attempts {
        let planned = (&job, expect_failure);
        let audited = fastrand::f64() * 100.0 < run.settings.audit_percent;
        Attempts {
            route: (run.local).route(subject.test, planned, subject.rules, subject.chosen.past),
            job: Arc::new(job),
            expect_failure,
            trial: Trial::Started { audited },
            stage: Stage::First,
            made: Vec::new(),
        }
    }

    /// `None` if the job went to the backend, or the run is stopping.
    pub fn drive(mut self, run: &Shared, subject: Subject, start: Start) -> Option<Done> {
        let mut known = match start {
            Start::Fresh => self.look_up(run, subject),
            Start::PassedEarly(outcome) => {
                (!self.route.is_plain() && early_inputs_hold(run, &outcome)).then(|| {
                    self.stay_here(run, subject);
                    Made::here(outcome)
                })
            }
            Start::Returned(Some(answer)) => Some(checked(run, answer)),
            Start::Returned(None) => {
                let has_new_key = self.made.is_empty() && self.stay_here(run, subject);
                let cached = has_new_key.then(|| self.look_up(run, subject)).flatten();
                cached.or_else(|| Some(Made::here(run.local.run(&self.job, &self.route))))
            }
        };
        loop {
            let made = match known.take() {
                Some(made) => made,
                None if self.stage == Stage::Plain => Made::here(run.local.run_plainly(&self.job)),
                None if self.can_be_offered(run, subject) => return self.offer(run, subject),
                None => Made::here(run.local.run(&self.job, &self.route)),
            };
            if run.is_stopping() {
                return None;
            }
            let seen = self.seen(&made);
            let step = self.trial.advance(seen, &run.streak);
            self.made.push(made);
            match step {
                Step::Run(stage) => self.stage = stage,
                Step::Decide(stage, finding) => {
                    self.remember(run, subject, stage, finding);
                    return Some(self.conclude(run, subject, stage, finding));
                }
            }
        }
    }

    /// A pass here says nothing of the machines that a fleet's key stands for. Returns whether the
    /// key changed.
    fn stay_here(&mut self, run: &Shared, subject: Subject) -> bool {
        let keys = run.local.memory.keys_for(true);
        let Some(key) = &mut self.route.key else {
            return false;
        };
        let own = keys.key(&self.job, &subject.rules.roots, self.route.declares);
        std::mem::replace(key, own).digest != own.digest
    }

    fn look_up(&self, run: &Shared, subject: Subject) -> Option<Made> {
        let roots = &subject.rules.roots;
        let place = (subject.test.suite().id, roots);
        let pass = (run.local.memory).find(self.route.key.as_ref()?, place, &run.checker)?;
        let output = (run.settings.shows_passes || run.settings.reports_passes)
            .then(|| roots.show(pass.output()));
        let outcome = Outcome {
            verdict: Verdict::Pass.into(),
            output: output.unwrap_or_default(),
            elapsed_seconds: pass.elapsed_seconds(),
            used: Some(pass.shortcuts()),
            ..Outcome::default()
        };
        let source = Source::Cache(pass);
        Some(Made { outcome, source })
    }

    /// A second attempt is made the way that the first was.
    fn can_be_offered(&self, run: &Shared, subject: Subject) -> bool {
        let is_local = || subject.rules.is_local(subject.test);
        // What no cached pass can vouch for, no remote one can.
        let is_uncached = self.route.restriction == Some(Restriction::MarkedUncached);
        run.backend.is_some()
            && !self.route.is_plain()
            && !is_uncached
            && match self.made.first() {
                None => self.route.key.is_some() || !is_local(),
                Some(first) => matches!(first.source, Source::Backend { .. }) && !is_local(),
            }
    }

    fn offer(self, run: &Shared, subject: Subject) -> Option<Done> {
        let group = subject.test.parallelism_group().map(str::to_owned);
        let offer = Offer {
            job: Arc::clone(&self.job),
            attempt: Attempt {
                observe: true,
                ..self.route.attempt
            },
            key: self.route.key.filter(|_| self.stage == Stage::First),
            roots: subject.rules.roots.clone(),
            may_run_elsewhere: !subject.rules.is_local(subject.test),
            history_id: history_id(subject.test),
            parallelism_group: group.clone(),
            expected_seconds: subject.chosen.expected_seconds(),
        };
        let (queue, position) = (Arc::clone(&run.queue), subject.position);
        let reply = Reply::new(move |answer| {
            let progress = Some(Box::new(Progress::Returned(Box::new(self), answer)));
            queue.submit(Task { position, progress }, group.as_deref(), true);
        });
        run.backend.as_ref()?.offer(offer, reply);
        None
    }

    fn seen(&self, made: &Made) -> Seen {
        let verdict = made.outcome.verdict();
        let differed = !matches!(made.source, Source::Here)
            || self.route.attempt.observe
            || verdict == Verdict::Aborted
            || made.outcome.used.is_some_and(|used| used.any());
        Seen {
            verdict,
            took_shortcut: differed && self.stage != Stage::Plain && !self.route.is_plain(),
            explained: matches!(
                made.source,
                Source::Backend {
                    explained: true,
                    ..
                }
            ),
        }
    }

    fn remember(&mut self, run: &Shared, subject: Subject, decider: Stage, finding: Finding) {
        let (memory, past, roots) = (&run.local.memory, subject.chosen.past, &subject.rules.roots);
        let decided = &self.made[decider as usize].outcome;
        let passed = decided.verdict() == Verdict::Pass;
        let first_stands = passed && decider == Stage::First;
        let mut sighting = Sighting {
            seconds: decided.elapsed_seconds,
            failed: passed == self.expect_failure,
            shortcuts_blamed: matches!(
                finding,
                Finding::ShortcutsToBlame | Finding::AuditDisagreed
            ),
            flaky: finding == Finding::Flaky,
            ..Sighting::default()
        };
        if let (Some(results), Some(key)) = (memory.results(), self.route.key)
            && (sighting.shortcuts_blamed || sighting.flaky)
        {
            results.forget(key.digest);
        }

        let id = history_id(subject.test);
        let first = &mut self.made[0];
        let observed = first.outcome.observation.is_some();
        let key_for_trace = || observed.then(|| memory.keys().key(&self.job, roots, false));
        if let Some(key) = &self.route.key.or_else(key_for_trace) {
            let entry = Entry {
                history_id: &id,
                job: &self.job,
                key,
                roots,
            };
            if let (Source::Cache(pass), true) = (&first.source, first_stands) {
                memory.results().inspect(|results| results.mark_used(pass));
                let tag = Trace::tag(key, pass.inputs);
                if past.trace_tag == tag && !past.failed {
                    return;
                }
                sighting.trace_tag = memory.trace_hit(entry, pass).map(|()| tag);
            } else if first_stands {
                let kept = memory.keep_pass(entry, &mut first.outcome, self.route.key.is_some());
                sighting.trace_tag = kept.map(|(tag, _)| tag);
                let is_new = kept.is_some_and(|(_, cached)| cached) && !first.is_cached();
                if let Some(backend) = run.backend.as_ref().filter(|_| is_new) {
                    backend.passed(key, roots, &first.outcome);
                }
            } else if let Some(observation) = &first.outcome.observation {
                memory.trace_failure(entry, observation);
            }
        }
        let observation = first.outcome.observation.as_ref();
        // A split attempt that failed may have failed for being split.
        sighting.splittable = observation.map(|seen| seen.splittable && first_stands);
        if let Some(history) = memory.history() {
            history.record(id, sighting);
        }
    }

    fn conclude(mut self, run: &Shared, subject: Subject, stage: Stage, finding: Finding) -> Done {
        let made = self.made.swap_remove(stage as usize);
        let (test, outcome) = (subject.test, &made.outcome);
        if outcome.verdict() == Verdict::Fail
            && run.settings.update_tests
            && run.selection.discovery.pool.has_updaters()
            && !test.is_gtest_shard()
            && let Ok(updated) = run.run_in_pool(subject)
            && updated.record.code != Code::PASS
        {
            return updated;
        }
        let planned = (&*self.job, self.expect_failure);
        let mut done = subject.done(run.records.executed(test, planned, outcome));
        let record = &mut done.record;
        done.finding = finding;
        if made.is_cached() {
            (record.cached, record.start, record.elapsed) = (true, None, None);
            done.usual_seconds = Some(outcome.elapsed_seconds);
        }
        if let Source::Backend { worker, slot, .. } = &made.source {
            (record.worker, record.slot) = (Arc::clone(worker), *slot);
            if !record.cached {
                record.shortcuts = [&*record.shortcuts, &["remote"]].concat().into();
            }
        }
        if record.code.is_failure && (finding == Finding::Flaky || subject.chosen.past.flaky) {
            record.details_mut().flaky = true;
        }
        if test.is_gtest_shard() {
            let shard = gtest::finish(test, &self.job, outcome);
            done.unpacked = Some(run.records.unpack_shard(record, shard));
        }
        done
    }
}

/// Otherwise a file that was not shipped would make `not tool FILE` pass.
fn checked(run: &Shared, answer: Answer) -> Made {
    let mut outcome = answer.outcome;
    if outcome.verdict() == Verdict::Pass && !inputs_hold(run, &outcome) {
        outcome = aborted("it passed elsewhere, on other files than this machine has");
    }
    let source = Source::Backend {
        worker: answer.worker,
        slot: answer.slot,
        cached: answer.cached,
        explained: answer.explained,
    };
    Made { outcome, source }
}

fn inputs_hold(run: &Shared, outcome: &Outcome) -> bool {
    outcome.observation.as_ref().is_some_and(|observation| {
        let (own, shared) = sets(observation);
        !observation.incomplete && run.checker.own_hold(own) && run.checker.shared_hold(shared)
    })
}

/// A config that was loaded later may have changed them. What the test wrote is not undone.
fn early_inputs_hold(run: &Shared, outcome: &Outcome) -> bool {
    outcome.observation.as_ref().is_some_and(|observation| {
        let (own, shared) = sets(observation);
        let holds = |input: &Input| {
            observation.written.binary_search(&input.path).is_ok()
                || run.local.memory.files().holds(input)
        };
        !observation.incomplete && own.inputs.iter().chain(&shared.inputs).all(holds)
    })
}
