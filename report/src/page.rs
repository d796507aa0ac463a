//! What the reports for reviewers share.

use std::collections::{HashMap, HashSet};

use crate::text::{counted, one_line};
use crate::{Checkout, Code, Run};

/// A size limit for a GitHub comment: its 65,536 characters, less room for a hidden marker.
pub const COMMENT_SIZE_LIMIT: usize = 65_000;

/// The most that GitHub Actions takes for one step's summary.
pub const STEP_SUMMARY_SIZE_LIMIT: usize = 1024 * 1024;

#[derive(Clone, Debug, Default)]
pub struct PageOptions {
    pub title: Option<String>,
    /// The most bytes that the markdown may take. The counts are written even if they take more.
    pub size_limit: Option<usize>,
    /// Full names of the tests that already fail on the base branch, as lit or JUnit spells them.
    pub baseline_failures: HashSet<String>,
    /// Without it, paths are as the logs give them, and no update command is shown.
    pub checkout: Checkout,
    /// What runs a test when its path is added. `floodlit -v` by default. If it is floodlit, the
    /// other commands that are suggested get its flags.
    pub run_command: Option<String>,
    /// By suite id, the folder through which the command reaches that suite's tests, such as one
    /// in a build tree. Without it, the command gets the test's file.
    pub suite_folders: HashMap<usize, String>,
}

impl PageOptions {
    pub(crate) fn title(&self) -> String {
        one_line(self.title.as_deref().unwrap_or("Test Results"), 200)
    }
}

/// Tests that a run never reached count as skipped, which alone would look like a clean run.
pub(crate) fn stopped_early_warning(run: Run) -> Option<String> {
    let unreached = run.tests.iter().filter(|test| test.code == Code::SKIPPED);
    let count = unreached.count();
    let tests = counted(count, "selected test");
    (count > 0).then(|| format!("The run stopped early: {tests} did not run."))
}
