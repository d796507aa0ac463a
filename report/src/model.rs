//! The data that every report is made from.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// One of lit's result codes, or one that a suite's own format made up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub name: Cow<'static, str>,
    pub label: Cow<'static, str>,
    pub is_failure: bool,
}

impl Code {
    pub const EXCLUDED: Code = Code::fixed("EXCLUDED", "Excluded", false);
    pub const SKIPPED: Code = Code::fixed("SKIPPED", "Skipped", false);
    pub const UNSUPPORTED: Code = Code::fixed("UNSUPPORTED", "Unsupported", false);
    pub const PASS: Code = Code::fixed("PASS", "Passed", false);
    pub const FLAKYPASS: Code = Code::fixed("FLAKYPASS", "Passed With Retry", false);
    pub const FIXED: Code = Code::fixed("FIXED", "Passed After Update", false);
    pub const XFAIL: Code = Code::fixed("XFAIL", "Expectedly Failed", false);
    pub const UNRESOLVED: Code = Code::fixed("UNRESOLVED", "Unresolved", true);
    pub const TIMEOUT: Code = Code::fixed("TIMEOUT", "Timed Out", true);
    pub const FAIL: Code = Code::fixed("FAIL", "Failed", true);
    pub const XPASS: Code = Code::fixed("XPASS", "Unexpectedly Passed", true);

    /// lit's own codes, in the order of its summary. Made-up codes follow them.
    pub const BUILT_IN: [Code; 11] = [
        Code::EXCLUDED,
        Code::SKIPPED,
        Code::UNSUPPORTED,
        Code::PASS,
        Code::FLAKYPASS,
        Code::FIXED,
        Code::XFAIL,
        Code::UNRESOLVED,
        Code::TIMEOUT,
        Code::FAIL,
        Code::XPASS,
    ];

    const fn fixed(name: &'static str, label: &'static str, is_failure: bool) -> Code {
        Code {
            name: Cow::Borrowed(name),
            label: Cow::Borrowed(label),
            is_failure,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Suite {
    pub name: String,
    /// Tells apart two suites of one name.
    pub id: usize,
    pub source_root: PathBuf,
}

/// One test's result. A run holds hundreds of thousands, so what is rare is boxed.
#[derive(Clone, Debug)]
pub struct TestRecord {
    pub suite: Arc<Suite>,
    /// The path in the suite, with `/` between its parts.
    pub path: Box<str>,
    pub code: Code,
    /// The deciding attempt's log, and then any that [`TestRecord::add_other_attempt`] added.
    pub output: Box<str>,
    /// Seconds. `None` for a test that did not run.
    pub elapsed: Option<f64>,
    /// Seconds since the Unix epoch.
    pub start: Option<f64>,
    /// Who ran the deciding attempt, and in which of its slots.
    pub worker: Arc<str>,
    pub slot: u32,
    pub cached: bool,
    pub shortcuts: Box<[&'static str]>,
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default)]
pub struct Details {
    /// `(made, allowed)`, for a test that was tried more than once.
    pub attempts: Option<(u32, u32)>,
    /// The `REQUIRES` items that an unsupported test lacks.
    pub missing_features: Vec<String>,
    /// The test's file, where that is not its path under the source root.
    pub file: Option<PathBuf>,
    /// What the updaters of `--update-tests` said, for each attempt.
    pub updater_outputs: Vec<Option<String>>,
    pub metrics: BTreeMap<String, Metric>,
    pub micro_results: Vec<MicroResult>,
    /// Processes that the test left behind, and that were killed.
    pub leaked: Vec<String>,
    /// This run or history has seen the test both pass and fail on the same inputs.
    /// On a pass, it means [`TestRecord::passed_only_plainly`].
    pub flaky: bool,
}

#[derive(Clone, Debug)]
pub struct Metric {
    /// As the console shows it.
    pub text: String,
    pub value: serde_json::Value,
}

#[derive(Clone, Debug)]
pub struct MicroResult {
    pub name: String,
    pub code: Code,
    pub output: String,
    pub elapsed: Option<f64>,
    pub start: Option<f64>,
    pub metrics: BTreeMap<String, Metric>,
}

impl TestRecord {
    /// A record of a test that did not run.
    pub fn new(suite: Arc<Suite>, path: impl Into<Box<str>>, code: Code) -> TestRecord {
        TestRecord {
            suite,
            path: path.into(),
            code,
            output: Box::default(),
            elapsed: None,
            start: None,
            worker: Arc::default(),
            slot: 0,
            cached: false,
            shortcuts: Box::default(),
            details: None,
        }
    }

    /// lit's name for the test: `SUITE :: PATH`.
    pub fn full_name(&self) -> String {
        format!("{} :: {}", self.suite.name, self.path)
    }

    pub fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }
}

/// A finished run.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub tests: &'a [&'a TestRecord],
    /// Seconds of wall time.
    pub elapsed: f64,
    /// The version of the lit that the run stood in for.
    pub lit_version: [u32; 3],
}

/// How JUnit, and the reports that count as it does, see a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Skipped,
    Failed,
}

impl Code {
    /// An expected failure is a pass, and a test that did not run is skipped.
    pub fn verdict(&self) -> Verdict {
        if self.is_failure {
            Verdict::Failed
        } else if matches!(&*self.name, "EXCLUDED" | "SKIPPED" | "UNSUPPORTED") {
            Verdict::Skipped
        } else {
            Verdict::Passed
        }
    }
}

impl TestRecord {
    /// The test's file. Relative to its suite where the suite's root is not known.
    pub fn file(&self) -> PathBuf {
        let file = self.details.as_ref().and_then(|d| d.file.clone());
        file.unwrap_or_else(|| self.suite.source_root.join(&*self.path))
    }

    pub fn is_flaky_failure(&self) -> bool {
        self.code.is_failure && self.details.as_ref().is_some_and(|d| d.flaky)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub passed: usize,
    pub skipped: usize,
    pub failed: usize,
}

impl Counts {
    pub fn of(tests: &[&TestRecord]) -> Counts {
        let mut counts = Counts::default();
        for test in tests {
            match test.code.verdict() {
                Verdict::Passed => counts.passed += 1,
                Verdict::Skipped => counts.skipped += 1,
                Verdict::Failed => counts.failed += 1,
            }
        }
        counts
    }
}
