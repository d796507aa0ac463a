use std::process::Stdio;

use crate::IN_ORDER;
use crate::support::{Project, SLOW_START, is_running, wait_until};

/// Does what its arguments say.
const TOOL: &str = r#"
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
extern char **environ;
volatile void *kept;
int runs, value(void);
void *idle(void *unused) { pause(); return 0; }
__attribute__((constructor)) static void start(int argc, char **argv) {
  BEFORE_MAIN;
}
static void describe(int argc, char **argv) {
  char text[4096];
  for (int i = 0; i < argc; i++) printf("argument %s\n", argv[i]);
  for (char **e = environ; *e; e++) printf("%.*s\n", strstr(*e, "lit-tmp") ? 4 : 999, *e);
  printf("in %s, run %d, umask %o\n", getcwd(text, sizeof text), ++runs, umask(0));
  DIR *open_files = opendir("/proc/self/fd");
  for (struct dirent *entry; (entry = readdir(open_files));) printf("open %s\n", entry->d_name);
  FILE *status = fopen("/proc/self/status", "r"), *limits = fopen("/proc/self/limits", "r");
  while (fgets(text, sizeof text, status))
    if (!strncmp(text, "SigBlk", 6) || !strncmp(text, "SigIgn", 6) || !strncmp(text, "SigCgt", 6))
      fputs(text, stdout);
  while (fgets(text, sizeof text, limits)) fputs(text, stdout);
  printf("temporary folder %d\n", access(getenv("TMPDIR"), W_OK));
}
int main(int argc, char **argv) {
  const char *verb = argc > 1 ? argv[1] : "";
  if (!strcmp(verb, "describe")) describe(argc, argv);
  if (!strcmp(verb, "address")) printf("%p\n", &runs);
  if (!strcmp(verb, "exit")) return atoi(argv[2]);
  if (!strcmp(verb, "crash")) raise(SIGKILL);
  if (!strcmp(verb, "open")) return !fopen(argv[2], "r");
  if (!strcmp(verb, "load")) return !dlopen(argv[2], RTLD_LAZY);
  if (!strcmp(verb, "save")) fprintf(fopen(argv[2], "w"), "%p\n", &runs);
  if (!strcmp(verb, "session")) return setsid() < 0 || !fopen(argv[2], "r");
  if (!strcmp(verb, "value")) return VALUE;
  if (!strcmp(verb, "hang")) printf("%d %d\n", getpid(), getppid()), fflush(stdout), pause();
  if (!strcmp(verb, "orphan") && !access(argv[2], F_OK)) unlink(argv[2]), kill(getppid(), SIGKILL);
  return 0;
}
"#;

fn build(project: &Project, name: &str, before_main: &str, value: &str, flags: &[&str]) {
    let source = [SLOW_START, TOOL]
        .concat()
        .replace("BEFORE_MAIN", before_main)
        .replace("VALUE", value);
    project.compile(
        &format!("bin/{name}"),
        &source,
        &[&["-pthread", "-pie", "-fPIE"], flags].concat(),
    );
}

fn with_tool() -> Project {
    let project = Project::new();
    build(&project, "tool", "", "0", &[]);
    project.use_thrice("tool");
    project
}

#[test]
fn a_warm_tool_cannot_tell() {
    let project = with_tool();
    project.test(
        "describe",
        &["mkdir -p %t && cd %t", "tool describe 'a b' '' é"],
    );
    let plain = project.run(&["--plain"]);
    assert!(plain.test("describe").output.contains("run 1"));
    for flags in [&["--no-cache"][..], &[]] {
        let ran = project.run(&[IN_ORDER, flags].concat());
        assert!(ran.used("describe", "warm"));
        assert_eq!(ran.test("describe").output, plain.test("describe").output);
    }
}

#[test]
fn exit_codes_and_signals_come_through() {
    let project = with_tool();
    project.test("code", &["not tool exit 7"]);
    project.test("signal", &["! tool crash"]);
    project.test("signal-is-not-failure", &["not tool crash"]);
    let ran = project.run(IN_ORDER);
    assert!(ran.used("code", "warm") && ran.used("signal", "warm"));
    assert_eq!(ran.test("signal-is-not-failure").code, "FAIL");
}

#[test]
fn a_tool_that_could_tell_starts_afresh() {
    let cases: &[(&str, &[&str])] = &[
        ("pthread_t thread; pthread_create(&thread, 0, idle, 0)", &[]),
        ("kept = argv", &[]),
        ("kept = argc > 1 ? strdup(argv[1]) : 0", &[]),
        ("kept = getenv(\"TMPDIR\")", &[]),
        ("kept = getcwd(0, 0)", &[]),
        ("runs = access(\".toolrc\", F_OK)", &[]),
        ("runs = access(\"../.toolrc\", F_OK)", &[]),
        (
            "DIR *d = opendir(\".\"); runs = !readdir(d); closedir(d)",
            &[],
        ),
        ("runs = getpid()", &[]),
        ("runs = isatty(1)", &[]),
        ("puts(\"hello\")", &[]),
        ("kept = fopen(\"/dev/null\", \"r\")", &[]),
        ("alarm(1000)", &[]),
        ("runs = getchar()", &[]),
        ("struct stat s; runs = fstat(1, &s)", &[]),
        ("runs = lseek(0, 0, SEEK_CUR)", &[]),
        ("runs = chdir(\"/\")", &[]),
        ("umask(077)", &[]),
        ("signal(SIGCHLD, SIG_IGN)", &[]),
        ("setenv(\"TMPDIR\", \"/x\", 1)", &[]),
        ("setenv(\"NEW\", \"x\", 1)", &[]),
        ("unsetenv(\"PATH\")", &[]),
        ("runs = strlen(getenv(\"TMPDIR\"))", &[]),
        ("runs = argc > 1 && *argv[1] == '-'", &[]),
        ("runs = time(0)", &[]),
        ("runs = getppid()", &[]),
        ("runs = access(\"/proc/self/stat\", R_OK)", &[]),
        ("madvise(sbrk(0), 0, MADV_WIPEONFORK)", &[]),
        ("if (argc > 1) pause()", &[]),
        (
            "kept = mmap(0, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)",
            &[],
        ),
        ("", &["-static-pie"]),
        ("", &["-fsanitize=undefined"]),
    ];
    let project = Project::new();
    for (number, (before_main, flags)) in cases.iter().enumerate() {
        let name = format!("tool{number}");
        build(&project, &name, before_main, "0", flags);
        project.test(&name, &[&*name; 6]);
    }
    build(&project, "innocent", "", "0", &[]);
    project.test("innocent", &["innocent"; 6]);
    project.test("with-limit", &["ulimit -n 99", "innocent"]);
    project.test("with-preload", &["env LD_PRELOAD= innocent"; 6]);
    project.test("searches-here", &["env LD_LIBRARY_PATH=: innocent"; 6]);
    let ran = project.run(&[IN_ORDER, &["--no-cache"]].concat());
    let warmed: Vec<_> = ran
        .expect_exit(0)
        .tests
        .keys()
        .filter(|name| ran.used(name, "warm"))
        .collect();
    assert_eq!(warmed, ["innocent", "searches-here"]);
}

#[test]
fn a_tool_or_library_that_changed_on_disk_is_loaded_again() {
    for (changed, replacement) in [("tool", "failing"), ("libvalue.so", "libfailing.so")] {
        let project = Project::new();
        project.compile(
            "bin/libvalue.so",
            "int value(void) { return 0; }",
            &["-shared"],
        );
        project.compile(
            "bin/libfailing.so",
            "int value(void) { return 1; }",
            &["-shared"],
        );
        build(
            &project,
            "tool",
            "",
            "value()",
            &["-Lbin", "-lvalue", "-Wl,-rpath,$ORIGIN"],
        );
        build(&project, "failing", "", "1", &[]);
        project.use_thrice("tool value");
        project.test(
            "a-replace",
            &[&format!(
                "mv %{{root}}/bin/{replacement} %{{root}}/bin/{changed}"
            )],
        );
        project.test("b-after", &["tool value"]);
        let ran = project.run(IN_ORDER);
        assert!(ran.used("2", "warm"));
        assert_eq!(ran.test("b-after").code, "FAIL");
    }
}

#[test]
fn no_two_kept_outputs_of_a_test_share_a_layout() {
    let project = with_tool();
    project.test("a-warms-all", &["tool address > %t"; 30]);
    project.test("a-warms-piped", &["tool address | cat > %t"; 30]);
    let is_varied = "sort %t.all | uniq -d | not grep 0x";
    project.test(
        "redirected",
        &[&["tool address >> %t.all"; 12][..], &[is_varied]].concat(),
    );
    let save = ["tool save %t.one | true", "cat %t.one >> %t.all"];
    project.test("saved", &[&save.repeat(3)[..], &[is_varied]].concat());
    project.test(
        "piped",
        &[
            "tool address | sh -c 'cat > %t.all'",
            "tool address | not diff - %t.all",
        ],
    );
    let ran = project.run(IN_ORDER);
    for name in ["redirected", "saved", "piped"] {
        assert!(ran.expect_exit(0).used(name, "warm"), "{name}");
    }
}

#[test]
fn a_tool_that_looked_at_its_stderr_is_warm_only_where_that_is_of_the_same_kind() {
    let project = with_tool();
    build(
        &project,
        "tool",
        "struct stat s; fstat(2, &s); runs = S_ISREG(s.st_mode)",
        "runs",
        &[],
    );
    project.test("pipe", &["tool value"; 4]);
    project.test("then-early", &["! tool value | true"; 4]);
    project.test("then-file", &["tool value 2> %t"]);
    let ran = project.run(IN_ORDER);
    assert!(ran.used("pipe", "warm") && ran.used("then-early", "warm"));
    assert_eq!(ran.test("then-early").code, "PASS");
    assert_eq!(ran.test("then-file").code, "FAIL");
}

#[test]
fn what_a_constructor_read_or_missed_is_checked_before_each_use() {
    for change in [
        "echo 1 > %{root}/old",
        "echo 1 > %{root}/absent",
        "ln -sf one %{root}/link",
    ] {
        for flags in [&[][..], &["--no-cache"]] {
            let project = Project::new();
            project.write("old", "0");
            project.write("zero", "0");
            project.write("one", "1");
            std::os::unix::fs::symlink("zero", project.path("link")).unwrap();
            let read = |name| {
                format!(
                    "{{ FILE *f = fopen({:?}, \"r\"); if (f) runs |= fgetc(f) == '1', fclose(f); }}",
                    project.path(name)
                )
            };
            build(
                &project,
                "tool",
                &["old", "absent", "link"].map(read).concat(),
                "runs",
                &[],
            );
            project.use_thrice("tool value");
            project.test("changes", &[change, "tool value"]);
            let ran = project.run(&[IN_ORDER, flags].concat());
            assert!(ran.used("2", "warm"));
            assert_eq!(ran.test("changes").code, "FAIL", "{change}");
        }
    }
}

#[test]
fn a_plugin_is_bound_lazily() {
    let project = with_tool();
    let plugin = "void missing(void); void unused(void) { missing(); }";
    project.compile("plugin.so", plugin, &["-shared", "-fPIC", "-Wl,-z,lazy"]);
    project.test("loads", &["tool load %{root}/plugin.so"]);
    assert!(project.run(IN_ORDER).expect_exit(0).used("loads", "warm"));
}

#[test]
fn a_warm_tool_can_make_a_session_and_is_still_observed() {
    let project = with_tool();
    project.write("data", "");
    project.test("session", &["tool session %{root}/data"]);
    assert!(project.run(IN_ORDER).expect_exit(0).used("session", "warm"));
    assert!(project.run(IN_ORDER).executed().is_empty());
    std::fs::remove_file(project.path("data")).unwrap();
    assert_eq!(project.run(IN_ORDER).test("session").code, "FAIL");
}

#[test]
fn a_parent_keeps_no_file_busy() {
    // A test that may be retried runs plainly, so it is not observed.
    for directive in ["", "ALLOW_RETRIES: 1\n"] {
        for flags in [&[][..], &["--no-cache"]] {
            let project = with_tool();
            project.script("bin/rewrite", ": >> \"$(dirname \"$0\")/tool\"");
            project.write("suite/writes.test", format!("{directive}RUN: rewrite\n"));
            let ran = project.run(&[IN_ORDER, flags].concat());
            assert!(ran.used("2", "warm"));
            assert_eq!(ran.test("writes").code, "PASS", "{ran:?}");
        }
    }
}

#[test]
fn a_constructor_that_never_ends_in_a_parent_holds_no_test_up() {
    let project = Project::new();
    build(&project, "tool", "while (argc == 2) kept = 0", "0", &[]);
    project.test("a", &["tool"; 6]);
    assert!(!project.run(IN_ORDER).expect_exit(0).used("a", "warm"));
}

#[test]
fn a_lost_parent_is_no_exit_status() {
    let project = with_tool();
    project.write("once", "");
    project.test("orphan", &["not tool orphan %{root}/once"]);
    assert_eq!(project.run(IN_ORDER).test("orphan").code, "FAIL");
    assert!(!project.path("once").exists());
}

#[test]
fn what_a_warm_child_and_its_loader_read_are_inputs() {
    let project = with_tool();
    project.test("opens", &["not tool open %{root}/absent"]);
    assert!(project.run(IN_ORDER).expect_exit(0).used("opens", "warm"));
    assert!(project.run(IN_ORDER).executed().is_empty());
    project.write("absent", "");
    assert_eq!(project.run(IN_ORDER).test("opens").code, "FAIL");
    build(&project, "tool", "", "1", &[]);
    assert_eq!(project.run(IN_ORDER).executed(), ["0", "1", "2", "opens"]);
}

#[test]
fn caching_resumes_after_a_change_to_what_a_parent_read() {
    let project = with_tool();
    let settings = project.write("settings", "old");
    let read_settings = format!("access({settings:?}, R_OK)");
    build(&project, "tool", &read_settings, "0", &[]);
    // A file that has only just changed is not trusted.
    project.test("3-edits", &["echo longer > %{root}/settings", "sleep 0.1"]);
    for name in ["4", "5", "6", "7"] {
        project.test(name, &["tool open %{root}/settings"]);
    }
    assert!(project.run(IN_ORDER).expect_exit(0).used("7", "warm"));
    let again = project.run(&["--filter=[4-7].test"]);
    assert_eq!(again.executed(), [""; 0]);
}

#[test]
fn nothing_outlives_kill_9() {
    let project = with_tool();
    project.test("piped", &["tool address | cat"; 3]);
    project.test(
        "warm",
        &["tool hang > %{root}/warm | sh -c 'tool hang > %{root}/grandchild; true'"],
    );
    let mut command = project.floodlit();
    let mut run = command
        .arg("suite")
        .args(IN_ORDER)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let is_written =
        |name: &&str| project.path(name).exists() && project.read(name).ends_with('\n');
    wait_until("both have started", || {
        ["warm", "grandchild"].iter().all(is_written)
    });
    let pids = project.read("warm") + &project.read("grandchild");
    let were_running =
        (pids.split_whitespace()).all(|pid| is_running(pid) && pid != run.id().to_string());
    run.kill().unwrap();
    run.wait().unwrap();
    assert!(were_running);
    wait_until("all have gone", || !pids.split_whitespace().any(is_running));
}

/// Prints two bytes of its 8 MiB of code. A constructor may patch the second.
const LARGE_TOOL: &str = r#"
#include <stdio.h>
#include <sys/mman.h>
asm(".text; .balign 4096; code: .fill 8 << 20, 1, 7");
extern char code[];
char *const middle = code + (4 << 20);
__attribute__((constructor)) static void start(void) {
  if (PATCH) {
    mprotect(middle, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    *middle = 9;
    mprotect(middle, 4096, PROT_READ | PROT_EXEC);
  }
}
int main(void) { printf("%d %d\n", middle[-(2 << 20)], *middle); }
"#;

#[test]
fn code_on_huge_pages_is_the_code_that_was_loaded() {
    // A fixed address suits the shared copy, and a random one mostly needs the private one.
    for placement in ["-no-pie", "-pie"] {
        for (patch, expected) in [("-DPATCH=0", "7 7"), ("-DPATCH=1", "7 9")] {
            let project = with_tool();
            project.compile(
                "bin/tool",
                &[SLOW_START, LARGE_TOOL].concat(),
                &[placement, patch],
            );
            // A line that wrote a file would get another parent.
            project.test("many", &[&*format!("tool | grep -x '{expected}'"); 300]);
            let ran = project.run(IN_ORDER);
            assert!(ran.expect_exit(0).used("many", "warm"));
        }
    }
}

#[test]
fn a_warm_tool_has_a_fresh_one_s_environment_before_main_and_after() {
    let project = Project::new();
    let value = "kept || environ != argv + argc + 1";
    build(
        &project,
        "tool",
        r#"kept = getenv("LD_PRELOAD")"#,
        &format!("({value}) && argc > 2"),
        &[],
    );
    project.use_thrice("tool");
    project.test("z", &["tool value now"]);
    assert!(project.run(IN_ORDER).expect_exit(0).test("z").used("warm"));
}

#[test]
fn a_tool_that_keeps_a_lock_from_before_main_starts_afresh() {
    let locks = [
        "static pthread_mutex_t it = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP; pthread_mutex_lock(&it)",
        "static pthread_rwlock_t it = PTHREAD_RWLOCK_INITIALIZER; pthread_rwlock_wrlock(&it)",
    ];
    for lock in locks {
        let project = Project::new();
        build(&project, "tool", lock, "0", &["-D_GNU_SOURCE"]);
        project.use_thrice("tool");
        project.test("z", &["tool"]);
        assert!(!project.run(IN_ORDER).expect_exit(0).test("z").used("warm"));
    }
}
