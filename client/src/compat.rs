//! What earlier releases exported, kept so that programs written against them still work.
#![allow(deprecated)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{io, thread};

use floodlit_inputs::{Evidence, Fact, Validator};
use floodlit_lit_compat::{Discovery, LoadError, LoadOptions, Test, find_tests};
use floodlit_proto::{Attempt, InputSet, Job, Message, Observation, Outcome, Verdict, text};
use floodlit_report::console::{self, Display};
use floodlit_store::{Files, Inputs, Key, Keys, Past, Roots};
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::affected::{self, Judge};
use crate::job::{
    Attempted, Backends, Found, PassDetails, PassStore, Placement, PlannedJob, RemoteRunner, Source,
};
use crate::remote::{Aftermath, Error, Options, Services};
use crate::{
    Ending, Event, Explanation, Finished, RunPlan, Selection, Session, Settings, Store,
    StoreOptions, run,
};

#[deprecated(note = "use `Store`")]
pub type Memory = Store;

#[deprecated(note = "use `StoreOptions`")]
pub type Remembering = StoreOptions;

#[deprecated(note = "use `floodlit_inputs::Validator`")]
pub struct Checker(Validator);

impl Checker {
    pub fn new(files: Arc<Files>) -> Checker {
        Checker(Validator::new(files))
    }

    pub fn own_hold(&self, set: &InputSet) -> bool {
        (Fact::from_set(set.clone()).iter()).all(|fact| self.0.holds(fact))
    }

    pub fn shared_hold(&self, set: &InputSet) -> bool {
        (Fact::from_set(set.clone()).iter()).all(|fact| self.0.shared_holds(fact))
    }
}

#[deprecated(note = "use `Session`")]
pub struct Runner {
    session: Session,
    settings: Settings,
}

impl Runner {
    pub fn new(settings: Settings, memory: Memory) -> io::Result<Runner> {
        let session = Session::new(memory, settings.workers, None)?;
        Ok(Runner { session, settings })
    }

    pub fn memory(&self) -> &Memory {
        self.session.store()
    }

    /// No test starts before discovery has ended, so `will_run` is not asked.
    pub fn discover(
        &mut self,
        options: &LoadOptions,
        _will_run: Option<&dyn Fn(&Test) -> bool>,
    ) -> Result<Discovery, LoadError> {
        find_tests(options)
    }

    pub fn notices(&self, selection: &Selection) -> Vec<String> {
        self.plan(selection.clone()).notices()
    }

    pub fn explain<'a>(
        &'a self,
        selection: &'a Selection,
    ) -> impl Iterator<Item = (&'a Test, Explanation)> {
        let plan = self.plan(selection.clone());
        let explanations: Vec<_> = plan.explain().map(|(_, it)| it).collect();
        selection.tests().zip(explanations)
    }

    /// Shows results on stdout as they come. Stops soon after `interrupted` is set.
    pub fn run(
        self,
        selection: Selection,
        backend: Option<Arc<dyn Backend>>,
        console: &console::Options,
        interrupted: &AtomicBool,
    ) -> io::Result<Finished> {
        let mut display = None;
        let mut show = |event: Event| match (event, display.as_mut()) {
            (
                Event::Started {
                    selected,
                    discovered,
                    workers,
                    expected_seconds,
                },
                _,
            ) => {
                display = Some(Display::start(
                    console,
                    selected,
                    discovered,
                    workers,
                    expected_seconds,
                ));
            }
            (
                Event::Decided {
                    record,
                    expected_seconds,
                },
                Some(it),
            ) => it.update(record, expected_seconds),
            (Event::Warning(warning), Some(it)) => {
                it.note(&format!("floodlit: warning: {}", text::display(warning)));
            }
            (Event::Ended(ending), _) => {
                if let Some(it) = display.take() {
                    it.finish(ending == Ending::Interrupted);
                }
            }
            _ => {}
        };
        let backends = backend.map_or_else(Backends::default, |it| it.into_backends());
        let (plan, executor) = (self.plan(selection), &self.session.executor);
        let (stop, has_ended) = (Arc::<AtomicBool>::default(), AtomicBool::new(false));
        let mut finished = thread::scope(|scope| {
            // The run's threads cannot borrow the caller's flag.
            scope.spawn(|| {
                while !has_ended.load(SeqCst) {
                    stop.fetch_or(interrupted.load(SeqCst), SeqCst);
                    thread::sleep(Duration::from_millis(10));
                }
            });
            let finished = run::execute(plan, executor, backends, &stop, &mut show);
            has_ended.store(true, SeqCst);
            finished
        })?;
        (finished.warnings).extend(self.session.close().err().map(|it| it.to_string()));
        Ok(finished)
    }

    fn plan(&self, selection: Selection) -> RunPlan {
        let mut plan = self.session.plan(selection, self.settings.clone(), None);
        let platform = plan.store.chosen_platform.get();
        plan.platform_keys = platform.map(|name| plan.store.keys.for_platform(name));
        plan
    }
}

impl Options {
    #[deprecated(note = "`Session::plan` chooses the keys")]
    pub fn choose_keys(&self, memory: &Memory) {
        if let Some(name) = self.platform_name() {
            memory.chosen_platform.get_or_init(|| name);
        }
    }
}

#[deprecated(note = "give `remote::Options` to `Session::plan`")]
pub struct Remote {
    services: Services,
    backend: Arc<Connected>,
}

impl Remote {
    pub fn connect(
        options: &Options,
        runner: &Runner,
        selection: &Selection,
        stop: Arc<AtomicBool>,
    ) -> Result<Remote, Error> {
        let store = &runner.session.store;
        options.choose_keys(store);
        let services = Services::connect((options, Default::default()), store, selection, &stop)?;
        let backend = Arc::new(Connected {
            backends: services.backends.clone(),
            runtime: services.runtime.handle().clone(),
            judge: Arc::new(Judge::new(
                store,
                selection,
                affected::allowance(selection, 0),
            )),
            keys: store.keys.clone(),
        });
        Ok(Remote { services, backend })
    }

    pub fn backend(&self) -> Arc<dyn Backend> {
        self.backend.clone()
    }

    /// Takes the warnings so far.
    pub fn warnings(&self) -> Vec<String> {
        self.backend.take_warnings()
    }

    pub fn finish(self) -> Aftermath {
        self.services.finish()
    }
}

/// A fleet, an outside engine or a remote cache. Only attempts with shortcuts are offered to it.
#[deprecated(note = "give `remote::Options` to `Session::plan`")]
pub trait Backend: Send + Sync {
    /// Called on a slot, so it should return at once, and answer later through `reply`.
    fn offer(&self, offer: Offer, reply: Reply);

    /// A pass has been stored in the local cache, and did not come out of any cache. Its
    /// observation has absolute paths.
    fn passed(&self, _key: &Key, _roots: &Roots, _outcome: &Outcome) {}

    /// Attempts that it can run at once, beside the local slots. For lit's header.
    fn slots(&self) -> usize {
        0
    }

    /// What has gone wrong since it was last asked.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// floodlit's own backend needs no adapter.
    #[doc(hidden)]
    #[allow(private_interfaces)]
    fn own_backends(&self) -> Option<Backends> {
        None
    }
}

#[deprecated(note = "it is only for `Backend`")]
pub struct Offer {
    pub job: Arc<Job>,
    pub attempt: Attempt,
    /// Set if a cached pass may answer. The local cache has none.
    pub key: Option<Key>,
    /// What the key leaves out of paths.
    pub roots: Roots,
    /// False for a test marked `local`, which only a cache may answer.
    pub may_run_elsewhere: bool,
    /// The test's name in [`Store::history`].
    pub history_id: String,
    pub parallelism_group: Option<String>,
    /// 0 if it is not known.
    pub expected_seconds: f64,
}

/// An attempt that was made elsewhere.
#[deprecated(note = "it is only for `Backend`")]
pub struct Answer {
    /// A pass counts only if it has a complete observation whose inputs all hold here.
    pub outcome: Outcome,
    pub worker: Arc<str>,
    pub slot: u32,
    pub cached: bool,
    /// A failure has a known cause that is not the test, such as a file that was not shipped.
    pub explained: bool,
}

/// The way back to the run. Dropping it unanswered runs the attempt on this machine.
#[deprecated(note = "it is only for `Backend`")]
pub struct Reply(oneshot::Sender<Answer>);

impl Reply {
    pub fn answer(self, answer: Answer) {
        self.0.send(answer).ok();
    }
}

impl dyn Backend {
    fn into_backends(self: Arc<Self>) -> Backends {
        let adapter = Arc::new(Adapter(Arc::clone(&self)));
        self.own_backends().unwrap_or_else(|| Backends {
            team_cache: Some(adapter.clone()),
            runner: Some(adapter),
            take_warnings: Some(Arc::new(move || self.take_warnings())),
        })
    }
}

/// Lets a program's own [`Backend`] serve a run.
struct Adapter(Arc<dyn Backend>);

impl Adapter {
    fn offer(&self, job: &PlannedJob, key: Option<Key>) -> BoxFuture<'static, Option<Attempted>> {
        // A backend knows only passes that have no results file.
        if job.expect_failure || job.job.retries > 0 || !job.job.results_file.is_empty() {
            return Box::pin(async { None });
        }
        let (sender, answer) = oneshot::channel();
        let offer = Offer {
            job: Arc::clone(&job.job),
            attempt: Attempt {
                observe: true,
                on_client: false,
                ..job.attempt
            },
            key,
            roots: job.roots.clone(),
            may_run_elsewhere: job.may_run_elsewhere,
            history_id: job.history_id.clone(),
            parallelism_group: job.parallelism_group.clone(),
            expected_seconds: job.expected_seconds,
        };
        self.0.offer(offer, Reply(sender));
        Box::pin(async {
            let mut answer: Answer = answer.await.ok()?;
            if answer.explained && answer.outcome.verdict() != Verdict::Pass {
                answer.outcome.set_verdict(Verdict::Aborted);
            }
            let (name, slot) = (answer.worker, answer.slot);
            let source = match answer.cached {
                true => Source::TeamCache { name },
                false => Source::Worker { name, slot },
            };
            Some(Attempted::new(answer.outcome, source))
        })
    }
}

impl RemoteRunner for Adapter {
    fn attempt(&self, job: &Arc<PlannedJob>, on: Placement) -> BoxFuture<'_, Option<Attempted>> {
        let may_be_cached = job.may_use_stored_pass() && matches!(on, Placement::First);
        self.offer(job, may_be_cached.then_some(job.remote_key))
    }

    fn slots(&self) -> usize {
        self.0.slots()
    }
}

impl PassStore for Adapter {
    /// A job that may run elsewhere is offered once, with its key, as an attempt.
    fn find<'a>(
        &'a self,
        key: &'a Key,
        job: &'a PlannedJob,
        judge: &'a Judge,
    ) -> BoxFuture<'a, Found> {
        let answer = (!job.may_run_elsewhere).then(|| self.offer(job, Some(*key)));
        let pass = async move {
            let pass = answer?.await?;
            let holds = judge.validator.check(pass.evidence.as_ref()?).is_ok();
            (holds && pass.outcome.verdict() == Verdict::Pass).then(|| Found::Pass(Box::new(pass)))
        };
        Box::pin(async { pass.await.unwrap_or_default() })
    }

    fn add(&self, key: &Key, roots: &Roots, inputs: &Inputs, pass: &PassDetails) {
        if pass.failed || pass.results.is_some() {
            return;
        }
        let show = |bytes| Some(roots.show_inputs(InputSet::decode(bytes).ok()?));
        let mut outcome = pass.clone().into_outcome();
        outcome.output = roots.show(outcome.output);
        outcome.observation = Some(Observation {
            own: show(inputs.own.bytes()),
            shared: show(inputs.shared.bytes()),
            ..Observation::default()
        });
        self.0.passed(key, roots, &outcome);
    }
}

/// floodlit's own services as a [`Backend`], which a program's backend may wrap.
struct Connected {
    backends: Backends,
    runtime: Handle,
    judge: Arc<Judge>,
    keys: Keys,
}

impl Backend for Connected {
    fn offer(&self, offer: Offer, reply: Reply) {
        let key = (offer.key).unwrap_or_else(|| self.keys.key(&offer.job, &offer.roots, false));
        let job = Arc::new(PlannedJob {
            job: offer.job,
            expect_failure: false,
            attempt: offer.attempt,
            restriction: None,
            is_cached: offer.key.is_some(),
            may_be_spared: false,
            declares_inputs: false,
            may_run_elsewhere: offer.may_run_elsewhere,
            key,
            remote_key: key,
            roots: offer.roots,
            suite: 0,
            history_id: offer.history_id,
            past: Past::default(),
            parallelism_group: offer.parallelism_group,
            expected_seconds: offer.expected_seconds,
        });
        let (backends, judge) = (self.backends.clone(), Arc::clone(&self.judge));
        self.runtime.spawn(async move {
            let mut ended = None;
            if let Some(team_cache) = backends.team_cache.filter(|_| job.is_cached) {
                ended = match team_cache.find(&key, &job, &judge).await {
                    Found::Pass(pass) if !pass.is_by_function => Some(*pass),
                    _ => None,
                };
            }
            if let Some(runner) =
                (backends.runner).filter(|_| ended.is_none() && job.may_run_elsewhere)
            {
                ended = runner.attempt(&job, Placement::First).await;
            }
            let mut ended = ended?;
            ended.outcome.observation = ended.evidence.as_ref().map(Observation::from);
            let (worker, slot, cached) = match ended.source {
                Source::Worker { name, slot } => (name, slot, false),
                Source::TeamCache { name } => (name, 0, true),
                Source::ThisMachine | Source::LocalCache { .. } => return None,
            };
            reply.answer(Answer {
                outcome: ended.outcome,
                worker,
                slot,
                cached,
                explained: false,
            });
            Some(())
        });
    }

    fn passed(&self, key: &Key, roots: &Roots, outcome: &Outcome) {
        if let Some((team_cache, seen)) =
            (self.backends.team_cache.as_ref()).zip(outcome.observation.clone())
        {
            let evidence = Evidence::from(seen);
            let hidden = |facts| roots.hide_inputs(&Fact::to_set(facts));
            let inputs = Inputs::of(&hidden(&evidence.own), &hidden(&evidence.shared));
            team_cache.add(key, roots, &inputs, &PassDetails::of(outcome, roots));
        }
    }

    fn slots(&self) -> usize {
        self.backends.runner.as_ref().map_or(0, |it| it.slots())
    }

    fn take_warnings(&self) -> Vec<String> {
        (self.backends.take_warnings.iter())
            .flat_map(|take| take())
            .collect()
    }

    #[allow(private_interfaces)]
    fn own_backends(&self) -> Option<Backends> {
        Some(self.backends.clone())
    }
}
