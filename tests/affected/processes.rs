//! Every way in which a test can start a tool, or use its file.

use crate::fixture::{FAILS, PASSES, assert_has, build, spared, tested_project, with_tests};
use crate::support::{Project, Ran};

#[test]
fn a_tool_is_recorded_whoever_starts_it() {
    let project = Project::new();
    with_tests(&project);
    project.script("bin/wrapper", "exec tool $1");
    let starts = [
        "sh -c 'tool X; exit $?'",
        "wrapper X",
        "env A=1 tool X",
        "echo X | xargs tool",
    ];
    for (number, start) in starts.iter().enumerate() {
        for name in ["a", "b"] {
            project.test(&format!("{name}{number}"), &[&start.replace('X', name)]);
        }
    }
    project.run(&[]).expect_exit(0);
    build(&project, &[("a", FAILS)]);
    let ran = project.run(&["--affected"]);
    assert_eq!(ran.executed(), ["a", "a0", "a1", "a2", "a3"]);
    assert_eq!(spared(&ran), ["b", "b0", "b1", "b2", "b3", "c"]);
}

#[test]
fn a_process_that_crashes_keeps_its_record_and_its_signal() {
    let project = Project::new();
    with_tests(&project);
    let crash = ("a", "return *(volatile int *)0;");
    build(&project, &[crash]);
    project.test("a", &["sh -c 'tool a; test $? = 139'"]);
    project.run(&[]).expect_exit(0);
    build(&project, &[crash, ("b", PASSES)]);
    assert_eq!(spared(&project.run(&["--affected"])), ["a", "c"]);
    build(&project, &[("b", PASSES)]);
    assert_eq!(project.run(&["--affected"]).test("a").code, "FAIL");
}

#[test]
fn a_tool_that_is_read_as_data_counts_as_a_whole() {
    let project = Project::new();
    with_tests(&project);
    project.test("b", &["tool b", "cksum %{root}/bin/tool"]);
    project.test("c", &["tool c", "cat %{root}/bin/tool > %t"]);
    project.run(&[]).expect_exit(0);
    build(&project, &[("unused", PASSES)]);
    assert_eq!(spared(&project.run(&["--affected"])), ["a"]);
}

#[test]
fn a_test_sees_the_same_process_as_without_recording() {
    let project = Project::new();
    let source = r#"#include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            return system("readlink /proc/$PPID/exe; ls /proc/$PPID/fd; grep TracerPid /proc/$PPID/status; env | grep ^LD_; true");
        }"#;
    project.compile("bin/tool", source, &[]);
    project.test("a", &["tool"]);
    let output = |flags| project.run(flags).expect_exit(0).test("a").output.clone();
    assert_eq!(output(&["-a"]), output(&["-a", "--plain"]));
}

const PLUGIN_HOST: &str = r#"#include <dlfcn.h>
    int main(int count, char **words) {
        return ((int (*)(void))dlsym(dlopen(words[1], RTLD_NOW), words[2]))();
    }"#;

#[test]
fn a_plugin_is_recorded_even_in_a_stripped_host() {
    let project = Project::new();
    let plugin = |value: i32| {
        let source = format!(
            "volatile int n; int a(void) {{ return n + {value}; }} int b(void) {{ return n; }}"
        );
        project.compile("bin/plugin.so", &source, &["-shared", "-fPIC"]);
    };
    plugin(0);
    project.compile("bin/host", PLUGIN_HOST, &["-s", "-ldl"]);
    for name in ["a", "b"] {
        project.test(name, &[&format!("host %{{root}}/bin/plugin.so {name}")]);
    }
    project.run(&[]).expect_exit(0);
    plugin(1);
    let ran = project.run(&["--affected"]);
    assert_eq!((&*ran.test("a").code, spared(&ran)), ("FAIL", vec!["b"]));
}

#[test]
fn a_new_export_does_not_affect_a_test_whose_other_program_loads_plugins() {
    let project = Project::new();
    let library = |more: &str| {
        let source = format!("volatile int n; int a(void) {{ return n; }} {more}");
        project.compile("bin/libx.so", &source, &["-shared", "-fPIC"]);
    };
    library("");
    let path = project.path("bin/libx.so").display().to_string();
    project.compile(
        "bin/tool",
        "int a(void); int main(void) { return a(); }",
        &[&path],
    );
    project.compile(
        "bin/plugin.so",
        "int b(void) { return 0; }",
        &["-shared", "-fPIC"],
    );
    project.compile("bin/host", PLUGIN_HOST, &["-ldl"]);
    project.test("apart", &["tool", "host %{root}/bin/plugin.so b"]);
    project.test("by-name", &["host %{root}/bin/libx.so a"]);
    project.run(&[]).expect_exit(0);
    library("int added(void) { return n + 1; }");
    assert_eq!(spared(&project.run(&["--affected"])), ["apart"]);
}

#[test]
fn a_library_that_can_no_longer_be_loaded_affects_every_test() {
    let project = Project::new();
    let library = |call: &str| {
        let source = format!(
            "int absent(void); int a(void) {{ return 0; }} int b(void) {{ return {call}; }}"
        );
        project.compile("bin/libx.so", &source, &["-shared", "-fPIC", "-Wl,-z,now"]);
    };
    library("a()");
    let path = project.path("bin/libx.so").display().to_string();
    project.compile(
        "bin/tool",
        "int a(void); int main(void) { return a(); }",
        &[&path],
    );
    project.test("a", &["tool"]);
    project.run(&[]).expect_exit(0);
    library("absent()");
    assert_eq!(project.run(&["--affected"]).test("a").code, "FAIL");
}

/// Its constructor touches enough memory for it to be started warm.
fn build_slow_tool(project: &Project, start: i32, a: i32) {
    let library = format!(
        "char room[8 << 20]; volatile int zero; int state;
        __attribute__((constructor)) void start(void) {{
            for (int at = 0; at < sizeof room; at += 4096) room[at] = 1;
            state = zero + {start};
        }}
        int a(void) {{ return state + {a}; }} int b(void) {{ return state; }}"
    );
    project.compile("bin/libslow.so", &library, &["-shared", "-fPIC"]);
    let path = project.path("bin/libslow.so").display().to_string();
    let main = "int a(void), b(void); int main(int count, char **words) { return *words[1] == 'a' ? a() : b(); }";
    project.compile("bin/slow", main, &[&path]);
}

#[test]
fn a_warm_child_has_its_own_functions_and_those_of_its_parent() {
    let project = Project::new();
    build_slow_tool(&project, 0, 0);
    for number in 0..10 {
        project.test(&number.to_string(), &[["slow a", "slow b"][number % 2]]);
    }
    let first = project.run(&["-j1", "--order=lexical"]);
    assert!(first.expect_exit(0).test("8").used("warm") && first.test("9").used("warm"));
    build_slow_tool(&project, 0, 1);
    assert_eq!(
        spared(&project.run(&["--affected"])),
        ["1", "3", "5", "7", "9"]
    );
    build_slow_tool(&project, 1, 1);
    assert!(
        project
            .run(&["--affected"])
            .codes()
            .values()
            .all(|it| *it == "FAIL")
    );
}

#[test]
fn a_debugger_meets_the_program_s_own_code() {
    let project = Project::new();
    let source = r#"#include <sys/ptrace.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char **words) {
            if (count > 1) return 0;
            int status, child = fork();
            if (!child) { ptrace(PTRACE_TRACEME, 0, 0, 0); execl("/proc/self/exe", "", "", (char *)0); }
            wait(&status);
            long word = ptrace(PTRACE_PEEKTEXT, child, main, 0);
            ptrace(PTRACE_KILL, child, 0, 0);
            return (word & 0xff) == 0xe9;
        }"#;
    project.compile("bin/debugger", source, &["-no-pie"]);
    project.test("a", &["debugger"]);
    let ran = project.run(&[]);
    assert!(!ran.expect_exit(0).stderr.contains("without shortcuts"));
}

#[test]
fn what_cannot_be_understood_is_a_whole_file_and_why_says_so() {
    let project = tested_project();
    let tool = project.path("bin/tool");
    let original = std::fs::read(&tool).unwrap();
    let with_byte = |at: usize, byte| {
        let mut bytes = original.clone();
        bytes[at] = byte;
        project.write("bin/tool", bytes);
    };
    let why = || {
        // A file that has only just been written is not looked into.
        std::thread::sleep(std::time::Duration::from_millis(30));
        project.call(&["why", "--affected", "suite/a.test"]).stdout
    };
    with_byte(18, 183);
    assert_has(
        &why(),
        "counts as a whole, since it is for another processor",
    );
    with_byte(43, 0x7f);
    assert_has(&why(), "counts as a whole, since it is damaged");
    project.write("bin/tool", &original);
    Ran::of(project.command("strip").arg(&tool)).expect_exit(0);
    assert_has(&why(), "counts as a whole, since it is stripped");
    assert_eq!(
        project.run(&["--affected"]).expect_exit(0).executed(),
        ["a", "b", "c"]
    );
}
