//! What a run does and says after a tool has been built anew.

use crate::fixture::{FAILS, PASSES, assert_has, build, spared, tested_project, with_tests};
use crate::support::Project;

#[test]
fn a_plain_run_starts_with_the_affected_tests_and_spares_none() {
    let project = tested_project();
    build(&project, &[("c", PASSES)]);
    let mut command = project.floodlit_after("exec 2>&1");
    let ran = crate::support::Ran::with_results(command.args(["-j1", "--order=lexical", "suite"]));
    assert_eq!(ran.expect_exit(0).executed(), ["a", "b", "c"]);
    let said = "All 1 affected test passed. 2 entered no changed code, and follow.";
    let places =
        [":: c.test", said, ":: a.test", ":: b.test"].map(|it| ran.stdout.find(it).expect(it));
    assert!(places.is_sorted(), "{}", ran.stdout);
}

#[test]
fn passes_by_function_are_counted_apart_in_every_report() {
    let project = tested_project();
    build(&project, &[("a", FAILS), ("unused", PASSES)]);
    let reports = [
        "--markdown=page.md",
        "--html=page.html",
        "--xunit-xml-output=junit.xml",
    ];
    let ran = project.run(&[&["--affected"], &reports[..]].concat());
    assert_eq!(spared(ran.expect_exit(1)), ["b", "c"]);
    assert!(ran.test("b").cached);
    assert_has(&ran.stderr, "2 of 2 passes stand by function");
    assert_has(
        &ran.stderr,
        "Changed code that no test entered:\n  test_unused\n",
    );
    assert_has(&project.read("page.html"), r#""byFunction":2"#);
    for markdown in [
        project.read("page.md"),
        project.call(&["report", "junit.xml"]).stdout,
    ] {
        assert_has(&markdown, "2 spared by function.");
        assert_has(&markdown, "It enters code that changed: `test_a`");
        assert_has(&markdown, "no test entered: `test_unused`\n");
    }
}

#[test]
fn changed_code_is_not_listed_while_tests_are_left_out() {
    let project = tested_project();
    build(&project, &[("a", PASSES)]);
    let filtered = project.run(&["--affected", "--filter-out=a.test"]);
    let named = project.call(&["--affected", "suite/b.test"]);
    let whole = project.run(&["--affected"]);
    for ran in [filtered, named, whole] {
        assert!(
            !ran.expect_exit(0).stderr.contains("no test entered"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_pass_outlives_several_builds_until_its_own_code_changes() {
    let project = tested_project();
    project.write("suite/floodlit.toml", "[affected]\nalways = true\n");
    build(&project, &[("a", PASSES)]);
    assert_eq!(project.run(&[]).executed(), ["a"]);
    build(&project, &[("a", PASSES), ("b", PASSES)]);
    assert_eq!(project.run(&[]).executed(), ["b"]);
    build(&project, &[("a", PASSES), ("b", PASSES), ("c", FAILS)]);
    assert_eq!(project.run(&[]).expect_exit(1).executed(), ["c"]);
}

#[test]
fn any_other_change_beside_the_tool_s_ends_the_pass() {
    let project = tested_project();
    build(&project, &[("unused", PASSES)]);
    project.test("a", &["tool a", ""]);
    assert_eq!(spared(&project.run(&["--affected"])), ["b", "c"]);
    project.set_mode("bin/tool", 0o644);
    assert!(spared(&project.run(&["--affected"])).is_empty());
}

/// The test `b` reads its tool's size, which no record of functions can show.
fn with_a_test_that_will_be_missed() -> Project {
    let project = Project::new();
    with_tests(&project);
    project.test(
        "b",
        &[
            "tool b",
            "sh -c 'test $(stat -c %%s %{root}/bin/tool) -lt 50000'",
        ],
    );
    project.run(&[]).expect_exit(0);
    build(
        &project,
        &[(
            "unused",
            "static char room[99999] = {1}; return room[zero];",
        )],
    );
    project
}

#[test]
fn a_missed_test_is_reported_and_never_spared_again() {
    for flags in [&[][..], &["--affected", "--audit=100"]] {
        let project = with_a_test_that_will_be_missed();
        let ran = project.run(&[flags, &["--markdown=page.md"]].concat());
        assert_has(&ran.expect_exit(1).stderr, "miss: demo :: b.test failed");
        assert_has(&project.read("page.md"), "(entered no changed code)");
        build(&project, &[]);
        project.run(&[]).expect_exit(0);
        build(&project, &[("unused", PASSES)]);
        assert_eq!(project.run(&["--affected"]).executed(), ["b"]);
    }
}

#[test]
fn why_names_the_changed_functions_as_they_are_written() {
    let project = Project::new();
    let build = |value: i32| {
        let source = format!(
            "namespace demo {{ struct Pass {{ int fold(int); }}; int Pass::fold(int n) {{ return n * {value}; }} }}
            int main(int count, char **) {{ return count > 1 ? demo::Pass().fold(0) : 0; }}"
        );
        let mut compile = project.command("gcc");
        crate::support::Ran::of(
            compile
                .arg(project.write("tool.cpp", source))
                .arg("-obin/tool"),
        )
        .expect_exit(0);
    };
    build(3);
    project.test("a", &["tool fold"]);
    project.test("b", &["tool"]);
    project.run(&[]).expect_exit(0);
    build(7);
    let why = project.call(&["why", "suite"]).stdout;
    assert_has(
        &why,
        "a.test: would run\n  enters `demo::Pass::fold`, which changed\n",
    );
    assert_has(
        &why,
        "b.test: would run\n  it entered no changed code, so --affected would spare it\n",
    );
    assert_has(
        &project.call(&["why", "--affected", "suite"]).stdout,
        "b.test: cached by function",
    );
}

#[test]
fn tables_go_with_the_last_pass_that_needs_them() {
    let project = tested_project();
    let stored = || {
        let results = floodlit_store::Results::open(&project.path("cache")).unwrap();
        (results.count(), results.has_builds())
    };
    project.call(&["cache", "gc"]).expect_exit(0);
    assert_eq!(stored(), (3, true));
    build(&project, &[("a", PASSES)]);
    assert_eq!(spared(&project.run(&["--affected"])), ["b", "c"]);
    project
        .call(&["cache", "gc", "--max-size=1"])
        .expect_exit(0);
    assert_eq!(stored(), (0, false));
}

#[test]
fn without_recording_no_test_is_spared() {
    let project = Project::new();
    with_tests(&project);
    project.run(&["--no-recording"]).expect_exit(0);
    build(&project, &[("unused", PASSES)]);
    assert_eq!(project.run(&["--affected"]).executed(), ["a", "b", "c"]);
}

#[test]
fn a_record_outlives_the_plain_runs_that_need_no_new_one() {
    let project = tested_project();
    for version in 2..8 {
        build(&project, &[("a", &format!("return zero * {version}1;"))]);
        assert_has(&project.run(&[]).stderr, "2 entered no changed code");
    }
    build(&project, &[("b", FAILS)]);
    assert_eq!(spared(&project.run(&["--affected"])), ["c"]);
}
