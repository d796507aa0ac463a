//! Which command is meant, the default paths, and `-` as a file.

use serde_json::Value;

use crate::fixture::{assert_refused, assert_says};
use crate::support::{Project, Ran};

fn project() -> Project {
    let project = Project::with_config("print('from the config')");
    project.test("a", &["true"]);
    project.test("more/list", &["true"]);
    project
}

#[test]
fn a_command_without_tests_takes_the_configured_paths() {
    let project = project();
    assert_says(&project.call(&[]).expect_exit(2).stderr, "Usage:");
    assert_refused(
        &project.call(&["-v"]),
        &["no TEST_PATH", "`paths` under [run]"],
    );
    project.write("floodlit.toml", "[run]\npaths = ['suite/more']");
    let bare = Ran::of(project.floodlit().current_dir(project.path("bin")));
    assert_says(
        &bare.expect_exit(0).stdout,
        "PASS: demo :: more/list.test (1 of 1)",
    );
    assert!(
        project
            .call(&["list"])
            .stdout
            .ends_with("\ndemo :: more/list.test\n")
    );
    assert_says(&project.call(&["suite"]).stdout, "(2 of 2)");
    project.write("floodlit.toml", "[run]\npaths = 'suite'");
    assert_refused(&project.call(&[]), &["floodlit.toml:2"]);
}

#[test]
fn a_command_may_follow_flags_but_is_no_flags_value() {
    let project = project();
    for flags in [&["-j2"][..], &["-j", "2", "-v"], &["--filter", "list"]] {
        let ran = project.call(&[flags, &["list", "suite/more"]].concat());
        assert_eq!(ran.stdout, "from the config\ndemo :: more/list.test\n");
    }
    let filtered = project.call(&["--filter", "list", "suite"]);
    assert_says(&filtered.stdout, "PASS: demo :: more/list.test (1 of 1)");
}

#[test]
fn a_path_with_a_commands_name_stays_a_path_where_it_was_one() {
    let project = project();
    let call = |words: &[&str]| {
        Ran::of(
            project
                .floodlit()
                .current_dir(project.path("suite"))
                .args(words),
        )
    };
    for name in ["watch", "show", "debug", "update", "history", "doctor"] {
        project.test(&format!("{name}/x"), &["true"]);
        assert_says(
            &call(&[name]).stdout,
            &format!("PASS: demo :: {name}/x.test"),
        );
    }
    project.test("list/x", &["true"]);
    assert_says(&call(&["-j2", "list"]).stdout, "PASS: demo :: list/x.test");
    assert!(
        call(&["list", "a.test"])
            .stdout
            .ends_with("\ndemo :: a.test\n")
    );
}

#[test]
fn a_report_named_by_a_dash_has_standard_output_to_itself() {
    let project = project();
    let ran = project.call(&["suite", "-o", "-", "--xunit-xml-output=junit.xml"]);
    let results: Value = serde_json::from_str(&ran.expect_exit(0).stdout).unwrap();
    assert_eq!(results["tests"][0]["code"], "PASS");
    assert_says(&ran.stderr, "PASS: demo :: a.test");
    let merged = project.call(&["report", "junit.xml", "--xunit-xml-output", "-"]);
    roxmltree::Document::parse(&merged.stdout).unwrap();
    assert!(!project.path("-").exists());
    assert_refused(
        &project.call(&["suite", "-o-", "--html=-"]),
        &["only one report"],
    );
}
