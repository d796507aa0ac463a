//! Attempts do not meet each other's files.

use std::thread;

use crate::support::{Project, Ran, wait_until};

/// It exits with 1 if it is observed.
const NEEDS_PLAIN: &str = "#include <stdio.h>
int main(void) {
  int filters = 0;
  char line[256];
  for (FILE *status = fopen(\"/proc/self/status\", \"r\"); fgets(line, sizeof line, status);)
    sscanf(line, \"Seccomp_filters: %d\", &filters);
  return filters != FILTERS;
}";

#[test]
fn a_second_run_waits_for_the_files_of_the_first() {
    let project = Project::new();
    // The first run goes on only after the second has had time to come to the same test.
    let wait = "sh -c 'until [ -e %{root}/go ]; do sleep 0.01; done'";
    project.test("a", &["echo error > %t", wait, "not grep error %t"]);
    project.test("b", &["sh -c 'sleep 0.3; touch %{root}/go'"]);
    thread::scope(|scope| {
        let first = scope.spawn(|| project.run(&["--plain", "--filter=a.test"]));
        let scratch = project.path("out/Output/a.test.tmp");
        wait_until("the first run has written", || scratch.exists());
        project.test("a", &["true"]);
        let second = scope.spawn(|| project.run(&["-j2"]));
        assert_eq!(first.join().unwrap().test("a").code, "FAIL");
        second.join().unwrap().expect_exit(0);
    });
}

#[test]
fn a_pass_that_met_another_runs_file_is_not_cached() {
    let project = Project::new();
    project.test("a", &["touch %{root}/out/Output/b.test.tmp.x"]);
    project.test("b", &["cat %t.x"]);
    project.run(&["-j1", "--order=lexical"]).expect_exit(0);
    assert_eq!(project.run(&["--filter=b.test"]).test("b").code, "FAIL");
}

#[test]
fn a_second_attempt_does_not_trip_over_what_the_first_made() {
    let project = Project::new();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let filters = status
        .lines()
        .find_map(|it| it.strip_prefix("Seccomp_filters:"));
    let flag = format!("-DFILTERS={}", filters.unwrap().trim());
    project.compile("bin/needs-plain", NEEDS_PLAIN, &[&flag]);
    let make =
        "sh -c 'mkdir work && mkdir work/inner && echo >> work/inner/log && ln -s work link'";
    project.test("a", &[make, "needs-plain"]);
    project.test("audited", &["sh -c 'mkdir other'"]);
    for flag in ["--no-cache", "--audit=100"] {
        Ran::of(project.command("rm").args(["-rf", "out", "cache"]));
        let ran = project.run(&[flag]);
        let output = &ran.expect_exit(0).test("a").output;
        assert!(output.contains("with shortcuts, failed"), "{ran:?}");
    }
}

#[test]
fn cleaning_for_a_second_attempt_removes_no_only_copy() {
    for command in [
        "mv %S/data %S/data.saved",
        "sed -i.saved s/precious/changed/ %S/data && sed -i s/changed/precious/ %S/data",
        "cp -n %S/data %S/data.saved && echo changed > %S/data",
    ] {
        let project = Project::new();
        project.write("suite/data", "precious");
        project.test("a", &[command, "false"]);
        project.run(&[]).expect_exit(1);
        assert_eq!(project.read("suite/data.saved"), "precious", "{command}");
    }
}

#[test]
fn the_first_log_is_kept_when_the_second_attempt_fails_in_another_way() {
    let project = Project::new();
    project.write("once", "");
    project.test(
        "a",
        &[
            "sh -c 'rm %{root}/once'",
            "sh -c 'echo the real cause; false'",
        ],
    );
    let ran = project.run(&[]);
    assert!(
        ran.expect_exit(1)
            .test("a")
            .output
            .contains("| the real cause"),
        "{ran:?}"
    );
}

#[test]
fn the_temporary_folder_is_where_lit_has_it_and_no_longer() {
    let project = Project::with_config("os.environ['TMPDIR'] = os.path.join(root, 'bin')");
    project.test("a", &["printenv TMPDIR > %{root}/seen"]);
    let seen = |command: &mut std::process::Command| {
        Ran::of(command.arg("suite").env("TMPDIR", project.path("gone"))).expect_exit(0);
        project.read("seen")
    };
    let lits = seen(&mut project.command(crate::support::real_lit()));
    let ours = seen(&mut project.floodlit());
    assert!(
        ours.starts_with(project.path("bin").to_str().unwrap()),
        "{ours}"
    );
    assert!(ours.len() <= lits.len(), "{ours} {lits}");
}
