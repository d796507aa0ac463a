//! Commands find themselves in the processes that lit would give them, and none is left over.

use std::process::{Command, Stdio};

use crate::run_both;
use crate::support::{BASH, Project, Ran, is_running, real_lit, wait_until};

/// Runs its arguments in a new session, whose terminal has had some lines typed at it.
const AT_A_TERMINAL: &str = r#"
import fcntl, os, sys, termios
ours, theirs = os.openpty()
os.write(ours, b"typed\n" * 20)
os.set_inheritable(ours, True)
os.setsid()
fcntl.ioctl(theirs, termios.TIOCSCTTY, 0)
os.execv(sys.argv[1], sys.argv[1:])
"#;

fn at_a_terminal(project: &Project) -> Command {
    project.floodlit_under(&["python3", "-c", AT_A_TERMINAL])
}

/// floodlit gives these verdicts with and without its shortcuts, and so does lit.
fn expect_codes(project: &Project, expected: &[(&str, &str)]) {
    let (theirs, ours) = run_both(project, &real_lit());
    for ran in [theirs, ours, project.run(&["--plain"])] {
        assert_eq!(Vec::from_iter(ran.codes()), expected, "{ran:?}");
    }
}

fn recorded_pid(project: &Project, file: &str) -> String {
    wait_until("the pid is written", || {
        project.path(file).exists() && project.read(file).ends_with('\n')
    });
    project.read(file).trim().to_owned()
}

#[test]
fn no_command_leads_a_process_group() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        project.test("fails", &["setsid false"]);
        project.test("passes", &["true | python3 -c 'import os; os.setsid()'"]);
        expect_codes(&project, &[("fails", "FAIL"), ("passes", "PASS")]);
    }
}

#[test]
fn the_errors_of_an_earlier_command_go_to_a_file_and_those_of_the_last_to_a_pipe() {
    let project = Project::new();
    project.script("bin/errs-to-file", "test -f /dev/stderr");
    project.test("earlier", &["errs-to-file | true"]);
    project.test("forbids", &["not errs-to-file | true"]);
    project.test("last", &["true | errs-to-file"]);
    let expected = [("earlier", "PASS"), ("forbids", "FAIL"), ("last", "FAIL")];
    expect_codes(&project, &expected);
}

#[test]
fn the_internal_shell_waits_for_the_holders_of_the_pipes_that_lit_reads() {
    let project = Project::new();
    project.script("bin/late", "(sleep 0.6; echo late) &");
    project.script("bin/reads-late", "exec 3<&0; (sleep 0.6; cat <&3) &");
    project.script(
        "bin/awaits",
        "(until test -e \"$1\"; do sleep 0.05; done) > /dev/null &",
    );
    project.test("earlier-stderr", &["awaits %t | true", "touch %t"]);
    project.test("forbids", &["late > %t", "not grep late %t"]);
    project.test("input", &["echo given | reads-late > %t", "grep given %t"]);
    project.test(
        "unread",
        &["sh -c '(sleep 0.6; touch %t) &' | true", "ls %t"],
    );
    let expected = [
        ("earlier-stderr", "PASS"),
        ("forbids", "FAIL"),
        ("input", "PASS"),
        ("unread", "PASS"),
    ];
    expect_codes(&project, &expected);
}

#[test]
fn bash_waits_for_no_holder_until_the_script_ends() {
    let project = Project::with_config(BASH);
    project.script(
        "bin/awaits",
        "(until test -e \"$1\"; do sleep 0.05; done; sleep 0.6; touch \"$1.end\") &",
    );
    project.test("a", &["awaits %t", "touch %t"]);
    for flags in [&["--no-cache"][..], &["--plain"]] {
        let ran = project.run(flags);
        assert_eq!(
            ran.expect_exit(0).test("a").used("no-bash"),
            flags != ["--plain"]
        );
        assert!(project.path("out/Output/a.test.tmp.end").exists());
    }
}

#[test]
fn a_test_can_use_the_terminal() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        project.test("reads", &["head -1 /dev/tty | grep typed"]);
        project.test("other", &["sh -c 'exit 0' > %t; test -e %t"]);
        let run = |flags: &[&str]| {
            Ran::with_results(
                at_a_terminal(&project)
                    .args(["suite", "--timeout=60"])
                    .args(flags),
            )
        };
        for flags in [&["--plain"][..], &["--no-cache"], &[]] {
            run(flags).expect_exit(0);
        }
        assert_eq!(run(&[]).expect_exit(0).executed(), ["reads"]);
    }
}

#[test]
fn a_timeout_and_the_end_of_a_test_kill_all_that_it_started() {
    for (has_terminal, flags) in [
        (false, &[][..]),
        (false, &["--plain"]),
        (true, &["--plain"]),
    ] {
        let project = Project::new();
        project.test("a-holds", &["sh -c 'sleep 1000 & echo $! > %{root}/holds'"]);
        project.test(
            "b-leaves",
            &["sh -c 'sleep 1000 >/dev/null 2>&1 & echo $! > %{root}/leaves'"],
        );
        project.test(
            "c-session",
            &["env -u TMPDIR setsid sh -c 'sleep 1000 & echo $! > %{root}/session'"],
        );
        let hides = "setsid sh -c 'echo $$ > $0; exec sleep 1000' $1 >/dev/null 2>&1 &\nuntil test -s $1; do sleep 0.01; done";
        project.script("bin/hides", hides);
        project.test("c-slips-away", &["hides %{root}/hidden"]);
        let has_ended =
            |file| format!("not grep -s ') [RS] ' /proc/%{{readfile:%{{root}}/{file}.pid}}/stat");
        let copy = |file| format!("tr -d '\\n' < %{{root}}/{file} > %{{root}}/{file}.pid");
        let lines = ["holds", "leaves", "session", "hidden"]
            .map(|file| [copy(file), has_ended(file)])
            .concat();
        project.test("d-after", &Vec::from_iter(lines.iter().map(String::as_str)));
        let mut command = if has_terminal {
            at_a_terminal(&project)
        } else {
            project.floodlit()
        };
        let ran = Ran::with_results(
            command
                .args(["suite", "-j1", "--order=lexical", "--timeout=4"])
                .args(flags),
        );
        let codes = Vec::from_iter(ran.codes().into_values());
        assert_eq!(
            codes,
            ["TIMEOUT", "PASS", "TIMEOUT", "PASS", "PASS"],
            "{ran:?}"
        );
    }
}

#[test]
fn kill_9_ends_what_left_its_group_or_shares_ours() {
    for has_terminal in [false, true] {
        let project = Project::new();
        project.script("bin/starts", "(setsid sleep 1000 & echo $! > \"$1/orphan\")\nenv -i sleep 1000 &\necho $! > \"$1/child\"\nwait");
        project.test("a", &["starts %{root}"]);
        let mut command = if has_terminal {
            at_a_terminal(&project)
        } else {
            project.floodlit()
        };
        let mut run = command
            .args(["suite", "--plain"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let pids = ["orphan", "child"].map(|file| recorded_pid(&project, file));
        assert!(pids.iter().all(|pid| is_running(pid)));
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until("all have gone", || !pids.iter().any(|pid| is_running(pid)));
    }
}

#[test]
fn exit_statuses_count_when_sigchld_was_ignored() {
    let project = Project::new();
    project.test("fails", &["false"]);
    project.test("passes", &["not false"]);
    let ignoring = "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.execv(sys.argv[1], sys.argv[1:])";
    for flags in [&[][..], &["--plain"]] {
        let mut command = project.floodlit_under(&["python3", "-c", ignoring]);
        let ran = Ran::with_results(command.arg("suite").args(flags));
        assert_eq!(
            ran.codes(),
            [("fails", "FAIL"), ("passes", "PASS")].into(),
            "{ran:?}"
        );
    }
}

#[test]
fn a_write_past_the_limit_on_file_size_ends_the_command() {
    let project = Project::new();
    project.test(
        "a",
        &["sh -c 'ulimit -f 0; sh -c \"echo a > $0\"; test $? = 153' %t"],
    );
    let ran = Ran::with_results(project.floodlit_after("trap '' XFSZ").arg("suite"));
    ran.expect_exit(0);
}

#[test]
fn not_crash_env_runs_both_programs() {
    let project = Project::new();
    project.script("bin/not", "shift; SET_BY_NOT=1 \"$@\"; exit 1");
    project.test("a", &["not --crash env > %t || true", "grep SET_BY_NOT %t"]);
    project.run(&[]).expect_exit(0);
}
