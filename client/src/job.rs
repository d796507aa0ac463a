//! A job as it was planned, the attempts that are made at it, and who can make them.

use std::sync::Arc;

use floodlit_inputs::{Evidence, Standing};
use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::{Attempt, Job, Outcome, Shortcuts, Verdict};
use floodlit_store::{Inputs, Key, Past, Roots};
use futures_util::future::BoxFuture;

use crate::affected::{Build, Effect, Judge};
use crate::rules::Restriction;

/// All that is settled about one test before its first attempt.
pub(crate) struct PlannedJob {
    pub job: Arc<Job>,
    pub expect_failure: bool,
    /// The first attempt on this machine. It is plain if it allows no shortcuts.
    pub attempt: Attempt,
    pub restriction: Option<Restriction>,
    /// Whether a stored pass may answer, and a new one may be stored.
    pub is_cached: bool,
    /// Whether a pass that holds only by function may answer.
    pub may_be_spared: bool,
    /// Its inputs are worked out from its commands, since they cannot be observed.
    pub declares_inputs: bool,
    pub may_run_elsewhere: bool,
    /// The key of its pass or expected failure on this machine.
    pub key: Key,
    /// The key of a pass on any machine of the run's platform. Without a fleet, it is `key`.
    pub remote_key: Key,
    /// What the keys and the stored facts leave out of paths.
    pub roots: Roots,
    pub suite: usize,
    pub history_id: String,
    pub past: Past,
    pub parallelism_group: Option<String>,
    /// 0 if it is not known.
    pub expected_seconds: f64,
}

/// A test's plan, in which a format written in Python has a job if it can be observed.
pub(crate) fn plan_of(test: &Test) -> Plan {
    match test.plan() {
        Plan::Python => test.format_job().map_or(Plan::Python, |job| Plan::Run {
            job,
            expect_failure: false,
        }),
        plan => plan,
    }
}

impl PlannedJob {
    /// Whether its format is written in Python.
    pub fn has_format(&self) -> bool {
        !self.job.format.is_empty()
    }

    /// The only verdict that may be stored for it.
    pub fn expected_verdict(&self) -> Verdict {
        match self.expect_failure {
            true => Verdict::Fail,
            false => Verdict::Pass,
        }
    }

    /// After a failure the test has to pass again first. That also covers the passes which this run
    /// could not end: those under other keys, and those in a cache that it may only read.
    pub fn may_use_stored_pass(&self) -> bool {
        self.is_cached && !self.past.failed
    }
}

/// An attempt that has ended, now or in an earlier run.
pub(crate) struct Attempted {
    /// Its observation has become `evidence` and `is_splittable`.
    pub outcome: Outcome,
    /// `None` if the attempt was not observed.
    pub evidence: Option<Evidence>,
    pub is_splittable: bool,
    pub source: Source,
    /// It is a stored pass whose evidence holds only by function.
    pub is_by_function: bool,
}

/// What the stored passes say of a job.
#[derive(Default)]
pub(crate) enum Found {
    #[default]
    Nothing,
    /// A pass would stand, but for a new build of a program.
    Affected(Effect),
    /// Its evidence holds, exactly or by function.
    Pass(Box<Attempted>),
}

impl Found {
    /// Judges passes until one holds exactly. `describe` completes the one that is chosen, and is told
    /// whether it holds only by function.
    pub fn among<P>(
        passes: Vec<(P, Evidence)>,
        job: &PlannedJob,
        judge: &Judge,
        describe: impl FnOnce(P, Evidence, bool) -> Attempted,
    ) -> Found {
        let (mut passes, mut found) = (passes, Found::Nothing);
        if let Some(index) = passes
            .iter()
            .position(|it| judge.validator.check(&it.1).is_ok())
        {
            let (pass, evidence) = passes.swap_remove(index);
            return Found::Pass(Box::new(describe(pass, evidence, false)));
        }
        for (pass, evidence) in passes {
            match judge.standing(&evidence, job.suite, &job.history_id) {
                Standing::Holds | Standing::HoldsByFunction => {
                    let pass = describe(pass, evidence, true);
                    return Found::Pass(Box::new(Attempted {
                        is_by_function: true,
                        ..pass
                    }));
                }
                Standing::Affected(effect) => found = found.or(Found::Affected(effect)),
                Standing::Refused => {}
            }
        }
        found
    }

    /// Whether it has a pass that the job may use.
    pub fn answers(&self, job: &PlannedJob) -> bool {
        matches!(self, Found::Pass(pass) if job.may_be_spared || !pass.is_by_function)
    }

    /// Keeps this one, unless the other says more.
    pub fn or(self, other: Found) -> Found {
        let rank = |found: &Found| match found {
            Found::Nothing => 0,
            Found::Affected(_) => 1,
            Found::Pass(pass) => 3 - u8::from(pass.is_by_function),
        };
        if rank(&other) > rank(&self) {
            other
        } else {
            self
        }
    }
}

pub(crate) enum Source {
    ThisMachine,
    Worker {
        name: Arc<str>,
        slot: u32,
    },
    /// The tag tells whether history already has this pass.
    LocalCache {
        trace_tag: u32,
    },
    TeamCache {
        name: Arc<str>,
    },
}

impl Attempted {
    pub fn new(mut outcome: Outcome, source: Source) -> Attempted {
        let observation = outcome.observation.take();
        Attempted {
            is_splittable: observation.as_ref().is_some_and(|it| it.splittable),
            evidence: observation.map(Evidence::from),
            outcome,
            source,
            is_by_function: false,
        }
    }

    pub fn stored(evidence: Evidence, pass: PassDetails, source: Source) -> Attempted {
        Attempted {
            evidence: Some(evidence),
            ..Attempted::new(pass.into_outcome(), source)
        }
    }

    pub fn has_failed(&self) -> bool {
        !matches!(self.outcome.verdict(), Verdict::Pass | Verdict::Aborted)
    }

    /// Whether its first try failed.
    pub fn was_retried(&self) -> bool {
        self.outcome.attempts > 1
    }

    /// Whether both have the same verdict, exit code and log, apart from what differs in every attempt.
    pub fn ended_as(&self, other: &Attempted) -> bool {
        // That is addresses, process ids, and the order in which bash echoes a pipeline's commands.
        let gist = |it: &Outcome| {
            let varies = |c: char| c.is_ascii_hexdigit() || c == ' ';
            let mut lines = Vec::from_iter(it.output.lines().map(|it| it.replace(varies, "")));
            lines.sort();
            (it.verdict, it.exit_code, lines)
        };
        gist(&self.outcome) == gist(&other.outcome)
    }

    pub fn is_cached(&self) -> bool {
        matches!(
            self.source,
            Source::LocalCache { .. } | Source::TeamCache { .. }
        )
    }
}

/// What is stored of a pass, or of an expected failure, beside its facts.
#[derive(Clone)]
pub(crate) struct PassDetails {
    pub failed: bool,
    /// The content of the job's results file.
    pub results: Option<Vec<u8>>,
    pub output: String,
    pub seconds: f64,
    pub used: Shortcuts,
    /// The programs whose functions it has recorded.
    pub builds: Vec<Arc<Build>>,
}

impl PassDetails {
    pub fn of(outcome: &Outcome, roots: &Roots) -> PassDetails {
        PassDetails {
            failed: outcome.verdict() != Verdict::Pass,
            results: outcome.results.clone(),
            output: roots.hide(&outcome.output).into_owned(),
            seconds: outcome.elapsed_seconds,
            used: outcome.used.unwrap_or_default(),
            builds: Vec::new(),
        }
    }

    pub fn into_outcome(self) -> Outcome {
        let verdict = if self.failed {
            Verdict::Fail
        } else {
            Verdict::Pass
        };
        Outcome {
            verdict: verdict.into(),
            output: self.output,
            elapsed_seconds: self.seconds,
            used: Some(self.used),
            results: self.results,
            ..Outcome::default()
        }
    }
}

/// A store of passes: this machine's, or a team's.
pub(crate) trait PassStore: Send + Sync {
    /// The best of the passes under `key`.
    fn find<'a>(
        &'a self,
        key: &'a Key,
        job: &'a PlannedJob,
        judge: &'a Judge,
    ) -> BoxFuture<'a, Found>;

    /// Returns at once, and writes later. The roots are hidden in `inputs` and the output.
    fn add(&self, key: &Key, roots: &Roots, inputs: &Inputs, pass: &PassDetails);

    /// Ends every pass under `key`.
    fn forget(&self, _key: &Key) {}
}

/// Makes attempts on other machines.
pub(crate) trait RemoteRunner: Send + Sync {
    /// `None` if the job has to run here.
    fn attempt(&self, job: &Arc<PlannedJob>, on: Placement) -> BoxFuture<'_, Option<Attempted>>;

    /// Attempts that it could run at once when the run began. 0 if that is not known.
    fn slots(&self) -> usize;

    /// Whether it honours a [`Placement`] that names a worker.
    fn can_choose_worker(&self) -> bool {
        false
    }

    /// Reports that the worker failed a test which passes elsewhere.
    fn refute(&self, _worker: &str) {}
}

#[derive(Clone)]
pub(crate) enum Placement {
    /// The test's first attempt, on any worker.
    First,
    /// A later attempt, on any worker.
    Anywhere,
    Only(String),
    Avoid(String),
}

/// What a run may use beside this machine.
#[derive(Clone, Default)]
pub(crate) struct Backends {
    pub team_cache: Option<Arc<dyn PassStore>>,
    pub runner: Option<Arc<dyn RemoteRunner>>,
    /// Gives what has gone wrong with them since it was last called.
    pub take_warnings: Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>,
}
