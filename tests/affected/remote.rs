//! Functions that other machines recorded.

use crate::fixture::{FAILS, PASSES, assert_has, build, spared, with_tests};
use crate::fleet::{Fleet, was_remote};

#[test]
fn workers_record_functions() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("one");
    with_tests(&fleet.project);
    assert!(fleet.run(&[]).expect_exit(0).tests.values().all(was_remote));
    build(&fleet.project, &[("a", PASSES)]);
    let ran = fleet.run(&["--affected"]);
    assert_eq!(spared(&ran), ["b", "c"]);
    assert!(was_remote(ran.test("a")));
}

#[test]
fn a_machine_that_never_had_the_base_s_build_reuses_its_passes() {
    let fleet = Fleet::start(&[]);
    let project = &fleet.project;
    with_tests(project);
    let run = |cache: &str| {
        project.run(&[
            "--affected",
            "--remote-cache",
            &fleet.url,
            "--cache-dir",
            cache,
        ])
    };
    run("base").expect_exit(0);
    build(project, &[("a", FAILS)]);
    let ran = run("pull-request");
    assert_eq!(spared(ran.expect_exit(1)), ["b", "c"]);
    assert_has(
        &ran.test("a").output,
        "Changed code that it entered ===\ntest_a\n",
    );
    build(project, &[("b", PASSES)]);
    let alone = project.run(&["--affected", "--cache-dir", "pull-request"]);
    assert_eq!(spared(&alone), ["c"]);
}
