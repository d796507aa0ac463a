//! Faults that lit's users have reported.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use crate::support::{BASH, Project, Ran, is_running, read_results, real_lit, wait_until};

fn recorded_pid(project: &Project, name: &str) -> String {
    let file = format!("{name}.pid");
    wait_until("the pid is written", || {
        project.path(&file).exists() && project.read(&file).ends_with('\n')
    });
    project.read(&file).trim().to_owned()
}

#[test]
fn a_process_left_behind_is_killed_and_named() {
    for (config, flags) in [("", &[][..]), ("", &["--plain"]), (BASH, &["--plain"])] {
        let project = Project::with_config(config);
        project.test(
            "stays",
            &["sh -c 'sleep 1000 >/dev/null 2>&1 & echo $! > %{root}/stays.pid'"],
        );
        project.test(
            "hides",
            &["sh -c 'setsid sleep 1000 >/dev/null 2>&1 & echo $! > %{root}/hides.pid; sleep 0.1'"],
        );
        let ran = project.run(flags);
        ran.expect_exit(0);
        assert!(
            ran.stdout.contains("demo :: stays.test") && ran.stdout.contains("sleep 1000"),
            "{}",
            ran.stdout
        );
        assert!(!is_running(&recorded_pid(&project, "stays")));
        assert!(!is_running(&recorded_pid(&project, "hides")));
    }
}

#[test]
fn a_background_process_lives_until_its_test_ends() {
    let project = Project::new();
    project.test(
        "server",
        &[
            "sh -c 'sleep 1000 >/dev/null 2>&1 & echo $! > %t'",
            "sh -c 'kill -0 $(cat %t)'",
        ],
    );
    project.run(&[]).expect_exit(0);
}

#[test]
fn a_timeout_ends_a_tree_that_ignores_sigterm() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        let body = "trap '' TERM\necho so far >&2\nsetsid sleep 1000 &\necho $! > \"$1\"\nwait";
        project.script("bin/stubborn", body);
        project.test("hang", &["stubborn %{root}/child.pid | sort"]);
        let ran = project.run(&["--timeout=2"]);
        let test = ran.expect_exit(1).test("hang");
        assert_eq!(test.code, "TIMEOUT");
        assert!(
            test.output.contains("so far") && test.output.contains("Reached timeout of 2 seconds")
        );
        assert!(!is_running(&recorded_pid(&project, "child")));
    }
}

#[test]
fn not_does_not_turn_a_timeout_into_a_pass() {
    let project = Project::new();
    project.test("hang", &["! sleep 1000"]);
    assert_eq!(project.run(&["--timeout=1"]).test("hang").code, "TIMEOUT");
}

#[test]
fn a_signal_ends_the_run_with_its_reports_written() {
    for signal in ["-INT", "-TERM"] {
        let project = Project::new();
        project.test("a", &["true"]);
        project.test("b", &["sh -c 'echo $$ > %{root}/b.pid; exec sleep 1000'"]);
        project.test("c", &["true"]);
        let mut command = project.floodlit();
        command.args(["suite", "-j1", "--order=lexical", "-o", "results.json"]);
        let run = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = recorded_pid(&project, "b");
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill {signal} {}", run.id()))
            .status()
            .unwrap();
        let ran = Ran::from_output(run.wait_with_output().unwrap());
        ran.expect_exit(3);
        assert!(ran.stdout.contains("Skipped: 2"), "{}", ran.stdout);
        assert_eq!(
            read_results(&project.path("results.json"))["a"].code,
            "PASS"
        );
        assert!(!is_running(&pid));
    }
}

#[test]
fn a_flood_of_output_keeps_its_head_and_tail() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        project.script(
            "bin/flood",
            "echo the-head\nyes 0123456789 | head -c 400000000\necho the-tail\nexit 1",
        );
        project.test("flood", &["flood"]);
        // Too little data memory to hold it.
        let mut command = project.floodlit_after("ulimit -d 300000");
        let ran = Ran::with_results(command.args(["suite", "--plain"]));
        let test = ran.expect_exit(1).test("flood");
        assert!(test.output.contains("the-head") && test.output.contains("the-tail"));
        assert!(test.output.len() < 2_000_000);
    }
}

#[test]
fn a_damaged_timing_file_is_no_obstacle() {
    for content in [
        &b""[..],
        b"1.0e",
        b"1.0 a.test\n-2.0",
        b"1.0 a.te1.0 b.test\n\0\xff nan\nnan a.test\n",
    ] {
        let project = Project::new();
        project.test("a", &["true"]);
        project.write("out/.lit_test_times.txt", content);
        assert_eq!(project.run(&[]).expect_exit(0).test("a").code, "PASS");
    }
}

#[test]
fn the_timing_file_keeps_its_order() {
    let project = Project::new();
    project.test("a", &["true"]);
    project.test("b", &["true"]);
    project.write("out/.lit_test_times.txt", "1 gone.test\n2 b.test\n");
    project.run(&[]).expect_exit(0);
    let times = project.read("out/.lit_test_times.txt");
    let names = Vec::from_iter(times.split_whitespace().skip(1).step_by(2));
    assert_eq!(names, ["gone.test", "b.test", "a.test"]);
}

#[test]
fn two_runs_at_once_leave_a_timing_file_that_lit_can_read() {
    let project = Project::new();
    // Each waits for the other, so that both end together.
    let meet = "sh -c 'touch %t; until test -e $0; do sleep 0.01; done'";
    project.test("a", &[&format!("{meet} %{{root}}/out/Output/b.test.tmp")]);
    project.test("b", &[&format!("{meet} %{{root}}/out/Output/a.test.tmp")]);
    let runs = ["suite/a.test", "suite/b.test"].map(|test| {
        let mut command = project.floodlit();
        command
            .args([test, "--plain"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    });
    for run in runs {
        Ran::from_output(run.wait_with_output().unwrap()).expect_exit(0);
    }
    assert!(project.read("out/.lit_test_times.txt").ends_with(".test\n"));
    Ran::of(project.command(real_lit()).args(["suite", "--no-execute"])).expect_exit(0);
}

#[test]
fn shards_do_not_depend_on_timing_files() {
    let project = Project::new();
    let names = ["a", "b", "c", "d", "e"];
    names
        .iter()
        .for_each(|name| _ = project.test(name, &["true"]));
    let mut seen = Vec::new();
    for (shard, times) in [
        ("1", "9 e.test\n8 d.test\n"),
        ("2", "9 b.test\n-1 e.test\n"),
    ] {
        project.write("out/.lit_test_times.txt", times);
        seen.extend(
            project
                .run(&["--num-shards=2", "--run-shard", shard])
                .tests
                .into_keys(),
        );
    }
    seen.sort();
    assert_eq!(seen, names);
}

#[test]
fn env_without_a_command_is_part_of_its_pipeline() {
    let project = Project::new();
    project.test("fails", &["env | false"]);
    project.test(
        "passes",
        &["env A=1 | grep -x A=1", "env B=2 > %t", "grep -x B=2 %t"],
    );
    assert_eq!(
        project.run(&[]).codes(),
        [("fails", "FAIL"), ("passes", "PASS")].into()
    );
}

#[test]
fn limits_and_masks_stay_in_their_test() {
    let project = Project::new();
    let (mask, limit) = ("sh -c umask | grep 0037", "sh -c 'ulimit -n' | grep -x 77");
    project.test("a", &["umask 037", "ulimit -n 77", mask, limit]);
    project.test(
        "b",
        &[
            &mask.replace("grep", "not grep"),
            &limit.replace("grep", "not grep"),
        ],
    );
    project.run(&["-j1", "--order=lexical"]).expect_exit(0);
}

#[test]
fn a_pass_on_a_retry_keeps_the_failed_output() {
    let project = Project::new();
    project.script(
        "bin/second-time",
        "test -e \"$1\" && exit\ntouch \"$1\"\necho first-failure\nexit 1",
    );
    project.write(
        "suite/flaky.test",
        "ALLOW_RETRIES: 1\nRUN: second-time %t\n",
    );
    let ran = project.run(&[]);
    assert_eq!(ran.test("flaky").code, "FLAKYPASS");
    assert!(ran.test("flaky").output.contains("first-failure"));
}

#[test]
fn bytes_that_are_not_utf8_give_verdicts_and_valid_reports() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        let odd_name = project
            .path("suite")
            .join(OsStr::from_bytes(b"caf\xe9.test"));
        fs::write(odd_name, b"\xff\xfe body\nRUN: grep -a body %s\n").unwrap();
        project.test("prints", &["printf '\\377\\001]]>'", "false"]);
        let ran = project.run(&["--xunit-xml-output=junit.xml"]);
        assert_eq!(
            ran.codes(),
            [("caf\u{FFFD}", "PASS"), ("prints", "FAIL")].into()
        );
        let junit = String::from_utf8(fs::read(project.path("junit.xml")).unwrap()).unwrap();
        assert!(!junit.contains('\u{1}'));
    }
}

#[test]
fn many_workers_fit_into_few_descriptors() {
    let project = Project::new();
    for number in 0..300 {
        project.test(&number.to_string(), &["sleep 0.2 | cat | sort | wc -l"]);
    }
    let mut command = project.floodlit_after("ulimit -n 1024");
    let ran = Ran::with_results(command.args(["suite", "-j256"]));
    assert_eq!(ran.expect_exit(0).tests.len(), 300);
    assert_eq!(
        ran.codes().into_values().collect::<BTreeSet<_>>(),
        ["PASS"].into()
    );
}
