//! A run with a failure reads as lit's does, on the console and in each report.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::{Project, Ran, real_filecheck, real_lit, required_program};

fn project() -> Project {
    let project = Project::new();
    symlink(real_filecheck(), project.path("bin/FileCheck")).unwrap();
    let run = "RUN: echo 'add r1, r2' | FileCheck %s\n";
    project.write("suite/fresh.test", format!("{run}CHECK: add r1\n"));
    project.write("suite/sub/stale.test", format!("{run}CHECK: add r3, r2\n"));
    project.write("suite/expected.test", "XFAIL: *\nRUN: false\n");
    project.write("suite/elsewhere.test", "REQUIRES: gpu\nRUN: false\n");
    project
}

fn lit_18() -> PathBuf {
    required_program("FLOODLIT_TEST_LIT18")
}

/// Leaves out each number with a decimal point: the times.
fn without_times(text: &str) -> String {
    let words = text.split_inclusive(|it: char| !it.is_ascii_digit() && it != '.');
    words
        .filter(|word| !word.contains('.') || !word.starts_with(|it: char| it.is_ascii_digit()))
        .collect()
}

/// The console and the JUnit file.
fn outputs(project: &Project, runner: &mut std::process::Command, flags: &str) -> [String; 2] {
    runner.args([
        "suite",
        "-j1",
        "--order=lexical",
        "--xunit-xml-output=junit.xml",
    ]);
    let ran = Ran::of(runner.args(flags.split(' ')));
    let junit = project.read("junit.xml");
    std::fs::remove_file(project.path("junit.xml")).unwrap();
    [
        without_times(&ran.expect_exit(1).stdout),
        without_times(&junit),
    ]
}

fn compare(lit: &Path, flag_sets: &[&str]) {
    let project = project();
    for flags in flag_sets {
        let theirs = outputs(&project, &mut project.command(lit), flags);
        assert_eq!(
            outputs(&project, project.floodlit().arg("--lit").arg(lit), flags),
            theirs,
            "{flags}"
        );
    }
}

#[test]
fn the_console_and_junit_are_those_of_lit_23() {
    compare(
        &real_lit(),
        &[
            "-v",
            "-q",
            "-r --show-xfail --show-excluded --filter-out=fresh --report-failures-only",
        ],
    );
}

#[test]
fn the_console_and_junit_are_those_of_lit_18() {
    compare(&lit_18(), &["-v --show-unsupported", "-a -v", "-q"]);
}

#[test]
fn the_markdown_counts_the_tests_and_shows_the_failure() {
    let project = project();
    project.run(&["--markdown=results.md"]).expect_exit(1);
    let page = project.read("results.md");
    let wanted = [
        "2 tests passed",
        "1 test skipped",
        "1 test failed",
        "stale.test",
        "expected string not found in input",
    ];
    assert!(wanted.iter().all(|text| page.contains(text)), "{page}");
}

#[test]
fn an_unexpected_pass_fails_the_run_if_it_does_in_the_suites_lit() {
    let project = Project::new();
    project.write("suite/a.test", "XFAIL: *\nRUN: true\n");
    assert_eq!(project.run(&[]).expect_exit(1).test("a").code, "XPASS");
    project.configure("import lit.Test\nlit.Test.XPASS.isFailure = False");
    assert_eq!(project.run(&[]).expect_exit(0).test("a").code, "XPASS");
}
