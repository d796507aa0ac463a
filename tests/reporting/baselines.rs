//! `--baseline`, `--fail-on new` and quarantine, without a coordinator.
#![cfg(unix)]

use crate::assert_says;
use crate::support::Project;

fn fails_with(project: &Project, test: &str, error: &str) {
    project.script("bin/fail", r#"echo "error: $(cat "$1")" >&2; false"#);
    project.write(&format!("suite/Inputs/{test}"), error);
    project.test(test, &[&format!("fail %S/Inputs/{test}")]);
}

#[test]
fn only_a_whole_baseline_of_this_suite_turns_a_run_green() {
    let project = Project::new();
    fails_with(&project, "a", "old");
    project.test("b", &["true"]);
    project.run(&["--xunit-xml-output=base.xml"]).expect_exit(1);
    let base = project.read("base.xml");
    project.write("cut.xml", &base[..base.len() - 40]);
    project.write("foreign.xml", base.replace("demo", "other"));
    let run = |flags: &[&str]| project.run(&[&["--fail-on=new"], flags].concat());

    let known = run(&["--baseline=base.xml", "--xunit-xml-output=now.xml"]);
    assert_says(
        &known.expect_exit(0).stdout,
        "demo :: a.test (also fails on the base branch)",
    );
    assert_says(
        &project.call(&["report", "now.xml"]).stdout,
        "**Failures: 0 new and 1 known.**",
    );
    project.run(&["--baseline=base.xml"]).expect_exit(1);
    run(&["--baseline=base.xml", "--max-failures=1", "-j1"]).expect_exit(1);
    for (flags, code, message) in [
        (&["--baseline=missing.xml"][..], 2, "missing.xml"),
        (&["--baseline=cut.xml"], 2, "cut off"),
        (&["--baseline=foreign.xml"], 1, "ran none of these tests"),
        (&[], 1, "there is no baseline, so every failure is new"),
    ] {
        assert_says(&run(flags).expect_exit(code).stderr, message);
    }
    fails_with(&project, "a", "another");
    assert_says(
        &run(&["--baseline=base.xml"]).expect_exit(1).stdout,
        "(new: it fails in another way",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_flaky_test_is_excused_only_while_it_fails_as_it_did() {
    let project = Project::new();
    project.script(
        "bin/gamble",
        r#"[ -s "$1" ] || exit 0; head -1 "$1" >&2; sed -i 1d "$1"; false"#,
    );
    project.test("racy", &["gamble %{root}/errors"]);
    project.run(&["--xunit-xml-output=base.xml"]).expect_exit(0);
    let run = |errors: &str| {
        project.write("errors", errors);
        project.run(&["--fail-on=new", "--baseline=base.xml"])
    };
    assert_says(
        &run("error: race\n").expect_exit(0).stdout,
        "racy.test (flaky)",
    );
    run(&"error: race\n".repeat(3)).expect_exit(0);
    assert_says(
        &run(&"error: bug\n".repeat(3)).expect_exit(1).stdout,
        "racy.test (new)",
    );

    assert_says(
        &project.call(&["history", "--flaky"]).stdout,
        "failed in 3 of 4: error: race",
    );
    let logs = project
        .call(&["history", "--flaky", "suite/racy.test"])
        .stdout;
    assert_says(&logs, "    | # | error: race");
}

#[test]
fn a_quarantined_test_fails_nothing_and_is_named_once_it_is_steady() {
    let project = Project::new();
    project.write("floodlit.toml", "[tests]\nquarantine = ['a.test']");
    fails_with(&project, "a", "race");
    let ran = project.run(&[]);
    assert_says(&ran.expect_exit(0).stdout, "demo :: a.test (quarantined)");
    assert_eq!(ran.test("a").code, "FAIL");
    fails_with(&project, "b", "bug");
    project.run(&[]).expect_exit(1);

    project.test("a", &["true"]);
    let is_steady = |flags: &[&str]| {
        let ran = project.run(&[&["--filter=a.test"], flags].concat());
        assert_eq!(ran.executed(), ["a"]);
        ran.stderr
            .contains("can come out of quarantine:\n  demo :: a.test")
    };
    assert!(!is_steady(&["--repeat=8"]) && !is_steady(&[]) && is_steady(&[]));
}
