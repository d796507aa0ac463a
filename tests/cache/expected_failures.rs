//! An expected failure is cached once the plain path has confirmed it.

use crate::fixture::NONE;
use crate::support::{BASH, Project};

fn expect_failure(project: &Project, command: &str) {
    project.write("suite/a.test", format!("XFAIL: *\nRUN: {command}\n"));
}

/// The code of the test `a`, and whether it came from the cache.
#[track_caller]
fn expect(project: &Project, flags: &[&str], code: &str, cached: bool) {
    let ran = project.run(flags);
    let test = ran.test("a");
    assert_eq!((&*test.code, test.cached), (code, cached), "{ran:?}");
}

/// The test fails while `Inputs` is the newer folder, and no evidence covers a folder's time.
fn project_that_depends_on_time() -> Project {
    let project = Project::new();
    project.write("suite/Inputs/data", "");
    project.write("suite/Other/data", "");
    project.set_time("suite/Inputs", 3000);
    project.set_time("suite/Other", 2000);
    project.test("a", &["test %S/Other -nt %S/Inputs"]);
    project
}

/// Adds `bin/attempt`, in which `$way` says whether it is being observed.
fn add_attempt(project: &Project, ending: &str) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let filters = status.lines().find(|it| it.starts_with("Seccomp_filters"));
    let filters = project.write("filters", filters.unwrap());
    let find_way = format!("grep -qxFf {} /proc/self/status", filters.display());
    let script = format!("if {find_way}; then way=plain; else way=observed; fi\n{ending}");
    project.script("bin/attempt", &script);
    expect_failure(project, "attempt %{root}");
}

#[test]
fn it_is_cached_with_its_log_until_an_input_changes() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        project.write("data", "broken");
        expect_failure(&project, "cat %{root}/data | grep mended");
        let (first, second) = (project.run(&[]), project.run(&[]));
        assert_eq!(second.expect_exit(0).executed(), NONE, "{first:?}");
        assert_eq!(second.test("a").code, "XFAIL");
        assert_eq!(second.test("a").output, first.test("a").output);
        let why = project.call(&["why", "suite"]).stdout;
        assert!(why.contains("it failed as expected"), "{why}");
        project.write("data", "mended");
        expect(&project, &[], "XPASS", false);
        expect(&project, &[], "XPASS", false);
    }
}

#[test]
fn it_never_answers_for_a_job_that_is_expected_to_pass() {
    let project = Project::new();
    expect_failure(&project, "false");
    expect(&project, &[], "XFAIL", false);
    expect(&project, &[], "XFAIL", true);
    expect(&project, &["--xfail-not=a.test"], "FAIL", false);
}

#[test]
fn a_pass_ends_it_however_the_test_was_run() {
    let xfail = "--xfail=a.test";
    let runs = [
        &[xfail, "--plain"][..],
        &[xfail, "--no-cache"],
        &[xfail, "--audit=100"],
        &[],
        &["--plain"],
    ];
    for flags in runs {
        let project = project_that_depends_on_time();
        expect(&project, &[xfail], "XFAIL", false);
        project.set_time("suite/Inputs", 1000);
        expect(&project, &[xfail], "XFAIL", true);
        let ran = project.run(flags);
        assert!(ran.test("a").code.ends_with("PASS"), "{ran:?}");
        let is_blamed = ran.stderr.contains("was cached as an expected failure");
        assert_eq!(is_blamed, flags.contains(&"--audit=100"), "{ran:?}");
        std::fs::remove_file(project.path("cache/history.sqlite")).unwrap();
        expect(&project, &[xfail], "XPASS", false);
    }
}

#[test]
fn being_observed_decides_nothing() {
    for (ending, code) in [
        ("test $way = plain", "XPASS"),
        ("test $way = observed", "XFAIL"),
        ("echo $way; false", "XFAIL"),
        ("test $way = plain && exit 1; exit 2", "XFAIL"),
    ] {
        let project = Project::new();
        add_attempt(&project, ending);
        expect(&project, &[], code, false);
        expect(&project, &[], code, false);
    }
}

#[test]
fn one_that_cannot_be_stored_is_not_run_twice_again() {
    let project = Project::new();
    add_attempt(&project, "echo $way >> $1/log; false");
    for _ in 0..3 {
        expect(&project, &[], "XFAIL", false);
    }
    assert_eq!(project.read("log"), "plain\nobserved\nplain\nplain\n");
}

#[test]
fn a_slow_one_is_not_run_twice() {
    let project = Project::new();
    add_attempt(&project, "echo $way >> $1/log; sleep 2; false");
    let ran = project.run(&[]);
    assert!(ran.stderr.contains("not worth a second attempt"), "{ran:?}");
    assert_eq!(project.read("log"), "plain\n");
}

#[test]
fn it_is_never_spared_by_function() {
    let project = Project::new();
    expect_failure(&project, "tool");
    for value in [1, 2] {
        let source =
            format!("int unused(void) {{ return {value}; }} int main(void) {{ return 1; }}");
        project.compile("bin/tool", &source, &[]);
        expect(&project, &["--affected"], "XFAIL", false);
        expect(&project, &["--affected"], "XFAIL", true);
    }
}
