//! The names that a run prints, given back to it.

use std::fs;

use serde_json::Value;

use crate::fixture::{assert_refused, build, build_used, sources};
use crate::support::{Project, Ran};

fn project() -> Project {
    let project = Project::new();
    project.test("a", &["true"]);
    project.test("déjà vu/b", &["false"]);
    project
}

#[test]
fn a_name_is_a_test_quoted_or_not() {
    let project = project();
    for words in [
        &["demo :: déjà vu/b.test"][..],
        &["demo", "::", "déjà vu/b.test"],
        &["demo :: déjà vu"],
    ] {
        // The first goes by the files alone, and the others by what is remembered.
        let ran = Ran::with_results(project.floodlit().args(words));
        assert_eq!(ran.codes(), [("déjà vu/b", "FAIL")].into());
    }
    let mixed = project.call(&["list", "demo :: a.test", "suite/déjà vu"]);
    assert_eq!(mixed.stdout, "demo :: a.test\ndemo :: déjà vu/b.test\n");
    let why = project.call(&["why", "demo :: a.test"]);
    assert!(why.expect_exit(0).stdout.starts_with("demo :: a.test: "));
}

#[test]
fn what_list_prints_can_be_run() {
    let project = project();
    let failed = || project.call(&["list", "--filter-failed", "suite"]);
    assert_eq!(failed().expect_exit(0).stdout, "");
    project.run(&[]).expect_exit(1);
    project.write("failed", &failed().stdout);
    let ran = Ran::with_results(project.floodlit().arg("@failed"));
    assert_eq!(ran.codes(), [("déjà vu/b", "FAIL")].into());
}

#[test]
fn a_name_leads_to_the_build_and_stays_in_its_checkout() {
    let (ours, theirs) = (sources(), sources());
    build(&ours, "ours", "suite");
    build(&theirs, "theirs", "suite");
    for (project, expected) in [(&theirs, "theirs"), (&ours, "ours"), (&theirs, "theirs")] {
        let mut command = project.floodlit();
        command.env("FLOODLIT_CACHE_DIR", ours.path("cache"));
        assert_eq!(build_used(command.arg("demo :: which.test")), expected);
    }
}

#[test]
fn the_name_of_a_googletest_case_runs_that_case() {
    let project = Project::with_config("config.test_format = lit.formats.GoogleTest('.', 'Tests')");
    project.script(
        "suite/unit/MyTests",
        r#"if [ "$1" = --gtest_list_tests ]; then printf 'A.\n  One\n  Two\n'; exit; fi
[ "$GTEST_SHARD_INDEX" = 0 ] && echo "$GTEST_FILTER" >> "$(dirname "$0")/../../asked"
echo '{"testsuites": []}' > "${GTEST_OUTPUT#json:}""#,
    );
    project.call(&["list", "suite"]).expect_exit(0);
    project
        .call(&["demo :: unit/./MyTests/A/Two"])
        .expect_exit(0);
    assert_eq!(project.read("asked"), "A.Two\n");
    let absent = "demo :: unit/./MyTests/A/Three";
    assert_refused(&project.call(&[absent]), &["no test is named", absent]);
}

#[test]
fn an_unknown_name_gets_one_error() {
    let project = project();
    for remembers in [false, true] {
        for name in ["demo :: absent.test", "other :: a.test"] {
            if !remembers {
                let _ = fs::remove_file(project.path("cache/suites.json"));
            }
            assert_refused(&project.call(&[name]), &["no test is named", name, "hint:"]);
        }
    }
}

#[test]
fn list_writes_json() {
    let project = project();
    let ran = project.call(&["list", "suite/a.test", "-o", "list.json"]);
    assert_eq!(ran.stdout, "demo :: a.test\n");
    let written: Value = serde_json::from_str(&project.read("list.json")).unwrap();
    assert_eq!(written["tests"][0]["name"], "demo :: a.test");
    let file = project.path("suite/a.test");
    assert_eq!(written["tests"][0]["file"].as_str(), file.to_str());
    let piped = project.call(&["list", "suite/a.test", "-o", "-"]);
    assert_eq!(piped.stdout, project.read("list.json"));
    assert_refused(
        &project.call(&["list", "suite", "-o", "no/such.json"]),
        &["no/such.json"],
    );
}
