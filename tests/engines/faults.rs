//! An engine that fails in the middle of a run.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, thread};

use tempfile::NamedTempFile;

use crate::buildbox::{BuildBox, ran_there, suite_of, unused_address, url_of};
use crate::support::link::Link;
use crate::support::{Ran, wait_until};

const TESTS: usize = 8;
/// With the user set, the first action has results.
const FLAGS: [&str; 3] = [
    "--remote-batch=0.1",
    "--remote-platform=unixUID=1000",
    "--no-cache",
];

/// Calls `fault` when the engine has finished two actions, and is about to start the third.
fn run_with_fault(engine: &mut BuildBox, flags: &[&str], fault: impl FnOnce(&mut BuildBox)) -> Ran {
    let project = suite_of(TESTS);
    engine.hold_from(3);
    thread::scope(|scope| {
        let run = scope.spawn(|| project.run(&[&FLAGS, flags].concat()));
        let is_held = || engine.actions().len() == 3;
        wait_until("an action is held", || is_held() || run.is_finished());
        assert!(is_held());
        fault(engine);
        engine.release();
        run.join().unwrap()
    })
}

#[track_caller]
fn assert_all_ran_there(ran: &Ran) {
    assert_eq!(ran_there(ran.expect_exit(0)).len(), TESTS, "{}", ran.stderr);
}

#[test]
fn a_restart_loses_no_test() {
    let mut engine = BuildBox::engine();
    let flags = ["--remote-executor", &engine.url()];
    assert_all_ran_there(&run_with_fault(&mut engine, &flags, |engine| {
        engine.kill();
        engine.start();
    }));
}

#[test]
fn an_emptied_store_loses_no_test() {
    let mut engine = BuildBox::engine();
    let flags = ["--remote-executor", &engine.url()];
    let ran = run_with_fault(&mut engine, &flags, |engine| engine.empty_store());
    assert_all_ran_there(&ran);
}

#[test]
fn a_dropped_stream_is_taken_up_again() {
    let mut engine = BuildBox::engine();
    let link = Link::to(&engine.url());
    let flags = ["--remote-executor", &link.url];
    assert_all_ran_there(&run_with_fault(&mut engine, &flags, |_| link.cut()));
    let actions = engine.actions();
    assert_eq!(actions.iter().collect::<HashSet<_>>().len(), actions.len());
}

#[test]
fn an_engine_that_finishes_nothing_is_named_while_the_run_waits() {
    let (engine, project) = (BuildBox::engine(), suite_of(TESTS));
    engine.hold_from(1);
    let mut command = project.floodlit();
    command.args(["suite", "--remote-patience=1", "--remote-executor"]);
    command.arg(engine.url()).args(FLAGS);
    command.stderr(fs::File::create(project.path("stderr")).unwrap());
    let warnings = || project.read("stderr").matches("no action in 1 s").count();
    thread::scope(|scope| {
        let run = scope.spawn(|| Ran::with_results(&mut command));
        wait_until("it warns", || warnings() > 0 || run.is_finished());
        engine.release();
        assert_all_ran_there(&run.join().unwrap());
    });
    assert_eq!(warnings(), 1);
}

/// The number of skipped tests, in a report that has them all.
fn skipped_in(junit: &Path) -> usize {
    let report = fs::read_to_string(junit).unwrap();
    assert_eq!(report.matches("<testcase ").count(), TESTS);
    report.matches("<skipped ").count()
}

#[test]
fn an_engine_that_stays_away_ends_the_run_with_its_reports() {
    let (mut engine, junit) = (BuildBox::engine(), NamedTempFile::new().unwrap());
    let report = format!("--xunit-xml-output={}", junit.path().display());
    let flags = [
        "--remote-patience=1",
        &report,
        "--remote-executor",
        &engine.url(),
    ];
    let ran = run_with_fault(&mut engine, &flags, BuildBox::kill);
    assert!(ran.expect_exit(3).stderr.contains("cannot go on with"));
    assert!(skipped_in(junit.path()) > 0);
}

#[test]
fn an_engine_that_is_down_from_the_start_does_too() {
    let (project, url) = (suite_of(TESTS), url_of(unused_address()));
    let ran = project.run(&["--xunit-xml-output=junit.xml", "--remote-executor", &url]);
    assert!(
        ran.expect_exit(3)
            .stderr
            .contains("cannot reach the executor")
    );
    assert_eq!(skipped_in(&project.path("junit.xml")), TESTS);
}
