//! Kernels that lack an ability. A seccomp filter refuses the call as each of them would.

use crate::IN_ORDER;
use crate::support::{Project, Ran, SLOW_START};

/// Runs its arguments with CALL failing with ERROR, if its argument INDEX passes TEST against VALUE.
const REFUSING: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALL, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16 + 8 * INDEX),
      BPF_JUMP(BPF_JMP | TEST | BPF_K, VALUE, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ERROR),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {6, steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execv(argv[1], argv + 1);
}
"#;

/// Checks the verdicts of a small suite under the refusal, and returns the run.
fn run_refusing(refusal: [&str; 5]) -> Ran {
    let project = Project::new();
    project.compile(
        "bin/tool",
        &[
            SLOW_START,
            "int main(int argc, char **argv) { return argc - 1; }",
        ]
        .concat(),
        &[],
    );
    let names = ["CALL", "INDEX", "TEST", "VALUE", "ERROR"]
        .iter()
        .zip(refusal);
    let flags = Vec::from_iter(names.map(|(name, value)| format!("-D{name}={value}")));
    project.compile(
        "refusing",
        REFUSING,
        &Vec::from_iter(flags.iter().map(String::as_str)),
    );
    project.use_thrice("tool");
    project.test("fails", &["tool 1"]);
    project.test("floods", &["seq 100000 | sort"]);
    let mut command = project.floodlit_under(&[project.path("refusing").to_str().unwrap()]);
    let ran = Ran::with_results(command.arg("suite").args(IN_ORDER));
    let codes = Vec::from_iter(ran.codes().into_values());
    assert_eq!(codes, ["PASS", "PASS", "PASS", "FAIL", "PASS"], "{ran:?}");
    ran
}

#[track_caller]
fn expect_one_note_and_no_warm_start(ran: &Ran, note: &str) {
    assert_eq!(ran.stderr.matches(note).count(), 1, "{ran:?}");
    assert!(!ran.used("2", "warm"));
}

#[test]
fn before_linux_5_5_no_call_can_be_let_go_on() {
    let ran = run_refusing([
        "SYS_ioctl",
        "1",
        "BPF_JEQ",
        "SECCOMP_IOCTL_NOTIF_SEND",
        "EINVAL",
    ]);
    expect_one_note_and_no_warm_start(&ran, "before Linux 5.5");
}

#[test]
fn another_program_holds_the_listener() {
    let ran = run_refusing([
        "SYS_seccomp",
        "0",
        "BPF_JEQ",
        "SECCOMP_SET_MODE_FILTER",
        "EBUSY",
    ]);
    expect_one_note_and_no_warm_start(&ran, "WSL2");
}

#[test]
fn the_memory_of_children_may_not_be_read() {
    let ran = run_refusing(["SYS_process_vm_readv", "0", "BPF_JGE", "0", "EPERM"]);
    expect_one_note_and_no_warm_start(&ran, "ptrace_scope");
}

#[test]
fn processes_come_without_a_pidfd() {
    for refusal in [
        ["SYS_clone", "0", "BPF_JSET", "CLONE_PIDFD", "EINVAL"],
        ["SYS_pidfd_open", "0", "BPF_JGE", "0", "ENOSYS"],
    ] {
        assert!(run_refusing(refusal).used("2", "warm"));
    }
}

#[test]
fn before_linux_5_19_a_received_call_can_be_interrupted() {
    let ran = run_refusing(["SYS_seccomp", "1", "BPF_JSET", "32", "EINVAL"]);
    assert!(ran.used("2", "warm"));
}
