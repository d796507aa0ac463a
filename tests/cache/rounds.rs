//! `--repeat`, `--until-failure` and `floodlit history`.

use serde_json::Value;

use crate::support::{Project, Ran};

/// `flaky` fails in its third and fifth runs.
fn project() -> Project {
    let project = Project::new();
    let log = project.path("log");
    let script = format!(
        "echo >> {0}; n=$(wc -l < {0}); echo run $n; [ $n != 3 ] && [ $n != 5 ]",
        log.display()
    );
    project.script("bin/sometimes", &script);
    project.test("flaky", &["sometimes"]);
    project.test("steady", &["true"]);
    project
}

fn history(project: &Project, words: &[&str]) -> Value {
    let ran = project.call(&[&["history", "--json"], words].concat());
    serde_json::from_str(&ran.expect_exit(0).stdout).unwrap()
}

fn codes(test: &Value) -> Vec<&str> {
    let verdicts = test["verdicts"].as_array().unwrap();
    verdicts
        .iter()
        .map(|it| it["code"].as_str().unwrap())
        .collect()
}

#[test]
fn a_repeated_test_is_reported_once_with_its_first_failure() {
    let project = project();
    project.run(&["--filter=steady"]);
    let ran = project.run(&["--repeat=6"]);
    assert_eq!(project.read("log").len(), 6);
    assert_eq!(ran.expect_exit(1).executed(), ["flaky", "steady"]);
    assert!(ran.test("flaky").output.contains("run 3"), "{ran:?}");
    assert_eq!(ran.stdout.matches("PASS: demo :: steady.test").count(), 1);
    assert!(ran.stderr.contains("demo :: flaky.test: 2 of 6"), "{ran:?}");

    let flaky = history(&project, &["--flaky"]);
    assert_eq!(flaky["tests"].as_array().unwrap().len(), 1);
    assert_eq!(
        codes(&flaky["tests"][0]),
        ["PASS", "FAIL", "PASS", "FAIL", "PASS", "PASS"]
    );
    let listed = project.call(&["history"]).stdout;
    assert!(
        listed.contains("..F.~.") && !listed.contains("steady"),
        "{listed}"
    );
    let why = project.call(&["why", "suite/flaky.test"]).stdout;
    assert!(why.contains("lately been flaky"), "{why}");
}

#[test]
fn until_failure_stops_at_the_failure_or_the_last_round() {
    let project = project();
    let ran = project.run(&["--until-failure", "--repeat=2"]);
    assert!(
        ran.expect_exit(0)
            .stderr
            .contains("No test failed in 2 rounds"),
        "{ran:?}"
    );
    project.write("log", "");
    let ran = project.run(&["--until-failure"]);
    assert_eq!(project.read("log").len(), 3);
    assert_eq!(ran.expect_exit(1).test("steady").code, "PASS");
    assert!(!ran.stderr.contains("skipping"), "{ran:?}");
}

#[test]
fn rounds_end_when_nothing_can_run_or_time_is_up() {
    let project = Project::new();
    project.write("suite/a.test", "REQUIRES: absent\nRUN: false\n");
    project.run(&["--until-failure"]).expect_exit(0);
    project.test("a", &["true"]);
    let ran = project.run(&["--until-failure", "--max-time=1"]);
    assert!(
        ran.expect_exit(0).stderr.contains("reached timeout"),
        "{ran:?}"
    );
    project.run(&["--repeat=0"]).expect_exit(2);
}

#[test]
fn history_has_each_verdict_with_its_commit_and_leaves_out_cached_passes() {
    let project = Project::new();
    let git = |words: &[&str]| {
        let mut git = project.command("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        Ran::of(git.args(words)).expect_exit(0).stdout.clone()
    };
    git(&["init", "-q"]);
    let mut commits = Vec::new();
    for command in ["false", "true"] {
        project.test("a b", &[command]);
        git(&["commit", "-q", "--allow-empty", "-m", command]);
        commits.insert(
            0,
            git(&["rev-parse", "--short=12", "HEAD"]).trim().to_owned(),
        );
        project.run(&[]);
    }
    let test = &history(&project, &["suite/a b.test"])["tests"][0];
    assert_eq!(test["name"], "demo :: a b.test");
    assert_eq!(codes(test), ["PASS", "FAIL"]);
    assert_eq!(
        [0, 1].map(|it| test["verdicts"][it]["commit"].as_str().unwrap()),
        commits[..]
    );
    let table = project.call(&["history", "suite"]).stdout;
    assert!(table.contains(&format!("{}  FAIL", commits[1])), "{table}");
    assert_eq!(
        history(&project, &["--flaky"])["tests"],
        Value::Array(Vec::new())
    );

    assert!(!project.run(&[]).test("a b").cached);
    assert!(project.run(&[]).test("a b").cached);
    assert_eq!(codes(&history(&project, &["suite"])["tests"][0]).len(), 3);
    project
        .call(&["history", "suite/absent.test"])
        .expect_exit(2);
}
