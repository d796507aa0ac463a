//! The results of a run, with each selected test in them exactly once.

use std::collections::BTreeMap;
use std::fs;

use floodlit_lit_compat::times::Times;
use floodlit_proto::text;
use floodlit_report::{Code, TestRecord};

use super::lifecycle::Finding;
use super::plan::RunPlan;
use super::records::{Conclusion, Records};

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    MaxFailures,
    MaxTime,
    Interrupted,
    /// A fault of floodlit's left tests without a result.
    LostTests,
}

/// What the shortcuts did.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub passes: usize,
    pub cached: usize,
    /// They failed or were aborted with shortcuts, and then passed plainly.
    pub passed_only_plainly: usize,
    pub audited: usize,
    /// Full names of the tests that failed their audit.
    pub disagreements: Vec<String>,
}

pub struct Finished {
    /// The selected tests in their order, then those that were not selected.
    pub records: Vec<TestRecord>,
    /// How many of `records` were selected.
    pub selected: usize,
    pub elapsed: f64,
    pub ending: Ending,
    pub tally: Tally,
    /// What went wrong, and changed no verdict.
    pub warnings: Vec<String>,
}

pub(super) struct Ledger<'a> {
    plan: &'a RunPlan,
    /// By position in the selection.
    records: Vec<Option<TestRecord>>,
    usual_seconds: Vec<f32>,
    unpacked: BTreeMap<usize, Vec<TestRecord>>,
    count: usize,
    pub failures: usize,
    tally: Tally,
}

impl<'a> Ledger<'a> {
    pub fn new(plan: &'a RunPlan) -> Self {
        let selected = plan.selection.len();
        Ledger {
            plan,
            records: vec![None; selected],
            usual_seconds: vec![0.0; selected],
            unpacked: BTreeMap::new(),
            count: 0,
            failures: 0,
            tally: Tally::default(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.count == self.records.len()
    }

    pub fn enter(&mut self, position: usize, conclusion: Conclusion) {
        let mut record = conclusion.record;
        let tally = &mut self.tally;
        match conclusion.finding {
            Finding::AuditAgreed => tally.audited += 1,
            Finding::AuditDisagreed => {
                tally.audited += 1;
                tally.disagreements.push(record.full_name());
            }
            _ => {}
        }
        tally.passed_only_plainly += usize::from(record.passed_only_plainly());
        let reported = (conclusion.cases.as_deref()).unwrap_or(std::slice::from_ref(&record));
        for pass in reported.iter().filter(|it| it.code == Code::PASS) {
            tally.passes += 1;
            tally.cached += usize::from(pass.cached);
        }
        let needs_output = self.plan.settings.reports_passes || record.passed_only_plainly();
        if record.code == Code::PASS && !needs_output {
            record.output = Box::default();
        }
        self.failures += usize::from(record.code.is_failure);
        let seconds = conclusion.usual_seconds.or(record.elapsed);
        self.usual_seconds[position] = seconds.unwrap_or_default() as f32;
        (self.unpacked).extend(conclusion.cases.map(|cases| (position, cases)));
        self.count += usize::from(self.records[position].replace(record).is_none());
    }

    /// Updates lit's timing files. Returns a warning for each that could not be written.
    fn record_times(&self) -> Vec<String> {
        let suites = &self.plan.selection.discovery.suites;
        let mut positions_by_suite = vec![Vec::new(); suites.len()];
        for (position, record) in self.records.iter().enumerate() {
            if let Some(record) = record {
                positions_by_suite[record.suite.id].push((position, record.code.is_failure));
            }
        }
        let mut warnings = Vec::new();
        for (suite, positions) in suites.iter().zip(positions_by_suite) {
            if positions.is_empty() {
                continue;
            }
            let mut times = Times::read(suite);
            for (position, failed) in positions {
                let seconds = self.usual_seconds[position].into();
                times.set(self.plan.test(position).path(), seconds, failed);
            }
            let written = fs::create_dir_all(&suite.exec_root).and_then(|()| times.write(suite));
            if let Err(error) = written {
                let folder = text::from_os(&suite.exec_root);
                warnings.push(format!("cannot save the tests' times in {folder}: {error}"));
            }
        }
        warnings
    }

    /// Tests without a result are skipped.
    pub fn close(self, maker: &Records, ending: Ending, elapsed: f64) -> Finished {
        let warnings = (self.plan.settings.record_times).then(|| self.record_times());
        let skipped = |position| maker.bare(self.plan.test(position), Code::SKIPPED);
        let mut records: Vec<TestRecord> = (self.records.into_iter().enumerate())
            .filter(|(position, _)| !self.unpacked.contains_key(position))
            .map(|(position, record)| record.unwrap_or_else(|| skipped(position)))
            .collect();
        records.extend(self.unpacked.into_values().flatten());
        let selected = records.len();

        let tests = &self.plan.selection.discovery.tests;
        let mut is_selected = vec![false; tests.len()];
        for chosen in &self.plan.selection.chosen {
            is_selected[chosen.index] = true;
        }
        // lit cannot name the cases of a shard that did not run, and leaves the shard out.
        let excluded = (tests.iter().zip(is_selected))
            .filter(|(test, is_selected)| !is_selected && !test.is_gtest_shard());
        records.extend(excluded.map(|(test, _)| maker.bare(test, Code::EXCLUDED)));
        Finished {
            records,
            selected,
            elapsed,
            ending,
            tally: self.tally,
            warnings: warnings.unwrap_or_default(),
        }
    }
}
