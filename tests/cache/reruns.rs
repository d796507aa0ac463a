//! A shortcut never changes a verdict: the plain path has the last word.

use crate::support::Project;

/// Adds `bin/attempt`, which logs whether it is being observed, and sets `$count` and `$way`.
/// An observed attempt has one seccomp filter more than this process.
fn project_with(ending: &str) -> Project {
    let project = Project::new();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let filters = status.lines().find(|it| it.starts_with("Seccomp_filters"));
    project.write("filters", filters.unwrap());
    let root = project.root().display();
    let script = format!(
        "if grep -qxFf {root}/filters /proc/self/status; then way=plain; else way=fast; fi
         [ -n \"$QUIET\" ] || echo $way >> {root}/log
         count=$(cat {root}/log | wc -l)
         echo \"attempt $count is $way\"
         {ending}"
    );
    project.script("bin/attempt", &script);
    project.test("a", &["attempt"]);
    project
}

fn attempts(project: &Project) -> String {
    project.read("log").trim().replace('\n', " ")
}

#[test]
fn a_failure_is_confirmed_plainly_and_shows_the_plain_output() {
    let project = project_with("exit 1");
    let ran = project.run(&[]);
    assert_eq!(attempts(&project), "fast plain");
    assert!(
        ran.expect_exit(1)
            .test("a")
            .output
            .contains("attempt 2 is plain")
    );
    assert!(ran.test("a").shortcuts.is_empty());
}

#[test]
fn a_test_that_failed_last_time_runs_once() {
    let project = project_with("[ $count -gt 3 ]");
    for exit_code in [1, 1, 0, 0] {
        project.run(&[]).expect_exit(exit_code);
    }
    assert_eq!(attempts(&project), "fast plain plain plain fast");
}

#[test]
fn shortcuts_that_fail_twice_are_blamed_and_left_out_next_time() {
    let project = project_with("[ $way = plain ]");
    let ran = project.run(&[]);
    assert_eq!(ran.expect_exit(0).test("a").code, "PASS");
    assert!(ran.stderr.contains("1 passed only without shortcuts"));
    assert_eq!(attempts(&project), "fast plain fast");
    for said in ["demo :: a.test", "attempt 1 is fast"] {
        assert!(ran.stderr.contains(said), "{ran:?}");
    }

    project.run(&[]).expect_exit(0);
    assert_eq!(attempts(&project), "fast plain fast plain");
    let why = project.call(&["why", "suite/a.test"]);
    assert!(why.stdout.contains("failed only with shortcuts"), "{why:?}");
}

#[test]
fn a_pass_after_a_failed_attempt_is_named_in_the_reports_and_under_quiet() {
    let project = project_with("[ $way = plain ]");
    let reports = ["--xunit-xml-output=r.xml", "--markdown=r.md"];
    let ran = project.run(&[&["-q", "--report-failures-only"], &reports[..]].concat());
    let [junit, markdown] = ["r.xml", "r.md"].map(|name| project.read(name));
    for text in [
        &junit,
        &markdown,
        &ran.expect_exit(0).stderr,
        &ran.test("a").output,
    ] {
        assert!(text.contains("attempt 1 is fast"), "{text}");
    }
}

#[test]
fn a_failure_that_does_not_come_back_stands_and_is_marked_flaky() {
    let project = project_with("[ $count != 1 ]");
    let ran = project.run(&[]);
    assert_eq!(attempts(&project), "fast plain fast");
    assert!(
        ran.expect_exit(1)
            .test("a")
            .output
            .contains("attempt 1 is fast")
    );
    assert!(ran.stdout.to_lowercase().contains("flaky"), "{ran:?}");
}

#[test]
fn expected_failures_retries_and_plain_runs_are_decided_plainly() {
    for (test, flags, expected) in [
        ("XFAIL: *\nRUN: attempt\n", &[][..], "plain fast"),
        ("ALLOW_RETRIES: 1\nRUN: attempt\n", &[], "fast plain"),
        ("RUN: attempt\n", &["--plain"], "plain"),
    ] {
        let project = project_with("exit 1");
        project.write("suite/a.test", test);
        project.run(flags);
        assert_eq!(attempts(&project), expected);
    }
}

#[test]
fn a_timeout_is_confirmed_plainly() {
    // A busy machine may reach a short limit before the attempt has logged itself.
    let log_with_limit = |seconds: &str| {
        let project = project_with("sleep 1000");
        project.write("log", "");
        let ran = project.run(&["--timeout", seconds]);
        assert_eq!(ran.expect_exit(1).test("a").code, "TIMEOUT");
        attempts(&project)
    };
    let mut logs = ["1", "10", "100"].into_iter().map(log_with_limit);
    assert_eq!(logs.find(|log| log.contains(' ')).unwrap(), "fast plain");
}

#[test]
fn a_test_that_times_out_only_with_shortcuts_passes() {
    // A busy machine may need more than a short limit for the plain attempt.
    let passes_with_limit = |seconds: &str| {
        let project = project_with("[ $way = plain ] || sleep 1000");
        let ran = project.run(&["--timeout", seconds]);
        let test = ran.test("a");
        test.code == "PASS" && test.output.contains("Attempt 1, with shortcuts, timed out")
    };
    assert!(["2", "20"].into_iter().any(passes_with_limit));
}

#[test]
fn while_failures_lead_tests_start_plainly() {
    let project = project_with("exit 1");
    for number in 1..40 {
        project.test(&format!("a{number}"), &["attempt"]);
    }
    let ran = project.run(&["-j1"]);
    assert_eq!(ran.codes().values().filter(|&&it| it == "FAIL").count(), 40);
    let expected = "fast plain ".repeat(2) + &"plain ".repeat(38);
    assert_eq!(attempts(&project), expected.trim());
}

#[test]
fn every_attempt_starts_clean_and_the_plain_one_leaves_its_files() {
    let project = project_with("exit 1");
    let clean = "sh -c 'test ! -e %t && test -z \"$(ls $TMPDIR)\" && touch %t $TMPDIR/left'";
    project.test("a", &[clean, "attempt > %t"]);
    project.write("out/Output/a.test.tmp", "stale");
    project.run(&[]).expect_exit(1);
    assert_eq!(
        project.read("out/Output/a.test.tmp"),
        "attempt 2 is plain\n"
    );
}

#[test]
fn an_audit_catches_a_pass_that_only_shortcuts_give() {
    let project = project_with("[ $way = fast ]");
    project.write("log", "");
    project.test("a", &["env QUIET=1 attempt"]);
    project.test("honest", &["true"]);
    project.run(&["--audit=0"]).expect_exit(0);
    assert!(project.run(&[]).test("a").cached);

    let audited = project.run(&["--audit=100", "--ignore-fail"]);
    assert_eq!(audited.expect_exit(1).test("a").code, "FAIL");
    assert!(audited.stderr.contains("demo :: a.test"), "{audited:?}");
    assert_eq!(audited.test("honest").code, "PASS");
    assert_eq!(project.run(&[]).test("a").code, "FAIL");
}
