//! floodlit itself under pressure.

use std::process::{Command, Stdio};

use crate::support::{Project, Ran, read_results, wait_until};

#[test]
fn a_signal_ends_the_run_though_nobody_reads_its_output() {
    let project = Project::new();
    project.test("a", &["sh -c 'yes | head -c 400000'"]);
    project.test("b", &["touch %{root}/started", "sleep 1000"]);
    let mut command = project.floodlit();
    command.args([
        "suite",
        "-a",
        "-j1",
        "--order=lexical",
        "-o",
        "results.json",
    ]);
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the second test runs", || project.path("started").exists());
    Ran::of(Command::new("kill").arg(run.id().to_string())).expect_exit(0);
    wait_until("the run ends", || run.try_wait().unwrap().is_some());
    assert_eq!(run.wait().unwrap().code(), Some(3));
    assert_eq!(
        read_results(&project.path("results.json"))["a"].code,
        "PASS"
    );
}

#[test]
fn a_limit_on_file_size_costs_the_cache_and_still_binds_tests() {
    let project = Project::new();
    project.test("small", &["true"]);
    project.test(
        "large",
        &["not --crash dd if=/dev/zero of=%t bs=1M count=1"],
    );
    project.script("bin/not", "shift; \"$@\"; [ $? = 153 ]");
    let ran = Ran::with_results(project.floodlit_after("ulimit -f 16").arg("suite"));
    assert!(ran.expect_exit(0).stderr.contains("--cache-dir"), "{ran:?}");
    assert_eq!(ran.tests.len(), 2);
}
