//! What a worker and a team's cache can vouch for.

use crate::fixture::{Fleet, was_remote};
use crate::support::Ran;

#[test]
fn a_failure_ends_the_teams_passes_however_the_test_was_run() {
    for flag in ["--plain", "--no-cache", "--audit=100"] {
        let fleet = Fleet::start(&[]);
        let project = &fleet.project;
        // No evidence covers a folder's time.
        project.write("suite/Inputs/data", "");
        project.write("suite/Newer/data", "");
        project.test("a", &["test %S/Newer -nt %S/Inputs"]);
        project.set_time("suite/Inputs", 1000);
        project.set_time("suite/Newer", 2000);
        let run = |client: &str, flags: &[&str]| {
            project.run(
                &[
                    &["--remote-cache", &fleet.url, "--cache-dir", client],
                    flags,
                ]
                .concat(),
            )
        };
        run("first", &[]).expect_exit(0);
        project.set_time("suite/Inputs", 3000);
        assert!(run("second", &[]).test("a").cached);
        run("third", &[flag]).expect_exit(1);
        assert_eq!(run("fourth", &[]).test("a").code, "FAIL", "{flag}");
    }
}

#[test]
fn a_worker_sees_files_in_their_order_of_time() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("one");
    for (name, time) in [("old", 1_000_000_001), ("new", 1_000_000_002)] {
        let file = std::fs::File::open(fleet.project.write(&format!("suite/Inputs/{name}"), ""));
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_nanos(time * 1000);
        file.unwrap().set_modified(time).unwrap();
    }
    fleet
        .project
        .test("a", &["test %S/Inputs/new -nt %S/Inputs/old"]);
    fleet
        .project
        .test("b", &["! test %S/Inputs/new -nt %S/Inputs/old"]);
    let ran = fleet.run(&[]);
    assert!(was_remote(ran.test("a")), "{ran:?}");
    assert_eq!(ran.test("b").code, "FAIL");
}

#[test]
fn a_worker_and_a_coordinator_mend_folders_that_were_emptied() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("one");
    fleet.project.test("a", &["grep RUN %s"]);
    for _ in 0..2 {
        let ran = fleet.run(&["--no-cache"]);
        assert!(was_remote(ran.test("a")), "{ran:?}");
        Ran::of(
            fleet
                .project
                .command("sh")
                .args(["-c", "rm -rf one/* state/*"]),
        );
    }
}

#[test]
fn a_worker_vouches_for_no_test_that_root_would_not_have_been_refused() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("one");
    let closed = "echo x > %t && chmod 000 %t";
    for (name, commands) in [
        ("read", [closed, "! /bin/cat %t"]),
        ("probe", [closed, "! test -w %t"]),
        ("enter", ["mkdir %t && chmod 500 %t", "! touch %t/inside"]),
        ("owner", ["touch %t", "! chown 12345 %t"]),
        ("ordinary", ["touch %t && chmod 400 %t", "/bin/cat %t"]),
    ] {
        fleet.project.test(name, &commands);
    }
    let ran = fleet.run(&[]);
    assert_eq!(ran.codes(), fleet.project.run(&["--plain"]).codes());
    assert!(was_remote(ran.test("ordinary")), "{ran:?}");
}

#[test]
fn a_remote_test_inherits_the_clients_limits_and_signals() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("one");
    let check =
        "[ $(ulimit -n) = 900 ] && [ $(ulimit -t) = 5000 ] && sh -c 'kill -USR1 $$; kill $$'";
    fleet.project.script("bin/check", check);
    fleet.project.test("a", &["check"]);
    let setup = "ulimit -Sn 900 && ulimit -St 5000 && trap '' USR1 TERM";
    let mut client = fleet.project.floodlit_after(setup);
    let ran = Ran::with_results(client.args(["suite", "--coordinator", &fleet.url]));
    assert!(was_remote(ran.expect_exit(0).test("a")), "{ran:?}");
}
