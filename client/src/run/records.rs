//! Turns what became of a test into the record that reports are made from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use floodlit_lit_compat::format::FormatResult;
use floodlit_lit_compat::gtest::{self, Shard};
use floodlit_lit_compat::{Decided, Discovery, PythonMetric, PythonResult, ResultCode, Test};
use floodlit_proto::{Verdict, text};
use floodlit_report::{Code, Metric, MicroResult, OtherAttempt, Suite, TestRecord};

use super::lifecycle::Finding;
use super::recording::Decision;
use crate::affected::Effect;
use crate::job::{PlannedJob, Source};

/// All that a run keeps of a test that has its verdict.
pub(super) struct Conclusion {
    pub record: TestRecord,
    /// What takes the place of a GoogleTest shard once it has been shown.
    pub cases: Option<Vec<TestRecord>>,
    /// How long the test takes, where that is not how long this run spent on it.
    pub usual_seconds: Option<f64>,
    pub finding: Finding,
    pub other_attempts: Vec<OtherAttempt>,
}

impl Conclusion {
    /// Whether it both passed and failed in this run.
    pub fn is_flaky(&self) -> bool {
        self.record.code == Code::FLAKYPASS || self.finding == Finding::Flaky
    }
}

impl From<TestRecord> for Conclusion {
    fn from(record: TestRecord) -> Conclusion {
        Conclusion {
            record,
            cases: None,
            usual_seconds: None,
            finding: Finding::Nothing,
            other_attempts: Vec::new(),
        }
    }
}

pub(super) struct Records {
    /// By id.
    suites: Vec<Arc<Suite>>,
    xpass_is_failure: bool,
    local_worker: Arc<str>,
}

impl Records {
    pub fn new(discovery: &Discovery) -> Records {
        let suites = discovery.suites.iter().map(|suite| Suite {
            name: text::display(&suite.name).into_owned(),
            id: suite.id,
            source_root: suite.source_root.clone(),
        });
        Records {
            suites: suites.map(Arc::new).collect(),
            xpass_is_failure: discovery.xpass_is_failure,
            local_worker: "local".into(),
        }
    }

    pub fn bare(&self, test: &Test, code: Code) -> TestRecord {
        let suite = Arc::clone(&self.suites[test.suite().id]);
        let mut record = TestRecord::new(suite, text::display(test.path()), code);
        record.worker = Arc::clone(&self.local_worker);
        if test.is_gtest_shard() {
            record.details_mut().file = Some(test.file());
        }
        record
    }

    pub fn unresolved(&self, test: &Test, reason: &str) -> TestRecord {
        self.with_output(test, "UNRESOLVED", reason)
    }

    pub fn decided(&self, test: &Test, decided: Decided) -> TestRecord {
        let mut record = self.with_output(test, decided.code, &decided.output);
        if !decided.missing_features.is_empty() {
            record.details_mut().missing_features = decided.missing_features;
        }
        record
    }

    pub fn executed(&self, test: &Test, job: &PlannedJob, decision: &Decision) -> Conclusion {
        let (decider, finding) = (decision.decider(), decision.finding);
        let (outcome, expect_failure) = (&decider.outcome, job.expect_failure);
        let code = match outcome.verdict() {
            Verdict::Pass if outcome.attempts > 1 => "FLAKYPASS",
            Verdict::Pass if expect_failure => "XPASS",
            Verdict::Pass => "PASS",
            Verdict::Fail if expect_failure => "XFAIL",
            Verdict::Fail => "FAIL",
            Verdict::Timeout => "TIMEOUT",
            Verdict::Unresolved | Verdict::Aborted => "UNRESOLVED",
        };
        let mut record = match FormatResult::of(outcome).filter(|_| job.has_format()) {
            Some(FormatResult { mut result, .. }) => {
                result.output.clone_from(&outcome.output);
                let mut record = self.python(test, result).record;
                (record.start, record.elapsed) = (None, None);
                record
            }
            None => self.with_output(test, code, &outcome.output),
        };
        record.shortcuts = outcome.used.unwrap_or_default().names().collect();
        // A stored pass, and an attempt that was aborted before it started, have no start.
        if outcome.start_seconds > 0.0 {
            record.start = Some(outcome.start_seconds);
            record.elapsed = Some(outcome.elapsed_seconds);
        }
        if outcome.attempts > 1 && !job.has_format() {
            record.details_mut().attempts = Some((outcome.attempts, job.job.retries + 1));
        }
        match &decider.source {
            Source::ThisMachine | Source::LocalCache { .. } => {}
            Source::TeamCache { name } => record.worker = Arc::clone(name),
            Source::Worker { name, slot } => {
                (record.worker, record.slot) = (Arc::clone(name), *slot);
                record.shortcuts = [&*record.shortcuts, &["remote"]].concat().into();
            }
        }
        record.cached = decider.is_cached() && record.code != Code::UNSUPPORTED;
        if decider.is_by_function && record.cached {
            record.mark_by_function();
        }
        let shard = (test.is_gtest_shard()).then(|| gtest::finish(test, &job.job, outcome));
        let mut cases = shard.map(|shard| self.unpack_shard(&mut record, shard));
        add_remarks(&mut record, job, decision);
        if let Some(cases) = &mut cases {
            // The cases take the shard's place in reports, so one of them carries its remarks.
            let rank = |it: &&mut TestRecord| (!it.code.is_failure, it.code != Code::PASS);
            match cases.iter_mut().min_by_key(rank) {
                Some(case) => add_remarks(case, job, decision),
                None => cases.extend(decision.passed_only_plainly().then(|| record.clone())),
            }
        }
        let others = (decision.attempts.iter())
            .filter(|it| !std::ptr::eq(*it, decider) && it.outcome.start_seconds > 0.0);
        let other_attempts = others.map(|attempt| {
            let (worker, slot) = match &attempt.source {
                Source::Worker { name, slot } => (Arc::clone(name), *slot),
                _ => (Arc::clone(&self.local_worker), 0),
            };
            OtherAttempt {
                test: record.full_name(),
                worker,
                slot,
                start: attempt.outcome.start_seconds,
                elapsed: attempt.outcome.elapsed_seconds,
            }
        });
        Conclusion {
            other_attempts: other_attempts.collect(),
            usual_seconds: decider.is_cached().then_some(outcome.elapsed_seconds),
            cases,
            finding,
            record,
        }
    }

    /// Names the slot of this machine, in the records that no worker gave.
    pub fn set_slot(&self, conclusion: &mut Conclusion, slot: u32) {
        for attempt in &mut conclusion.other_attempts {
            if Arc::ptr_eq(&attempt.worker, &self.local_worker) {
                attempt.slot = slot;
            }
        }
        let cases = conclusion.cases.iter_mut().flatten();
        let records = cases.chain([&mut conclusion.record]);
        let local = records.filter(|it| Arc::ptr_eq(&it.worker, &self.local_worker));
        local.for_each(|record| record.slot = slot);
    }

    pub fn python(&self, test: &Test, result: PythonResult) -> Conclusion {
        let shard = (test.is_gtest_shard()).then(|| gtest::finish_python(test, &result));
        let mut record = self.bare(test, python_code(result.code));
        record.output = text::display(&result.output).into();
        (record.start, record.elapsed) = (Some(result.start), Some(result.elapsed));
        let micro = |(name, result): (String, PythonResult)| MicroResult {
            name,
            code: python_code(result.code),
            output: result.output,
            elapsed: Some(result.elapsed),
            start: Some(result.start),
            metrics: metrics(result.metrics),
        };
        let details = record.details_mut();
        details.attempts = (result.attempts > 1).then_some((result.attempts, result.max_attempts));
        details.missing_features = result.missing_features;
        details.file = Some(test.file());
        details.updater_outputs = result.updater_outputs;
        details.metrics = metrics(result.metrics);
        details.micro_results = result.micro_results.into_iter().map(micro).collect();
        Conclusion {
            cases: shard.map(|shard| self.unpack_shard(&mut record, shard)),
            ..record.into()
        }
    }

    /// Gives `record` the shard's result. Returns what takes its place in summaries and reports.
    fn unpack_shard(&self, record: &mut TestRecord, shard: Shard) -> Vec<TestRecord> {
        record.code = self.code(shard.code);
        record.output = text::display(&shard.output).into();
        let now = || UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let mut start = record.start.unwrap_or_else(now);
        let mut unpacked = Vec::new();
        for case in shard.cases {
            let code = self.code(case.code);
            let mut entry = TestRecord::new(Arc::clone(&record.suite), case.path, code);
            entry.output = text::display(&case.output).into();
            (entry.start, entry.elapsed) = (Some(start), Some(case.elapsed));
            (entry.worker, entry.slot) = (Arc::clone(&record.worker), record.slot);
            (entry.cached, entry.shortcuts) = (record.cached, record.shortcuts.clone());
            entry.details_mut().file = Some(record.file());
            start += case.elapsed;
            unpacked.push(entry);
        }
        unpacked.extend(shard.keep_shard.then(|| record.clone()));
        unpacked
    }

    fn with_output(&self, test: &Test, code: &str, output: &str) -> TestRecord {
        let mut record = self.bare(test, self.code(code));
        record.output = text::display(output).into();
        record
    }

    fn code(&self, name: &str) -> Code {
        let code = Code::BUILT_IN.into_iter().find(|code| code.name == name);
        let mut code = code.unwrap_or(Code::UNRESOLVED);
        code.is_failure &= self.xpass_is_failure || code != Code::XPASS;
        code
    }
}

/// Adds what the attempts showed beside the verdict.
fn add_remarks(record: &mut TestRecord, job: &PlannedJob, decision: &Decision) {
    let leaked = &decision.decider().outcome.leaked;
    if !leaked.is_empty() {
        record.details_mut().leaked = leaked.clone();
    }
    let is_flaky = decision.finding == Finding::Flaky || job.past.flaky;
    if decision.passed_only_plainly() || record.code.is_failure && is_flaky {
        record.details_mut().flaky = true;
    }
    add_other_attempts(record, decision);
    let effect = decision.effect.as_ref().filter(|_| record.code.is_failure);
    if decision.is_miss() {
        record.mark_missed();
    } else if let Some(names) = effect.map(Effect::names).filter(|it| !it.is_empty()) {
        record.add_changed_functions(&names);
    }
}

/// Adds the log of each attempt that did not pass, unless it says what the deciding one says.
fn add_other_attempts(record: &mut TestRecord, decision: &Decision) {
    let mut shown = vec![decision.decider()];
    for (attempt, number) in decision.attempts.iter().zip(1..) {
        let ending = match attempt.outcome.verdict() {
            Verdict::Pass => continue,
            Verdict::Aborted if record.code.is_failure => continue,
            Verdict::Aborted => "was aborted",
            Verdict::Timeout => "timed out",
            Verdict::Fail | Verdict::Unresolved => "failed",
        };
        if !shown.iter().any(|it| it.ended_as(attempt)) {
            let way = match &attempt.source {
                Source::Worker { name, .. } => format!("on {name}"),
                _ if attempt.is_cached() => "from the cache".to_owned(),
                _ => "with shortcuts".to_owned(),
            };
            let log = text::display(&attempt.outcome.output);
            record.add_other_attempt(&format!("Attempt {number}, {way}, {ending}"), &log);
            shown.push(attempt);
        }
    }
}

fn python_code(code: ResultCode) -> Code {
    Code {
        name: code.name.into(),
        label: code.label.into(),
        is_failure: code.is_failure,
    }
}

fn metrics(metrics: Vec<PythonMetric>) -> BTreeMap<String, Metric> {
    let named = |PythonMetric { name, text, value }| (name, Metric { text, value });
    metrics.into_iter().map(named).collect()
}
