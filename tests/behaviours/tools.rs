//! The few programs and libraries that all cases share. They are compiled once.

use crate::support::{Project, SLOW_START};

const ACT: &str = include_str!("act.c");

/// LLVM's `not`, for bash and for `--crash`. It starts faster than the real one.
const NOT: &str = r#"
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
  int status, wants_crash = !strcmp(argv[1], "--crash");
  char **command = argv + 1 + wants_crash;
  if (!fork()) execvp(*command, command), _exit(127);
  wait(&status);
  if (WIFSIGNALED(status)) return !wants_crash;
  return wants_crash || WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == 127;
}
"#;

/// The folder `bin` has `act`, `not`, and `slow`, which is `act` made worth warming. The folder
/// `built` has what cases copy.
pub fn compile() -> Project {
    let tools = Project::new();
    tools.write("built/.keep", "");
    let library = |name: &str, source: &str| {
        let flags = ["-shared", "-fPIC", "-Wl,-z,lazy"];
        tools.compile(&format!("built/{name}"), source, &flags);
    };
    for value in [0, 1] {
        let source = format!("int library_value(void) {{ return {value}; }}");
        library(&format!("lib{value}.so"), &source);
        let source = format!("int main(void) {{ return {value}; }}");
        tools.compile(&format!("built/exit{value}"), &source, &[]);
    }
    library(
        "unresolved.so",
        "void missing(void); void unused(void) { missing(); } int library_value(void) { return 1; }",
    );
    let source = "#include <unistd.h>\nint main(void) { return geteuid() == getuid(); }";
    tools.compile("built/changes-user", source, &[]);

    tools.compile("bin/not", NOT, &[]);
    tools.compile("bin/act", ACT, &["-w", "-pthread", "-ldl"]);
    std::fs::copy(tools.path("built/lib0.so"), tools.path("bin/libvalue.so")).unwrap();
    let linked = ["-Lbin", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lvalue"];
    let flags = [&["-w", "-pthread", "-ldl"][..], &linked].concat();
    tools.compile("bin/slow", &format!("{SLOW_START}{ACT}"), &flags);
    tools
}
