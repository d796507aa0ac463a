//! floodlit gives the verdicts of the real lit, and has none of its known faults.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod corners;
mod faults;
mod formats;
mod generated;
mod generator;
mod gtest_cases;
mod invocation;
mod logs;
mod pool;
mod processes;
mod reports;
mod updates;

use support::{Project, Ran};

/// The suite's results from the real lit and from floodlit, each starting from no output folder.
fn run_both(project: &Project, lit: &std::path::Path) -> (Ran, Ran) {
    let theirs = Ran::with_results(project.command(lit).args(["suite", "-j2"]));
    std::fs::remove_dir_all(project.path("out")).unwrap();
    let ours = project.run(&["--lit", lit.to_str().unwrap(), "-j2"]);
    (theirs, ours)
}
