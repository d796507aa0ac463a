//! One set of results from the JUnit files of many shards.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::JunitName;
use super::read::{JunitError, JunitProblem, parse};
use crate::{Code, Note, Run, Standing, TestRecord, Verdict};

const MOST_NOTES: usize = 16;

/// JUnit keeps less than a run knows: every failure reads as `FAIL`, every kind of pass as `PASS`,
/// and start times and workers are lost.
#[derive(Debug, Default)]
pub struct JunitResults {
    pub tests: Vec<TestRecord>,
    /// The longest of the files' times, as shards run side by side.
    pub elapsed: f64,
    /// How many results were for a test that another file had also run. The worse one is kept.
    pub repeated: usize,
    /// Where each name is in `tests`. Two suites of one name can each hold a test of one name,
    /// so the key also says which of its file's namesakes a test is.
    positions: HashMap<(String, usize), usize>,
    notes: Vec<Note>,
    standings: HashMap<String, Standing>,
}

impl JunitResults {
    /// Fails if any file is missing, cut off or not JUnit.
    pub fn read_files(files: &[impl AsRef<Path>]) -> Result<JunitResults, JunitError> {
        let mut results = JunitResults::default();
        for file in files {
            let bytes = std::fs::read(file).map_err(|error| JunitError {
                file: file.as_ref().into(),
                problem: JunitProblem::Unreadable(error),
            })?;
            results.add(file.as_ref(), &bytes)?;
        }
        Ok(results)
    }

    /// Merges in one file's bytes, in UTF-8 or UTF-16. `file` only names it in errors.
    pub fn add(&mut self, file: &Path, bytes: &[u8]) -> Result<(), JunitError> {
        let document = parse(bytes).map_err(|problem| JunitError {
            file: file.into(),
            problem,
        })?;
        self.elapsed = self.elapsed.max(document.elapsed);
        for note in document.notes {
            if !self.notes.contains(&note) && self.notes.len() < MOST_NOTES {
                self.notes.push(note);
            }
        }
        for (name, standing) in document.standings {
            if !self.standings.get(&name).is_some_and(Standing::is_new) {
                self.standings.insert(name, standing);
            }
        }
        let mut namesakes: HashMap<String, usize> = HashMap::with_capacity(document.tests.len());
        for test in document.tests {
            let name = test.full_name();
            let namesake = namesakes.entry(name.clone()).or_default();
            *namesake += 1;
            match self.positions.entry((name, *namesake)) {
                Entry::Vacant(entry) => {
                    entry.insert(self.tests.len());
                    self.tests.push(test);
                }
                Entry::Occupied(entry) => {
                    let kept = &mut self.tests[*entry.get()];
                    let ran = |test: &TestRecord| test.code.verdict() != Verdict::Skipped;
                    self.repeated += usize::from(ran(kept) && ran(&test));
                    if weight(&test) > weight(kept) {
                        *kept = test;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// For [`Review::standings`](crate::Review::standings).
    pub fn standings(&self) -> &HashMap<String, Standing> {
        &self.standings
    }

    /// What the files have for a test of another run. `None` if they skipped it, or have two of its name.
    pub fn result_of(&self, test: &TestRecord) -> Option<&TestRecord> {
        let name = JunitName::of(test).full_name();
        let is_ambiguous = self.positions.contains_key(&(name.clone(), 2));
        let found = &self.tests[*self.positions.get(&(name, 1))?];
        (!is_ambiguous && found.code.verdict() != Verdict::Skipped).then_some(found)
    }

    /// For [`PageOptions::baseline_failures`](crate::PageOptions::baseline_failures).
    pub fn failure_names(&self) -> HashSet<String> {
        let failures = self.tests.iter().filter(|test| test.code.is_failure);
        failures.map(TestRecord::full_name).collect()
    }

    /// Lends the results to `report` as a run of the newest lit.
    pub fn with_run<T>(&self, report: impl FnOnce(Run) -> T) -> T {
        let tests: Vec<&TestRecord> = self.tests.iter().collect();
        report(Run {
            tests: &tests,
            elapsed: self.elapsed,
            lit_version: [23, 0, 0],
        })
    }
}

/// A shard lists the tests that its filter left to others, so any real result outweighs that.
fn weight(test: &TestRecord) -> u8 {
    let code = &test.code;
    match code.verdict() {
        Verdict::Skipped if *code == Code::EXCLUDED => 0,
        Verdict::Skipped if *code == Code::SKIPPED => 1,
        Verdict::Skipped => 2,
        Verdict::Passed if !test.passed_only_plainly() => 3,
        Verdict::Passed => 4,
        Verdict::Failed => 5,
    }
}
