//! `debug` starts the right tool, with all that the test would give it.

use crate::support::terminal::Terminal;
use crate::support::{BASH, Project, Ran, is_running, wait_until};
use crate::{expect_error, expect_parts};

/// It prints what it was started with, and then does what its first argument says.
const TOOL: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static const char *value(const char *name) { return getenv(name) ? getenv(name) : "unset"; }
void fall_over(void) { abort(); }
int main(int count, char **words) {
  char input[99] = "", folder[999];
  fread(input, 1, 98, stdin);
  printf("%s", strrchr(words[0], '/') ? strrchr(words[0], '/') + 1 : words[0]);
  for (int i = 1; i < count; i++) printf(" <%s>", words[i]);
  printf(" in %s A=%s OWN=%s LINES=%s read [%s]\n", strrchr(getcwd(folder, 999), '/') + 1,
         value("A"), value("OWN"), value("LINES"), input);
  fflush(stdout);
  const char *task = count > 1 ? words[1] : "";
  if (!strcmp(task, "crash")) fall_over();
  while (!strcmp(task, "hang")) pause();
  return !strcmp(task, "fail");
}
"#;

fn project(config: &str) -> Project {
    let project = Project::with_config(config);
    project.compile("bin/opt", TOOL, &["-g"]);
    for name in ["llc", "llvm-dis", "é tool"] {
        std::fs::copy(project.path("bin/opt"), project.path("bin").join(name)).unwrap();
    }
    let not = r#"[ "$1" = --crash ] && shift; ! "$@""#;
    project.script("bin/not", not);
    project
}

/// Debugs a test with these lines, under a command that just runs the tool.
fn debug(project: &Project, lines: &[&str], flags: &[&str]) -> Ran {
    project.test("a", lines);
    project.call(&[&["debug", "suite/a.test", "--with", "nice"], flags].concat())
}

#[track_caller]
fn expect_tool(ran: Ran, start: &str) {
    assert!(ran.stdout.starts_with(start), "{ran:#?}");
}

#[test]
fn gdb_keeps_the_terminal_and_the_tool_gets_the_tests_state() {
    let project = project("");
    let lines = [
        "mkdir '%t dir' && cd '%t dir' && echo -n text > in",
        "cat in | env A=\"b 'c\" not --crash opt crash '$x é' '' | grep absent",
        "llc",
    ];
    project.test("a", &lines);
    let mut command = project.floodlit_for_terminal();
    command.args(["debug", "suite/a.test"]);
    command.env("OWN", "mine").env("SHELL", "/no/such/shell");
    let mut terminal = Terminal::start(command);
    terminal.wait_for("(gdb) ");
    terminal.wait_for("a.test:2: ");
    terminal.type_keys("set confirm off\nshell echo gdb has $OWN\nbreak fall_over\nrun\n");
    terminal.wait_for("Breakpoint 1, ");
    terminal.type_keys("run\n");
    wait_until("it stops again", || {
        terminal.text().matches("Breakpoint 1, ").count() == 2
    });
    terminal.type_keys("quit\n");
    assert_eq!(terminal.finish(), Some(0));
    let (text, state) = (
        terminal.text(),
        "opt <crash> <$x é> <> in a.test.tmp dir A=b 'c OWN=unset LINES=unset read [text]",
    );
    assert_eq!(text.matches(state).count(), 2, "{text}");
    expect_parts(&text, &["gdb has mine"]);
}

#[test]
fn ctrl_c_stops_the_tool_in_gdb() {
    let project = project(BASH);
    project.test("a", &["true", "opt hang | grep x"]);
    let mut command = project.floodlit_for_terminal();
    command.args(["debug", "suite/a.test", "--line=2", "--with=gdb -ex run"]);
    let mut terminal = Terminal::start(command);
    terminal.wait_for("opt <hang>");
    terminal.type_keys("\x03");
    terminal.wait_for("(gdb) ");
    terminal.type_keys("\x03");
    terminal.wait_for("Quit");
    terminal.type_keys("set confirm off\nbacktrace\n");
    terminal.wait_for(" in main (");
    terminal.type_keys("quit 7\n");
    assert_eq!(terminal.finish(), Some(7));
}

#[test]
fn ctrl_c_before_the_debugger_names_the_line_and_ends_its_tools() {
    let project = project("");
    project.script(
        "bin/stuck",
        "echo $$ > ../pid.new; mv ../pid.new ../pid; exec sleep 999",
    );
    project.test("a", &["true", "stuck"]);
    let mut command = project.floodlit_for_terminal();
    command.args(["debug", "suite/a.test"]);
    let mut terminal = Terminal::start(command);
    wait_until("the tool runs", || project.path("pid").exists());
    terminal.type_keys("\x03");
    assert_eq!(terminal.finish(), Some(3));
    terminal.wait_for("a.test:2: interrupted");
    wait_until("the tool ends", || !is_running(project.read("pid").trim()));
}

#[test]
fn an_object_file_is_not_written_to_the_terminal() {
    let project = project("");
    project.test("a", &["llc -filetype=obj | llvm-dis"]);
    let mut command = project.floodlit_for_terminal();
    command.args(["debug", "suite/a.test", "--with=nice"]);
    let mut terminal = Terminal::start(command);
    assert_eq!(terminal.finish(), Some(0));
    expect_parts(&terminal.text(), &["bin/llc -filetype=obj"]);
    assert!(!terminal.text().contains("llc <"), "{}", terminal.text());
}

#[test]
fn it_takes_the_stage_that_failed() {
    for config in ["", BASH] {
        let project = project(config);
        let check = |lines: &[&str], start| expect_tool(debug(&project, lines, &[]), start);
        check(
            &["opt 1", "llc 2 | opt crash | llc fail | grep x", "opt 3"],
            "opt <crash> in out A=unset OWN=unset LINES=unset read [llc <2> in out",
        );
        check(&["not opt fail && llc fail && opt"], "llc <fail>");
        check(&["opt 1 | llvm-dis | grep absent"], "opt <1>");
        check(
            &["opt 1 > %t.a", "llc 2 > %t.b", "grep absent < %t.a"],
            "opt <1>",
        );
        check(&["opt && '%{root}/bin/é tool' fail"], "é tool <fail>");
    }
}

#[test]
fn a_tool_that_hangs_is_found_with_a_timeout() {
    let project = project("");
    project.test("a", &["opt hang | llc"]);
    let ran = project.call(&["debug", "suite/a.test", "--timeout=5", "--with=echo"]);
    expect_parts(&ran.expect_exit(0).stdout, &["bin/opt hang"]);
}

#[test]
fn bash_expands_a_line_that_only_it_can_parse() {
    let project = project(BASH);
    let lines = [
        "words='pass fail'",
        "for it in $words; do (echo -n $it | A=$(echo b) opt $it 2>&1) | cat || break; done; false",
    ];
    expect_tool(
        debug(&project, &lines, &[]),
        "opt <fail> in out A=b OWN=unset LINES=unset read [fail]",
    );
    let lines = ["opt $(echo 1)", "opt 2 | llc 3 | grep absent"];
    expect_tool(debug(&project, &lines, &[]), "llc <3>");
}

#[test]
fn a_line_and_a_tool_can_be_named() {
    let project = project("");
    let text = "\u{FEFF}RUN: echo -n a >> %t\r\n\r\nRUN: opt 1 < %t \\\r\nRUN:  | llc 2; rm %t\r\n";
    project.write("suite/é b.test", text.replace("%t", "'%t'"));
    let debug = |flags: &[&str]| {
        project.call(&[&["debug", "suite/é b.test", "--with=nice"], flags].concat())
    };
    expect_tool(debug(&["--line=4"]), "llc <2>");
    expect_tool(
        debug(&["--line=3", "--tool=opt"]),
        "opt <1> in out A=unset OWN=unset LINES=unset read [a]",
    );
    assert_eq!(project.read("out/Output/é b.test.tmp"), "a");
    for flag in ["--line=0", "--line=2", "--line=99"] {
        expect_error(debug(&[flag]), &["b.test has no RUN line", "1, 3"]);
    }
    expect_error(debug(&[]), &["no line of", "--line"]);
    expect_error(debug(&["--line=3", "--tool=lld"]), &["no lld", "opt, llc"]);
}

#[test]
fn what_cannot_be_debugged_gets_one_error() {
    let project = project("");
    let debug = |lines: &[&str], flags: &[&str]| debug(&project, lines, flags);
    expect_error(
        debug(&["opt fail", "llc"], &["--line=2"]),
        &["a.test:1: the test fails here", "opt <fail>"],
    );
    expect_error(
        debug(&["absent"], &[]),
        &["a.test:1: 'absent' is not found"],
    );
    expect_error(debug(&["opt"], &["--with=absent"]), &["'absent'"]);
    expect_error(debug(&["opt"], &["--with='"]), &["quote"]);
    expect_error(debug(&["opt"], &["--with="]), &["needs a command"]);
    project.script("bin/driver", "true");
    expect_error(debug(&["driver"], &["--with=gdb"]), &["is a script"]);
    let mut without_path = project.floodlit();
    without_path.args(["debug", "suite/a.test"]);
    without_path.env("PATH", project.path("bin"));
    expect_error(Ran::of(&mut without_path), &["neither gdb nor lldb"]);
}
