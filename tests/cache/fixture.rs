//! Steps that several kinds of test share.

use crate::support::{Project, Ran, real_lit};

pub const NONE: [&str; 0] = [];

/// Adds a test that nothing affects, and runs until all is cached.
#[track_caller]
pub fn fill_cache(project: &Project) {
    project.test("bystander", &["cat %s"]);
    let first = project.run(&[]);
    first.expect_exit(0);
    assert_eq!(first.executed().len(), first.tests.len());
    if !project.run(&[]).expect_exit(0).executed().is_empty() {
        panic!("{}", project.call(&["why", "suite"]).stdout);
    }
}

/// A test that failed last time has passed plainly, so it takes one more run to be cached.
#[track_caller]
pub fn cache_mended_tests(project: &Project) {
    project.run(&["-j1"]).expect_exit(0);
    assert_eq!(project.run(&[]).executed(), NONE);
}

/// The next run executes just these tests, and they fail.
#[track_caller]
pub fn expect_failing(project: &Project, names: &[&str]) {
    let ran = project.run(&[]);
    assert_eq!(ran.executed(), names);
    for name in names {
        assert_eq!(ran.test(name).code, "FAIL", "{name}");
    }
}

/// The one that runs lit. The one on `PATH` may be a slow wrapper.
pub fn python() -> String {
    real_lit().with_file_name("python3").display().to_string()
}

pub fn warnings(ran: &Ran) -> usize {
    ran.stderr.matches("warning:").count()
}
