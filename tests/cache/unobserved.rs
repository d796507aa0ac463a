//! Where a container refuses seccomp listeners.

use crate::fixture::{NONE, warnings};
use crate::support::{Project, Ran};

/// Runs its arguments as such a container would.
const CONTAINER: &str = r#"
    #include <errno.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        struct sock_fprog filter = {4, steps};
        return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execv(argv[1], argv + 1);
    }"#;

fn project() -> Project {
    let project = Project::new();
    project.compile("container", CONTAINER, &[]);
    project.write("data", "good");
    project.test("reads", &["sh -c 'grep good %{root}/data'"]);
    project.test("runs", &["uname"]);
    project
}

fn run_contained(project: &Project) -> Ran {
    let container = project.path("container");
    Ran::with_results(
        project
            .floodlit_under(&[container.to_str().unwrap()])
            .arg("suite"),
    )
}

#[test]
fn it_says_so_once_and_runs_uncached() {
    let project = project();
    for _ in 0..2 {
        let ran = run_contained(&project);
        assert_eq!(ran.expect_exit(0).executed(), ["reads", "runs"]);
        assert_eq!(
            ran.stderr.matches("seccomp was refused").count(),
            1,
            "{ran:?}"
        );
        assert!(warnings(&ran) <= 1, "{ran:?}");
    }
}

#[test]
fn declared_inputs_serve_those_who_ask_for_them_and_no_run_that_observes() {
    let project = project();
    project.write("floodlit.toml", "[cache]\ndeclared_inputs = true\n");
    run_contained(&project).expect_exit(0);
    assert_eq!(run_contained(&project).executed(), NONE);
    assert_eq!(project.run(&[]).executed(), ["reads", "runs"]);

    project.write("data", "evil");
    assert_eq!(run_contained(&project).executed(), ["reads"]);
    project.script("bin/uname", "exit 1");
    assert_eq!(run_contained(&project).test("runs").code, "FAIL");
}
