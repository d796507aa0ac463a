//! `floodlit doctor`.

use crate::support::{Project, SLOW_START, real_filecheck, real_lit};

#[track_caller]
fn expect_lines(project: &Project, words: &[&str], lines: &[&[&str]]) {
    let ran = project.call(&[&["doctor"], words].concat());
    for parts in lines {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        let stdout = &ran.expect_exit(0).stdout;
        assert!(stdout.lines().any(has_all), "{parts:?} in\n{stdout}");
    }
    let count = |word| ran.stdout.matches(word).count();
    assert_eq!(count("\nslow "), count(" Fix: "));
}

#[test]
fn it_says_what_works_and_gives_a_fix_for_what_does_not() {
    let project = Project::new();
    let source = format!(
        "{SLOW_START} int main(void) {{ close(creat(\"{}\", 0600)); }}",
        project.path("ran").display()
    );
    let source = format!("#include <fcntl.h>\n{source}").replace("#define _GNU_SOURCE", "");
    project.compile("bin/good", &source, &[]);
    project.compile("bin/bare", &source, &["-s", "-static"]);
    std::os::unix::fs::symlink(real_filecheck(), project.path("bin/FileCheck")).unwrap();
    project.test("a", &["good | FileCheck %s"]);
    project.compile("bin/quick", "int main(void) {}", &[]);
    project.test("b", &["bare", "quick"]);
    project.write("suite/c.test", "XFAIL: *\nALLOW_RETRIES: 1\nRUN: false\n");
    // A file that has only just changed is not warmed.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let lit = real_lit().display().to_string();
    let lines: [&[&str]; 10] = [
        &["ok ", "quick, in 1 test, starts quickly without it"],
        &["lit", &lit, "(23.1.8)"],
        &["ok ", "Observing"],
        &["ok ", "Checker"],
        &["ok ", "Cache", "2 tests"],
        &["slow", "demo :: c.test always runs", "expected to fail"],
        &["ok ", "good, in 1 test, starts warm"],
        &[
            "slow",
            "bare, in 1 test, starts afresh: it has no dynamic loader",
        ],
        &["ok ", "the functions of good"],
        &["slow", "bare reruns all its tests, since it is stripped"],
    ];
    expect_lines(&project, &["suite"], &lines);
    assert!(!project.path("ran").exists());

    project.run(&[]);
    std::fs::remove_file(project.path("bin/FileCheck")).unwrap();
    project.script("bin/FileCheck", "exit 0");
    let lines: [&[&str]; 2] = [
        &["slow", "Checker", "it is a script"],
        &["slow", "it wrote a file outside"],
    ];
    expect_lines(&project, &["suite"], &lines);
    expect_lines(
        &project,
        &["suite", "--no-cache"],
        &[&["slow", "Cache", "it is off"]],
    );
}

#[test]
fn without_tests_it_examines_the_machine_and_a_wrong_path_is_an_error() {
    let project = Project::new();
    expect_lines(&project, &[], &[&["Tests", "none"], &["ok ", "Observing"]]);
    project.call(&["doctor", "absent"]).expect_exit(2);
}
