//! A run that cannot start, or cannot finish, says so once and has the right exit code.

use std::process::{Command, Stdio};

use crate::support::{Project, Ran, read_results, wait_until};

#[track_caller]
fn expect_refusal(ran: &Ran, named: &str) {
    assert!(ran.expect_exit(2).stderr.contains(named), "{ran:?}");
    assert!(!ran.stdout.contains("Testing"), "{ran:?}");
}

fn project() -> Project {
    let project = Project::new();
    project.test("a", &["touch %{root}/ran"]);
    project
}

#[test]
fn a_missing_path() {
    expect_refusal(&project().call(&["suite/absent.test"]), "absent.test");
    expect_refusal(&project().call(&["nowhere"]), "nowhere");
}

#[test]
fn a_config_that_raises() {
    let project = project();
    project.configure("raise ValueError('no such target')");
    let ran = project.run(&[]);
    expect_refusal(&ran, "lit.cfg.py");
    expect_refusal(&ran, "no such target");
}

#[test]
fn no_python() {
    let project = project();
    let mut command = project.floodlit();
    command.env("FLOODLIT_PYTHON", project.path("bin/no-python"));
    expect_refusal(&Ran::of(command.arg("suite")), "no-python");
}

#[test]
fn bad_settings() {
    let project = project();
    project.write("floodlit.toml", "[cache\n");
    expect_refusal(&project.run(&[]), "floodlit.toml");
}

#[test]
fn a_report_that_cannot_be_written_is_found_before_any_test_runs() {
    let project = project();
    project.write("kept.xml", "earlier");
    for (flag, path) in [("--html", "absent/page.html"), ("--markdown", "bin")] {
        let ran = project.run(&["--xunit-xml-output=kept.xml", flag, path]);
        expect_refusal(&ran, path);
        assert_eq!(ran.stderr.lines().count(), 1);
    }
    assert!(!project.path("ran").exists());
    assert_eq!(project.read("kept.xml"), "earlier");
}

#[test]
fn a_report_that_does_not_fit_fails_the_run() {
    let ran = project().run(&["--xunit-xml-output=/dev/full"]);
    assert!(ran.expect_exit(3).stderr.contains("/dev/full"));
}

#[test]
fn bad_values_get_lits_messages() {
    let project = project();
    let message = "error: argument --max-failures: requires positive integer, but found '0'";
    expect_refusal(&project.run(&["--max-failures=0"]), message);
    let message = "error: --run-shard must be between 1 and --num-shards (inclusive)";
    expect_refusal(&project.run(&["--num-shards=3", "--run-shard=4"]), message);
}

#[test]
fn limits_on_failures_and_time_skip_the_rest() {
    let project = Project::new();
    project.test("a", &["false"]);
    project.test("b", &["sleep 100"]);
    let ran = project.run(&["-j1", "--max-failures=1"]);
    assert!(ran.expect_exit(1).stdout.contains("Skipped: 1"), "{ran:?}");
    let ran = project.run(&["--filter=b.test", "--max-time=1"]);
    assert!(ran.expect_exit(0).stderr.contains("reached timeout"));
}

#[test]
fn a_signal_reports_what_finished_and_skips_the_rest() {
    for signal in ["-INT", "-TERM"] {
        let project = project();
        let hang = "sh -c 'echo $$ > %t; mv %t %{root}/pid; exec sleep 100'";
        project.test("b", &[hang]);
        project.test("c", &["true"]);
        let mut command = project.floodlit();
        command.args(["suite", "-j1", "--ignore-fail", "-o", "results.json"]);
        let run = command.stdout(Stdio::piped()).spawn().unwrap();
        wait_until("the second test runs", || project.path("pid").exists());
        Ran::of(Command::new("kill").args([signal, &run.id().to_string()])).expect_exit(0);

        let ran = Ran::from_output(run.wait_with_output().unwrap());
        assert!(ran.expect_exit(3).stdout.contains("Skipped: 2"), "{ran:?}");
        let results = read_results(&project.path("results.json"));
        assert_eq!(Vec::from_iter(results.keys()), ["a"]);
        let command_line = format!("/proc/{}/cmdline", project.read("pid").trim());
        assert!(std::fs::read(command_line).unwrap_or_default().is_empty());
    }
}
