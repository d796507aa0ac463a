//! Files that change while a run goes on.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::{Project, Ran, wait_until};

/// A line of the test `a` that waits for the next edit.
const PAUSE: &str = "sh -c ': > %t.paused; while [ -e %t.paused ]; do sleep 0.01; done'";

fn run_with_edits(project: &Project, edits: &[&(dyn Fn() + Sync)]) -> Ran {
    let (sign, ended) = (
        project.path("out/Output/a.test.tmp.paused"),
        AtomicBool::new(false),
    );
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut edits = edits.iter();
            wait_until("the run ends", || {
                if sign.exists() {
                    edits.next().inspect(|edit| edit());
                    fs::remove_file(&sign).unwrap();
                }
                ended.load(SeqCst)
            });
        });
        let ran = project.run(&[]);
        ended.store(true, SeqCst);
        ran
    })
}

/// A suite without Python is discovered at once, so no test is started early and then again.
fn project_with(lines: &[&str]) -> Project {
    let project = Project::new();
    fs::remove_file(project.path("suite/lit.cfg.py")).unwrap();
    let root = project.root().display();
    let settings = format!(
        "[suite]\nsuffixes = ['.test']\nexec_root = '../out'\nsubstitutions = {{ '%{{data}}' = '{root}/data' }}"
    );
    project.write("suite/floodlit.toml", settings);
    project.write("data/file", "good");
    project.test("a", lines);
    project
}

/// The test passes thanks to the edits, and must not pass again without them.
#[track_caller]
fn expect_one_pass(project: &Project, edits: &[&(dyn Fn() + Sync)]) {
    run_with_edits(project, edits).expect_exit(0);
    let why = project.call(&["why", "suite/a.test"]);
    assert!(why.stdout.contains("changed while it ran"), "{why:?}");
    assert_eq!(run_with_edits(project, &[]).test("a").code, "FAIL");
}

#[test]
fn an_input_changes_after_it_was_read() {
    let project = project_with(&["grep good %{data}/file", PAUSE]);
    expect_one_pass(&project, &[&|| drop(project.write("data/file", "evil"))]);
}

#[test]
fn an_input_changes_and_changes_back() {
    let project = project_with(&[
        "grep good %{data}/file",
        PAUSE,
        "grep evil %{data}/file",
        PAUSE,
    ]);
    let write = |word| drop(project.write("data/file", word));
    expect_one_pass(&project, &[&|| write("evil"), &|| write("good")]);
}

#[test]
fn a_file_comes_and_goes() {
    for [absent, present] in [
        ["not cat %{data}/guest", "cat %{data}/guest"],
        ["ls %{data} | not grep guest", "ls %{data} | grep guest"],
    ] {
        let project = project_with(&[absent, PAUSE, present, PAUSE]);
        let come = || drop(project.write("data/guest", ""));
        let go = || fs::remove_file(project.path("data/guest")).unwrap();
        expect_one_pass(&project, &[&come, &go]);
    }
}

#[test]
fn a_folder_is_swapped_and_swapped_back() {
    let project = project_with(&[
        "grep good %{data}/file",
        PAUSE,
        "grep evil %{data}/file",
        PAUSE,
    ]);
    project.write("other/file", "evil");
    let swap = || {
        for (from, to) in [("data", "moving"), ("other", "data"), ("moving", "other")] {
            fs::rename(project.path(from), project.path(to)).unwrap();
        }
    };
    expect_one_pass(&project, &[&swap, &swap]);
}

#[test]
fn a_missing_folder_appears_and_is_read_from() {
    let project = project_with(&[
        "not cat %{data}/new/one",
        PAUSE,
        "grep good %{data}/new/two",
    ]);
    let appear = || drop(project.write("data/new/two", "good"));
    run_with_edits(&project, &[&appear]).expect_exit(0);
    project.write("data/new/two", "evil");
    assert_eq!(run_with_edits(&project, &[]).test("a").code, "FAIL");
}

#[test]
fn an_earlier_test_rewrites_what_a_later_one_reads() {
    let project = project_with(&["grep good %{data}/made"]);
    project.test("b", &["cp %{data}/file %{data}/made"]);
    project.test("c", &["grep good %{data}/made"]);
    project.write("data/made", "good");
    let run = || project.run(&["-j1", "--order=lexical"]);
    run().expect_exit(0);
    assert_eq!(run().executed(), ["b"]);
    project.write("data/file", "evil");
    let ran = run();
    assert_eq!(ran.executed(), ["b", "c"]);
    assert_eq!(ran.test("c").code, "FAIL");
}
