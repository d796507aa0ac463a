//! What lit prints on the console: a line or block per result, then the summary. The
//! explanation of failures and the names of running tests are floodlit's own.

mod digest;
mod display;
mod failed_attempts;
mod forecast;
mod histogram;
mod progress;
mod result;
mod running;
mod standings;
mod summary;

pub use digest::write_digest;
pub use display::Display;
pub use failed_attempts::write_passed_only_plainly;
pub use forecast::Forecast;
pub use histogram::write_histogram;
pub use running::{RunningTest, write_stopped};
pub use standings::write_standings;
pub use summary::write_summary;

use crate::TestRecord;

/// Which tests something is printed for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Level {
    Off,
    Failed,
    FailedOrFlaky,
    All,
}

impl Level {
    fn covers(self, test: &TestRecord) -> bool {
        let needed = if test.code.is_failure {
            Level::Failed
        } else if retries(test).is_some() {
            Level::FailedOrFlaky
        } else {
            Level::All
        };
        self >= needed
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub print_result_after: Level,
    pub test_output: Level,
    /// The most that `-v` or `-a` asked for. Before lit 22, no later flag took it back.
    pub most_output_asked: Level,
    /// lit's `-s` or `--progress-bar`.
    pub progress_bar: bool,
    /// `--no-progress-bar` was given.
    pub no_progress_bar: bool,
    /// The least seconds between two drawings of the terminal's bar.
    pub min_output_interval: f64,
    pub terse_summary: bool,
    /// Names of the codes, other than failures, whose tests the summary lists.
    pub shown_codes: Vec<String>,
    pub relative_paths: bool,
    pub lit_major: u32,
}

impl Options {
    /// Whether the output of a pass is printed under any lit.
    pub fn may_show_passes(&self) -> bool {
        self.test_output.max(self.most_output_asked) == Level::All
    }
}

impl Default for Options {
    /// What lit 23 does when given no flags.
    fn default() -> Options {
        Options {
            print_result_after: Level::All,
            test_output: Level::Off,
            most_output_asked: Level::Off,
            progress_bar: false,
            no_progress_bar: false,
            min_output_interval: 0.0,
            terse_summary: false,
            shown_codes: Vec::new(),
            relative_paths: false,
            lit_major: 23,
        }
    }
}

const LONG_RULE: &str = "********************";
const SHORT_RULE: &str = "**********";

/// `(made, allowed)`, if the test was tried more than once.
fn retries(test: &TestRecord) -> Option<(u32, u32)> {
    let attempts = test.details.as_ref()?.attempts;
    attempts.filter(|&(made, _)| made > 1)
}
