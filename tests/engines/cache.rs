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

#[test]
fn why_asks_the_teams_cache_and_a_pass_on_a_large_file_reaches_it() {
    let (project, cache) = (suite_of(1), BuildBox::cache());
    let large = fs::File::create(project.path("large")).unwrap();
    large.set_len(64 << 20).unwrap();
    project.test("0", &["head -c1 %{root}/large"]);
    let why = || {
        project
            .call(&["why", "suite", "--remote-cache", &cache.url()])
            .stdout
    };
    assert!(
        why().contains("would run\n  the team's cache has no pass"),
        "{}",
        why()
    );
    job(&project, &cache, &[]).expect_exit(0);
    fs::remove_dir_all(project.path("cache")).unwrap();
    large.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(
        why().contains("cached\n  the team's cache has a pass"),
        "{}",
        why()
    );
    assert!(job(&project, &cache, &[]).executed().is_empty());
}
