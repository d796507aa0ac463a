use std::fs;
use std::os::unix::fs::symlink;

use crate::IN_ORDER;
use crate::support::{Project, real_filecheck};

const PASSING: &str = "echo hello | FileCheck %s";

fn with_real_filecheck() -> Project {
    let project = Project::new();
    symlink(real_filecheck(), project.path("bin/FileCheck")).unwrap();
    project.use_thrice(PASSING);
    project
}

/// A program named FileCheck that answers `--version` as the real one does, and otherwise so.
fn with_impostor(otherwise: &str) -> Project {
    let project = Project::new();
    let real = real_filecheck().display().to_string();
    let source = format!(
        "#include <string.h>\n#include <unistd.h>\nint main(int argc, char **argv) {{
           if (!strcmp(argv[1], \"--version\")) execv(\"{real}\", argv);
           char input[99]; while (read(0, input, sizeof input) > 0) {{}}
           {otherwise}; }}"
    );
    project.compile("bin/FileCheck", &source, &[]);
    project.use_thrice(PASSING);
    project
}

fn write_test(project: &Project, name: &str, command: &str, checks: &str) {
    project.write(
        &format!("suite/{name}.test"),
        format!("RUN: {command}\n{checks}\n"),
    );
}

#[test]
fn it_says_yes_and_the_real_one_says_no() {
    let project = with_real_filecheck();
    write_test(
        &project,
        "redirected",
        "echo hello > %t && FileCheck %s < %t",
        "CHECK: h{{.*}}o",
    );
    write_test(
        &project,
        "named",
        "echo hello > %t && FileCheck %s --input-file %t",
        "CHECK: hello",
    );
    write_test(&project, "wrong", PASSING, "CHECK: goodbye");
    write_test(
        &project,
        "wrong-but-allowed",
        &format!("{PASSING} || true"),
        "CHECK: goodbye",
    );
    let ran = project.run(IN_ORDER);
    assert!(
        ["2", "redirected", "named"]
            .iter()
            .all(|name| ran.used(name, "checker"))
    );
    assert_eq!(ran.test("wrong").code, "FAIL");
    let allowed = ran.test("wrong-but-allowed");
    assert!(
        allowed.output.contains("expected string not found") && allowed.output.contains("hello")
    );
    assert!(!ran.used("wrong-but-allowed", "checker"));
}

#[test]
fn the_real_one_runs_where_more_than_a_yes_is_wanted() {
    let project = with_real_filecheck();
    let cases = [
        ("negated", "echo hello | not not FileCheck %s"),
        ("output-piped", "echo hello | FileCheck %s 2>&1 | cat"),
        ("output-kept", "echo hello | FileCheck %s 2> %t"),
        ("verbose", "echo hello | FileCheck %s -v"),
        (
            "verbose-by-variable",
            "echo hello | env FILECHECK_OPTS=-v FileCheck %s",
        ),
        ("FileCheck/its-own-test", PASSING),
    ];
    for (name, command) in cases {
        write_test(&project, name, command, "CHECK: hello");
    }
    write_test(
        &project,
        "unknown-flag",
        "echo hello | FileCheck %s --no-such-flag",
        "CHECK: hello",
    );
    let ran = project.run(IN_ORDER);
    for (name, _) in cases {
        assert_eq!(
            (&*ran.test(name).code, ran.used(name, "checker")),
            ("PASS", false),
            "{name}"
        );
    }
    assert_eq!(ran.test("unknown-flag").code, "FAIL");
}

#[test]
fn a_broken_filecheck_with_the_right_version_is_not_replaced() {
    let ran = with_impostor("return 1").run(IN_ORDER);
    assert_eq!(ran.test("2").code, "FAIL");
    let ran = with_impostor("return 0").run(IN_ORDER);
    assert!(!ran.expect_exit(0).used("2", "checker"));
}

#[test]
fn a_script_of_that_name_is_not_replaced() {
    let project = Project::new();
    project.script(
        "bin/FileCheck",
        &format!("exec {} \"$@\"", real_filecheck().display()),
    );
    project.use_thrice(PASSING);
    assert!(!project.run(IN_ORDER).expect_exit(0).used("2", "checker"));
}

#[test]
fn the_real_binary_is_an_input_of_what_was_checked_without_it() {
    let project = with_real_filecheck();
    write_test(&project, "later", PASSING, "CHECK: hello");
    assert!(project.run(IN_ORDER).used("later", "checker"));
    assert!(project.run(IN_ORDER).test("later").cached);
    fs::remove_file(project.path("bin/FileCheck")).unwrap();
    project.script("bin/FileCheck", "exit 1");
    assert_eq!(project.run(IN_ORDER).test("later").code, "FAIL");
}

#[test]
fn a_library_in_the_working_folder_is_not_overlooked() {
    for (search_path, library) in [("/none:", "out/libc.so.6"), ("lib", "out/lib/libc.so.6")] {
        let project = with_real_filecheck();
        let setting = format!("config.environment['LD_LIBRARY_PATH'] = '{search_path}'");
        project.configure(&setting);
        assert!(project.run(IN_ORDER).expect_exit(0).used("2", "checker"));
        assert!(project.run(IN_ORDER).executed().is_empty());
        project.write(library, "not a library");
        assert_eq!(project.run(IN_ORDER).test("2").code, "FAIL");
    }
}
