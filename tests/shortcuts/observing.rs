//! Being observed changes nothing that a program sees, or else the attempt does not count.

use crate::IN_ORDER;
use crate::support::{Project, SLOW_START};

/// Looks at a file while a timer's signals rain on it, and succeeds if a look is interrupted.
const INTERRUPTED: &str = r#"
#include <signal.h>
#include <sys/time.h>
static void tick(int signal) {}
int main(int argc, char **argv) {
  if (argc == 1) return 0;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = FLAGS}, 0);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
  for (int look = 0; look < 20000; look++)
    if (access("/", F_OK) != 0) return 0;
  return 1;
}
"#;

#[test]
fn an_interrupted_call_gives_no_pass() {
    for flags in [&[][..], &["--no-cache"]] {
        let project = Project::new();
        project.compile(
            "bin/warm",
            &[SLOW_START, INTERRUPTED].concat(),
            &["-DFLAGS=0"],
        );
        project.compile(
            "bin/fresh",
            &["#include <unistd.h>", INTERRUPTED].concat(),
            &["-DFLAGS=0"],
        );
        project.use_thrice("warm");
        project.test("fresh", &["fresh look"]);
        project.test("warm", &["warm look"]);
        let ran = project.run(&[IN_ORDER, flags].concat());
        assert!(ran.used("2", "warm"));
        assert_eq!(
            [&ran.test("fresh").code, &ran.test("warm").code],
            ["FAIL"; 2]
        );
    }
}

#[test]
fn a_call_that_is_restarted_costs_no_pass() {
    let project = Project::new();
    project.compile(
        "bin/tool",
        &["#include <unistd.h>", INTERRUPTED].concat(),
        &["-DFLAGS=SA_RESTART"],
    );
    project.test("a", &["not tool look"]);
    project.run(&[]).expect_exit(0);
    assert!(project.run(&[]).expect_exit(0).test("a").cached);
}

/// Succeeds if it was started in a way that lets it gain privileges.
const MAY_GAIN_PRIVILEGES: &str = r#"
#include <stdio.h>
#include <string.h>
int main(void) {
  char line[256];
  for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
    if (!strcmp(line, "NoNewPrivs:\t1\n")) return 1;
}
"#;

#[test]
fn a_program_that_gains_privileges_runs_unobserved() {
    let project = Project::new();
    for (name, mode) in [("bin/user", 0o4755), ("bin/group", 0o2755)] {
        project.compile(name, MAY_GAIN_PRIVILEGES, &[]);
        project.set_mode(name, mode);
    }
    project.write(
        "bin/script",
        format!("#!{}\n", project.path("bin/user").display()),
    );
    project.set_mode("bin/script", 0o755);
    project.test("direct", &["not user"]);
    project.test("indirect", &["not sh -c 'cd %{root}/bin && ./group'"]);
    project.test("interpreter", &["not script"]);
    let plain = project.run(&["--plain"]);
    for flags in [&[][..], &["--no-cache"]] {
        assert_eq!(project.run(flags).codes(), plain.codes());
    }
}

#[test]
fn a_program_that_asks_about_filters_runs_unobserved() {
    let project = Project::new();
    let source = "#include <sys/prctl.h>\nint main(void) { return !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); }";
    project.compile("bin/is-restricted", source, &[]);
    project.test("a", &["is-restricted"]);
    assert_eq!(project.run(&[]).codes(), project.run(&["--plain"]).codes());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_that_makes_32_bit_calls_runs_unobserved() {
    let project = Project::new();
    // This is `getpid` in the x32 ABI, which fails harmlessly where the kernel lacks that.
    let source = MAY_GAIN_PRIVILEGES.replace(
        "char line",
        "long syscall(long, ...); syscall(0x40000027); char line",
    );
    project.compile("bin/tool", &source, &[]);
    project.test("a", &["not tool"]);
    assert_eq!(project.run(&[]).codes(), project.run(&["--plain"]).codes());
}
