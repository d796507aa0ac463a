//! A timeout names the command that was running, and has its stack if the program prints one.

use crate::support::{BASH, Project, TestResult, is_running};
use crate::{assert_says, command, failed_run};

/// It loops, and answers SIGABRT as LLVM's tools do. With an argument, its handler never ends.
const LOOPING: &str = r##"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int is_stuck;
static void on_abort(int number) {
  fprintf(stderr, "Stack dump:\n0.\tProgram arguments: loop\n1.\tRunning pass \"unroll\"\n"
                  " #0 0x01 SignalHandler(int) Signals.cpp:0:0\n"
                  " #1 0x02 (/lib/libc.so.6+0x3c050)\n"
                  " #2 0x03 llvm::Unroll<int>::run(llvm::Loop*) Unroll.cpp:12:3\n"
                  "pid %d\n", getpid());
  while (is_stuck) pause();
  signal(number, SIG_DFL);
  raise(number);
}
int main(int count, char **words) {
  is_stuck = count > 1;
  signal(SIGABRT, on_abort);
  for (;;) {}
}
"##;

/// A busy machine may reach a short limit before the program has started.
fn timed_out_with(project: &Project, text: &str) -> TestResult {
    let run = |limit| project.run(&["--timeout", limit]).test("a").clone();
    let mut results = ["1", "5", "30"].into_iter().map(run);
    let found = results.find(|it| it.output.contains(text)).unwrap();
    assert_eq!(found.code, "TIMEOUT");
    found
}

#[test]
fn the_explanation_has_the_command_and_its_stack() {
    let project = Project::new();
    project.compile("bin/loop", LOOPING, &[]);
    project.test("a", &["true", "loop | sort"]);
    let run = |limit| failed_run(command(&project, &["suite", "--timeout", limit])).text();
    let expected = " seconds
    Still running: loop
    Running pass \"unroll\"
    #2 llvm::Unroll::run Unroll.cpp:12:3
  RUN 2      loop | sort
";
    let text = ["1", "5", "30"]
        .into_iter()
        .map(run)
        .find(|it| it.contains("unroll"));
    assert_says(&text.unwrap(), expected);
}

#[test]
fn asking_for_the_stack_changes_neither_lits_lines_nor_what_runs() {
    for (config, run) in [("", "loop"), (BASH, "loop || true")] {
        let project = Project::with_config(config);
        project.compile("bin/loop", LOOPING, &[]);
        project.test("a", &[run, "touch %{root}/went-on"]);
        let log = timed_out_with(&project, "Stack dump:").output;
        let opening = r"^Exit Code: -9\nTimeout: Reached timeout of \d+ seconds\nStill running: loop\n\nCommand Output";
        assert!(regex::Regex::new(opening).unwrap().is_match(&log), "{log}");
        assert!(!project.path("went-on").exists());
    }
}

#[test]
fn a_handler_that_never_ends_is_killed() {
    let project = Project::new();
    project.compile("bin/loop", LOOPING, &[]);
    project.test("a", &["sh -c 'loop stuck; true'"]);
    let log = timed_out_with(&project, "pid ").output;
    let pid = log.split_once("pid ").unwrap().1.lines().next().unwrap();
    assert!(!is_running(pid));
}

#[test]
fn of_commands_that_wait_the_first_is_named() {
    let project = Project::with_config(BASH);
    project.test("a", &["sh -c 'sleep 1000; true' | sort"]);
    timed_out_with(&project, "\nStill running: sleep 1000\n");
}
