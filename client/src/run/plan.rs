//! What a run is to do. It is settled before the run starts, and never changes.

use std::sync::Arc;
use std::time::Duration;

use floodlit_lit_compat::Test;
use floodlit_proto::{Attempt, Job, Shortcuts};
use floodlit_store::{Allowance, Key, Keys, Variables};
use floodlit_worker::Executor;

use super::streak::Outlook;
use crate::job::PlannedJob;
use crate::rules::Restriction;
use crate::{Selection, Store, affected, fresh_folders, history_id, remote};

/// A shorter test gains too little from running its lines side by side.
const WORTH_SPLITTING_SECONDS: f32 = 0.3;

/// A test that has never run may be worth splitting if its file is this large.
const LIKELY_SLOW_BYTES: u64 = 64 << 10;

/// In a run of fewer tests, a second attempt at each that is quicker than this is hardly noticed.
const SMALL_RUN: usize = 24;
const QUICK_SECONDS: f64 = 0.5;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub workers: usize,
    pub plain: bool,
    pub audit_percent: f64,
    pub update_tests: bool,
    pub max_failures: Option<usize>,
    pub max_time: Option<Duration>,
    /// Update lit's timing files.
    pub record_times: bool,
    /// The warnings of remote services become events as they come.
    pub shows_warnings: bool,
    /// The console shows the output of passes.
    pub shows_passes: bool,
    /// A report needs the output of passes, so it is kept until the end.
    pub reports_passes: bool,
}

pub struct RunPlan {
    pub(crate) selection: Selection,
    pub(crate) settings: Settings,
    pub(crate) services: Option<Arc<remote::Options>>,
    pub remote_modes: remote::Modes,
    pub(crate) store: Arc<Store>,
    /// Tests that run at once on this machine.
    pub(crate) slots: usize,
    /// Why reads cannot be observed here.
    pub(crate) unobservable: Option<String>,
    /// Set if other machines run the tests.
    pub(crate) platform_keys: Option<Keys>,
    pub(crate) plain_attempt: Attempt,
    /// For recording functions, and for comparing builds.
    pub(crate) allowance: Allowance,
}

impl RunPlan {
    pub(crate) fn new(
        store: Arc<Store>,
        executor: &Executor,
        mut selection: Selection,
        settings: Settings,
        services: Option<Arc<remote::Options>>,
    ) -> RunPlan {
        selection.read_history(&store);
        fresh_folders::add_to_roots(&mut selection);
        let platform = services.as_deref().and_then(remote::Options::platform_name);
        let observing = (!settings.plain).then(|| executor.can_observe());
        let run = fastrand::u64(..);
        RunPlan {
            allowance: affected::allowance(&selection, run),
            slots: Executor::slots_that_fit(settings.workers),
            unobservable: observing.and_then(Result::err),
            platform_keys: platform.map(|name| store.keys.for_platform(&name)),
            plain_attempt: Attempt {
                run,
                ..Attempt::default()
            },
            selection,
            settings,
            services,
            remote_modes: remote::Modes::default(),
            store,
        }
    }

    /// What the user should hear once, before the run.
    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        let slots = self.slots;
        if slots < self.settings.workers.min(self.selection.len()) {
            notices.push(format!(
                "running {slots} tests at once, since few files may be open (see ulimit -n)"
            ));
        }
        let mut rules = self.selection.rules().iter();
        if let Some(reason) = &self.unobservable
            && cfg!(any(target_os = "linux", windows))
            && self.store.results.is_some()
            && rules.any(|rules| !rules.config.cache.declared_inputs)
        {
            notices.push(format!(
                "nothing is cached, since what tests read cannot be observed: {reason}"
            ));
        }
        notices
    }

    pub(crate) fn test(&self, position: usize) -> &Test {
        &self.selection.discovery.tests[self.selection.chosen[position].index]
    }

    pub(super) fn outlook(&self, job: &PlannedJob) -> Outlook {
        let is_cheap = self.selection.len() < SMALL_RUN && job.expected_seconds < QUICK_SECONDS;
        match (job.past.failed, is_cheap) {
            (true, _) => Outlook::FailedLastTime,
            (_, true) => Outlook::CheapToRepeat,
            _ => Outlook::Usual,
        }
    }

    /// What explains a later change of the job's key.
    pub(crate) fn variables(&self, job: &PlannedJob) -> Variables {
        let keys = self
            .platform_keys
            .as_ref()
            .filter(|_| job.may_run_elsewhere);
        let keyed = self.selection.rules[job.suite].keyed(&job.job);
        keys.unwrap_or(&self.store.keys).variables(&keyed)
    }

    /// Whether the passes go to a team's cache, which needs the hash of each input.
    pub(crate) fn shares_passes(&self) -> bool {
        (self.services.as_ref()).is_some_and(|it| it.cache.is_some() && !it.read_only)
    }

    /// Every key under which this run, or one with other flags, may have stored a pass of the job.
    pub(crate) fn all_keys(&self, job: &PlannedJob) -> Vec<Key> {
        let rules = &self.selection.rules[job.suite];
        let (may_declare, keyed) = (rules.config.cache.declared_inputs, rules.keyed(&job.job));
        let mut all = Vec::new();
        for keys in self.platform_keys.iter().chain([&self.store.keys]) {
            all.push(keys.key(&keyed, &job.roots, false));
            all.extend(may_declare.then(|| keys.key(&keyed, &job.roots, true)));
        }
        all
    }

    /// A test that entered no changed code needs no new record of its functions, which would slow it.
    pub(crate) fn deferred_job(
        &self,
        position: usize,
        job: Job,
        expect_failure: bool,
    ) -> PlannedJob {
        let mut job = self.job(position, job, expect_failure);
        job.attempt.recording_milliseconds = 0;
        job
    }

    /// For what only the run itself finds out.
    pub(super) fn restrict(&self, job: &mut PlannedJob, restriction: Restriction) {
        (job.attempt, job.is_cached) = (self.plain_attempt, false);
        job.restriction = Some(restriction);
    }

    /// Jobs are planned one at a time, since all of a large suite's would fill the memory.
    pub(crate) fn job(&self, position: usize, job: Job, expect_failure: bool) -> PlannedJob {
        let (test, chosen) = (self.test(position), self.selection.chosen[position]);
        let (rules, past) = (&self.selection.rules[test.suite().id], chosen.past);
        let restriction = rules.restriction(test, &job, expect_failure, past);
        let (can_observe, has_cache) = (self.unobservable.is_none(), self.store.results.is_some());
        // An expected failure is observed only in order to be stored.
        let is_plain = self.settings.plain
            || restriction.is_some_and(|it| !it.allows_shortcuts())
            || !(job.format.is_empty() || can_observe && cfg!(target_os = "linux"))
            || expect_failure && !(can_observe && has_cache && restriction.is_none());
        let is_cached = (has_cache && !is_plain && restriction.is_none())
            && (can_observe || rules.config.cache.declared_inputs);
        let declares_inputs = is_cached && !can_observe;
        // What no cached pass can vouch for, no remote one can. Retries must keep the files of the
        // first try, and only this machine can make them plainly.
        let may_run_elsewhere = !is_plain
            && !expect_failure
            && job.format.is_empty()
            && job.retries == 0
            && !rules.is_local(test)
            && restriction != Some(Restriction::MarkedUncached);

        let groups = &self.selection.discovery.parallelism_groups;
        let mut attempt = self.plain_attempt;
        attempt.on_client = !is_plain;
        if !is_plain && expect_failure {
            // A shortcut would change its log. Its functions are not recorded, since a known bug
            // often depends on where code lies in memory.
            (attempt.observe, attempt.shortcuts) = (true, Some(Shortcuts::default()));
        } else if !is_plain {
            // A split try that fails would leave files of later lines for the retry.
            let has_lines = cfg!(target_os = "linux") && job.lines.len() > 1 && job.retries == 0;
            let is_slow = past.seconds > WORTH_SPLITTING_SECONDS;
            let is_large = || (test.file().metadata()).is_ok_and(|it| it.len() > LIKELY_SLOW_BYTES);
            let may_be_slow = || is_slow || past.seconds == 0.0 && is_large();
            attempt.observe = can_observe && (has_cache || has_lines && may_be_slow());
            if is_cached && self.selection.records_functions {
                let milliseconds = self.allowance.time.as_millis().try_into();
                attempt.recording_milliseconds = milliseconds.unwrap_or(u32::MAX).max(1);
            }
            // Each line would count against the limit of the test's parallelism group.
            let is_limited = (test.parallelism_group()).is_some_and(|it| groups.contains_key(it));
            attempt.shortcuts = Some(Shortcuts {
                checker: true,
                warm: true,
                no_bash: true,
                split: attempt.observe && has_lines && past.splittable && is_slow && !is_limited,
            });
        }
        let key_by = |keys: &Keys| keys.key(&rules.keyed(&job), &rules.roots, declares_inputs);
        let key = match expect_failure {
            true => key_by(&self.store.keys).of_expected_failure(),
            false => key_by(&self.store.keys),
        };
        let platform_keys = self.platform_keys.as_ref().filter(|_| may_run_elsewhere);
        PlannedJob {
            remote_key: platform_keys.map_or(key, key_by),
            job: Arc::new(job),
            expect_failure,
            attempt,
            restriction,
            is_cached,
            may_be_spared: self.selection.spares(test.suite().id),
            declares_inputs,
            may_run_elsewhere,
            key,
            roots: rules.roots.clone(),
            suite: test.suite().id,
            history_id: history_id(test),
            past,
            parallelism_group: test.parallelism_group().map(str::to_owned),
            expected_seconds: chosen.expected_seconds(),
        }
    }
}
