//! `--remote-cache`.

use std::fs;

use crate::buildbox::{BuildBox, suite_of, unused_address, url_of};
use crate::support::{Project, Ran};

/// As a CI job, which has no local cache.
fn job(project: &Project, cache: &BuildBox, flags: &[&str]) -> Ran {
    fs::remove_dir_all(project.path("cache")).ok();
    project.run(&[&["--remote-cache", &cache.url()], flags].concat())
}

#[test]
fn jobs_share_passes_but_not_failures_or_stale_ones() {
    let (project, cache) = (suite_of(3), BuildBox::cache());
    project.test("fails", &["false"]);
    let all = ["0", "1", "2", "fails"];
    let executed = |flags| job(&project, &cache, flags).executed().join(" ");
    assert_eq!(executed(&["--remote-read-only"]), all.join(" "));
    assert_eq!(executed(&[]), all.join(" "));
    assert_eq!(executed(&["--remote-read-only"]), "fails");
    assert_eq!(executed(&["--no-cache"]), all.join(" "));

    project.write("suite/Inputs/1b", "2");
    let ran = job(&project, &cache, &[]);
    assert_eq!(ran.executed(), ["1", "fails"]);
    assert_eq!(ran.test("1").code, "FAIL");
}

#[test]
fn evicted_passes_are_stored_again() {
    let (project, cache) = (suite_of(2), BuildBox::cache());
    job(&project, &cache, &[]).expect_exit(0);
    cache.empty_store();
    let ran = job(&project, &cache, &[]);
    assert_eq!((ran.executed().len(), &*ran.stderr), (2, ""));
    assert!(job(&project, &cache, &[]).executed().is_empty());
}

#[test]
fn a_cache_that_is_down_costs_one_warning() {
    let ran = suite_of(3).run(&["--remote-cache", &url_of(unused_address())]);
    assert_eq!(ran.expect_exit(0).executed().len(), 3);
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    assert!(ran.stderr.contains("warning: going on without the cache"));
}
