//! `--update-tests` hands failures to the config's updaters.

use crate::support::{Project, required_program};

#[test]
fn lits_own_updater_rewrites_an_expected_file() {
    let project = Project::new();
    project.write("suite/a.expected", "old\n");
    project.test("a", &["echo new >> %t", "diff %S/a.expected %t"]);
    project.run(&[]).expect_exit(1);
    assert_eq!(project.read("suite/a.expected"), "old\n");

    let ran = project.run(&["--update-tests"]);
    assert!(
        ran.expect_exit(1)
            .stdout
            .contains("update-diff-test: copied"),
        "{}",
        ran.stdout
    );
    assert_eq!(project.read("suite/a.expected"), "new\n");
    assert!(!ran.stderr.contains("--update-tests"), "{ran:?}");
    project.run(&[]).expect_exit(0);
}

#[test]
fn it_warns_when_no_updater_can_help() {
    let project = Project::new();
    project.test("a", &["false"]);
    let ran = project.run(&["--update-tests"]);
    assert!(
        ran.stderr.contains("has no updater for 1 failed test"),
        "{ran:?}"
    );
    let old_lit = required_program("FLOODLIT_TEST_LIT18");
    let ran = project.run(&["--update-tests", "--lit", old_lit.to_str().unwrap()]);
    assert!(
        ran.stderr.contains("--update-tests can do nothing"),
        "{ran:?}"
    );
}

#[test]
fn the_run_for_the_updaters_cannot_turn_a_failure_into_a_pass() {
    let project = Project::new();
    project.test("a", &["env | false"]);
    assert_eq!(
        project
            .run(&["--update-tests"])
            .expect_exit(1)
            .test("a")
            .code,
        "FAIL"
    );
}

#[test]
fn nor_into_a_pass_on_a_retry() {
    let project = Project::new();
    let fourth = "RUN: echo >> %{root}/log\nRUN: wc -l %{root}/log | grep '^4 '";
    project.write("suite/a.test", format!("ALLOW_RETRIES: 1\n{fourth}\n"));
    let ran = project.run(&["--update-tests"]);
    assert_eq!(project.read("log").len(), 4);
    assert_eq!(ran.expect_exit(1).test("a").code, "FAIL");
}

const UPDATER: &str = "
def mend(result, test, commands):
    with open(test.getSourcePath(), 'a') as file:
        file.write('updated\\n')
    return 'mended ' + test.getFullName()
import sys, types
module = sys.modules['updater'] = types.ModuleType('updater')
module.mend, mend.__module__ = mend, 'updater'
lit_config.test_updaters.append(mend)
";

#[test]
fn a_configs_updater_gets_unexpected_failures_only() {
    let project = Project::with_config(UPDATER);
    let check = "RUN: grep -x updated %s\n";
    project.write("suite/stale.test", check);
    project.write("suite/retried.test", format!("ALLOW_RETRIES: 1\n{check}"));
    project.write("suite/expected.test", format!("XFAIL: *\n{check}"));
    project.test("passes", &["true"]);
    let ran = project.run(&["--update-tests"]);
    let codes = [
        ("expected", "XFAIL"),
        ("passes", "PASS"),
        ("retried", "FIXED"),
        ("stale", "FAIL"),
    ];
    assert_eq!(ran.codes(), codes.into());
    assert!(
        ran.stdout.contains("mended demo :: stale.test"),
        "{}",
        ran.stdout
    );
    for (name, updates) in [("stale", 1), ("retried", 1), ("expected", 0), ("passes", 0)] {
        let text = project.read(&format!("suite/{name}.test"));
        assert_eq!(
            text.lines().filter(|line| *line == "updated").count(),
            updates,
            "{name}"
        );
    }
}
