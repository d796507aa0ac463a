//! lit's `--show-suites`, `--show-tests` and `--show-used-features`, which take the place of a run.

use std::collections::BTreeSet;
use std::fmt::Write;

use floodlit_lit_compat::{Discovery, Suite, Test};

use crate::Failure;

#[derive(clap::Args)]
pub struct ShowFlags {
    /// Print the suites that are found, and run nothing
    #[arg(long)]
    show_suites: bool,
    /// Print the tests that are found, and run nothing
    #[arg(long)]
    show_tests: bool,
    /// Print the features that tests name, and run nothing
    #[arg(long)]
    show_used_features: bool,
}

impl ShowFlags {
    pub fn any(&self) -> bool {
        self.show_suites || self.show_tests || self.show_used_features
    }

    pub fn text(&self, discovery: &Discovery) -> Result<String, Failure> {
        if !self.show_suites && !self.show_tests {
            return used_features(&discovery.tests);
        }
        let mut tests: Vec<&Test> = discovery.tests.iter().collect();
        tests.sort_by(|a, b| {
            let by_suite = (&a.suite().name, a.suite().id).cmp(&(&b.suite().name, b.suite().id));
            by_suite.then_with(|| a.path().split('/').cmp(b.path().split('/')))
        });
        let mut text = String::new();
        if self.show_suites {
            text += "-- Test Suites --\n";
            for members in tests.chunk_by(|a, b| a.suite().id == b.suite().id) {
                text += &describe_suite(members[0].suite(), members.len());
            }
        }
        if self.show_tests {
            text += "-- Available Tests --\n";
            for test in tests {
                let _ = writeln!(text, "  {}", test.full_name());
            }
        }
        Ok(text)
    }
}

fn describe_suite(suite: &Suite, count: usize) -> String {
    let mut pairs: Vec<_> = suite.substitutions.iter().collect();
    pairs.sort();
    let pairs: Vec<String> = pairs.iter().map(|(a, b)| format!("{a} => {b}")).collect();
    let heading = "    Available Substitutions: ";
    let next_line = format!("\n{}", " ".repeat(heading.len()));
    let lines = [
        format!("  {} - {count} tests", suite.name),
        format!("    Source Root: {}", suite.source_root.display()),
        format!("    Exec Root  : {}", suite.exec_root.display()),
        format!("    Available Features: {}", suite.features.join(" ")),
        format!("{heading}{}\n", pairs.join(&next_line)),
    ];
    lines.join("\n")
}

fn used_features(tests: &[Test]) -> Result<String, Failure> {
    let mut used = BTreeSet::new();
    for test in tests {
        used.extend(test.used_features().map_err(Failure::usage)?);
    }
    Ok(Vec::from_iter(used).join(" ") + "\n")
}
