//! JUnit XML, in lit's dialect.

mod merge;
mod read;
mod write;

pub use merge::JunitResults;
pub use read::{JunitError, JunitProblem};
pub use write::write_junit;

use crate::TestRecord;

/// The `type` of a `<failure>` that is known to be flaky, so that the mark survives a merge.
const FLAKY_TYPE: &str = "flaky";

/// The `type` of a `<flakyFailure>`. Other tools' retries have nothing to do with shortcuts.
const PASSED_ONLY_PLAINLY_TYPE: &str = "passed-only-without-shortcuts";

/// The `status` of a test case that passed by function.
const BY_FUNCTION_STATUS: &str = "by-function";

/// The name of a `<property>` that holds a note on the whole run.
const NOTE_PROPERTY: &str = "floodlit.note";

const EXCLUDED_REASON: &str = "Test not selected (--filter, --max-tests)";
const INTERRUPTED_REASON: &str = "User interrupt";
const MISSING_FEATURES: &str = "Missing required feature(s): ";

/// A test's name as JUnit spells it. Dots separate packages there, so lit replaces them.
pub(crate) struct JunitName<'a> {
    pub suite: String,
    /// Empty for a test at the top of its suite.
    pub directory: String,
    pub file: &'a str,
}

impl JunitName<'_> {
    pub fn of(test: &TestRecord) -> JunitName<'_> {
        let (directory, file) = test.path.rsplit_once('/').unwrap_or(("", &test.path));
        JunitName {
            suite: test.suite.name.replace('.', "-"),
            directory: directory.replace('.', "_"),
            file,
        }
    }

    /// The full name that the test has once it is read back from a JUnit file.
    pub fn full_name(&self) -> String {
        match self.directory.is_empty() || self.directory == self.suite {
            true => format!("{} :: {}", self.suite, self.file),
            false => format!("{} :: {}/{}", self.suite, self.directory, self.file),
        }
    }

    pub fn class(&self) -> String {
        match self.directory.as_str() {
            "" => format!("{0}.{0}", self.suite),
            directory => format!("{}.{directory}", self.suite),
        }
    }
}
