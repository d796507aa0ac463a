//! No failed attempt is forgotten.

use crate::fixture::fill_cache;
use crate::support::Project;

/// The test fails once `Inputs` has been touched, and no evidence covers a folder's time.
fn project_with_bad_pass() -> Project {
    let project = Project::new();
    project.write("suite/Inputs/data", "");
    project.write("suite/Newer/data", "");
    project.set_time("suite/Inputs", 1000);
    project.test("a", &["test %S/Newer -nt %S/Inputs"]);
    project.set_time("suite/Newer", 2000);
    fill_cache(&project);
    project.set_time("suite/Inputs", 3000);
    assert!(project.run(&[]).test("a").cached);
    project
}

#[test]
fn a_failure_ends_the_stored_passes_however_the_test_was_run() {
    for flag in ["--plain", "--no-cache", "--audit=100", "--xfail=a.test"] {
        let project = project_with_bad_pass();
        assert_ne!(project.run(&[flag]).test("a").code, "PASS");
        std::fs::remove_file(project.path("cache/history.sqlite")).unwrap();
        let ran = project.run(&[]);
        assert_eq!(ran.test("a").code, "FAIL", "{flag}");
        assert!(ran.test("bystander").cached, "{flag}");
    }
}

#[test]
fn a_failure_ends_the_stored_passes_though_the_run_stops_before_it_is_confirmed() {
    let project = Project::new();
    project.write("suite/Inputs/data", "");
    project.write("suite/Newer/data", "");
    project.set_time("suite/Inputs", 1000);
    let fail = "{ echo >> $1/log; test $(wc -l < $1/log) = 1 || sleep 60; false; }";
    project.script(
        "bin/check",
        &format!("test $2/Newer -nt $2/Inputs || {fail}"),
    );
    project.test("a", &["check %{root} %S"]);
    fill_cache(&project);
    project.set_time("suite/Newer", 500);
    let stopped = project.run(&["--no-cache", "--max-time=2"]);
    assert!(stopped.stdout.contains("Skipped: 1"), "{}", stopped.stdout);
    project.set_time("suite/Newer", 2000);
    assert_eq!(project.run(&[]).executed(), ["a"]);
}

#[test]
fn a_failure_under_another_key_keeps_the_test_from_the_cache() {
    let project = project_with_bad_pass();
    project.run(&["--timeout=100"]).expect_exit(1);
    assert_eq!(project.run(&[]).test("a").code, "FAIL");
}
