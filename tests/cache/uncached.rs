//! Tests that must run every time.

use std::os::unix::net::UnixListener;

use crate::fixture;
use crate::support::{Project, Ran};

/// Runs twice, and checks that the second run could cache a test, but not `names`.
#[track_caller]
fn expect_uncached(project: &Project, names: &[&str]) -> Ran {
    project.test("bystander", &["true"]);
    project.run(&[]);
    let second = project.run(&[]);
    assert_eq!(second.executed(), names);
    second
}

fn python(code: &str) -> String {
    format!("'{}' -ISB -c \"import socket; {code}\"", fixture::python())
}

#[test]
fn failures_and_expected_failures_with_retries() {
    let project = Project::new();
    project.test("fails", &["false"]);
    project.write(
        "suite/retries.test",
        "ALLOW_RETRIES: 1\nXFAIL: *\nRUN: false\n",
    );
    project.write("suite/xpass.test", "XFAIL: *\nRUN: true\n");
    let ran = expect_uncached(&project, &["fails", "retries", "xpass"]);
    let codes: Vec<&str> = ran.codes().into_values().collect();
    assert_eq!(codes, ["PASS", "FAIL", "XFAIL", "XPASS"]);
}

#[test]
fn a_cached_pass_does_not_answer_for_a_test_now_expected_to_fail() {
    let project = Project::new();
    project.test("a", &["true"]);
    project.run(&[]);
    let ran = project.run(&["--xfail", "a.test"]);
    assert_eq!(ran.expect_exit(1).test("a").code, "XPASS");
    assert_eq!(ran.executed(), ["a"]);
}

#[test]
fn tests_marked_in_the_settings() {
    let project = Project::new();
    let marks = "[tests]\nplain = ['**/p.test']\nuncached = ['**/u.test']\nlocal = ['**/l.test']\n";
    project.write("floodlit.toml", marks);
    for name in ["p", "u", "l"] {
        project.test(name, &["true"]);
    }
    expect_uncached(&project, &["p", "u"]).expect_exit(0);
}

#[test]
fn a_mark_starts_at_the_suite_or_at_the_settings() {
    let project = Project::new();
    project.write(
        "floodlit.toml",
        "tests.uncached = ['a.test', 'suite/b.test']",
    );
    for name in ["a", "b", "c"] {
        project.test(name, &["true"]);
    }
    expect_uncached(&project, &["a", "b"]).expect_exit(0);
}

#[test]
fn a_write_outside_the_scratch_files_and_a_process_left_behind() {
    let project = Project::new();
    project.test("leaks", &["sh -c 'sleep 40 >/dev/null 2>&1 &'"]);
    project.test("writes", &["touch %{root}/stray"]);
    expect_uncached(&project, &["leaks", "writes"]).expect_exit(0);
}

#[test]
fn what_no_list_of_paths_can_stand_for() {
    let project = Project::new();
    project.write("data", "");
    project.write("bin/foreign", b"MZ\0\0");
    project.set_mode("bin/foreign", 0o755);
    project.test("foreign", &["sh -c 'foreign; true'"]);
    project.test("machine-state", &["cat /proc/uptime"]);
    let from_removed = "sh -c 'mkdir %t; cd %t; rmdir %t; cat ../../../data'";
    project.test("removed-folder", &[from_removed]);
    expect_uncached(&project, &["foreign", "machine-state", "removed-folder"]).expect_exit(0);
}

#[test]
fn an_ip_socket_and_a_connection_outside_but_not_a_failed_one() {
    let project = Project::new();
    let _listener = UnixListener::bind(project.path("socket")).unwrap();
    let connect = |name| {
        python(&format!(
            "socket.socket(socket.AF_UNIX).connect_ex('{name}')"
        ))
    };
    let datagram = "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)";
    project.test("datagram", &[&python(datagram)]);
    project.test("ip", &[&python("socket.socket(socket.AF_INET)")]);
    project.test("outside", &[&connect("%{root}/socket")]);
    project.test("refused", &[&connect("%{root}/absent")]);
    expect_uncached(&project, &["datagram", "ip", "outside"]).expect_exit(0);
}

#[test]
fn no_cache_and_plain_neither_use_nor_store_passes() {
    for flag in ["--no-cache", "--plain"] {
        let project = Project::new();
        project.test("a", &["true"]);
        project.run(&[flag]).expect_exit(0);
        assert_eq!(project.run(&[]).executed(), ["a"]);
        assert_eq!(project.run(&[flag]).executed(), ["a"]);
    }
}
