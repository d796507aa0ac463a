//! The build, its cancelling, and the end.

use std::fs;

use crate::fixture::{BUILD, Watch, assert_lacks, assert_says, project, save, set_build, take_pid};
use crate::support::{Project, Ran, is_running, wait_until};

/// A grandchild of floodlit's that runs for as long as `ignored/slow` was there at its start.
const HANG: &str = "if [ -e ignored/slow ]; then sleep 1000 & echo $! > ignored/pid; wait; fi";

#[test]
fn a_save_builds_and_runs_what_is_affected_with_failures_first() {
    let project = project("");
    project.test("z", &["grep -q good %S/Inputs/data"]);
    project.write("suite/Inputs/data", "bad");
    let mut watch = Watch::start(&project, &["-j1"]);
    assert_says(
        &watch.round(),
        "3 tests ran, 1 failed; the first verdict came",
    );
    save(&project, "src/tool.c", "#!/bin/sh\nfalse\n");
    let round = watch.round();
    assert_says(&round, "src/tool.c has changed");
    assert_says(&round, "FAIL: demo :: z.test (1 of 3)");
    assert_says(&round, "FAIL: demo :: uses.test");
    assert_says(&round, "2 tests ran, 2 failed");
    assert_lacks(&round, "build first");
    save(&project, "suite/Inputs/data", "good");
    assert_says(&watch.round(), "2 tests ran, 1 failed");
    save(&project, "src/tool.c", "#!/bin/sh\ntrue\n");
    assert_says(&watch.round(), "PASS: demo :: uses.test (1 of 3)");
    save(&project, "suite/z.test", "RUN: true\n");
    assert_says(&watch.round(), "PASS: demo :: z.test (1 of 3)");
    watch.interrupt();
}

#[test]
fn a_failing_build_is_one_error_and_the_next_save_tries_again() {
    let project = project("");
    set_build(&project, "grep -q mended src/tool.c || exit 7");
    let mut watch = Watch::start(&project, &[]);
    let round = watch.round();
    assert_says(
        &round,
        "error: the build failed (exit status: 7), so no test ran",
    );
    assert_eq!(round.matches("error:").count(), 1);
    assert_lacks(&round, "Testing");
    save(&project, "src/tool.c", "mended");
    assert_says(&watch.round(), "2 tests ran, 0 failed");
    watch.interrupt();
}

#[test]
fn a_save_cancels_the_build_and_so_does_ctrl_c() {
    let project = project("");
    set_build(&project, &format!("{HANG}; {BUILD}"));
    project.write("ignored/slow", "");
    let mut watch = Watch::start(&project, &[]);
    let first = take_pid(&project);
    fs::remove_file(project.path("ignored/slow")).unwrap();
    save(&project, "src/tool.c", "#!/bin/sh\nfalse\n");
    assert_says(&watch.round(), "FAIL: demo :: uses.test");
    assert!(!is_running(&first));

    project.write("ignored/slow", "");
    set_build(&project, &format!("trap \"\" TERM; {HANG}"));
    let second = take_pid(&project);
    watch.interrupt();
    wait_until("the build has ended", || !is_running(&second));
}

#[test]
fn a_save_cancels_the_run_and_so_does_ctrl_c() {
    let project = project("");
    let hangs = "RUN: sh -c 'echo $$ > %{root}/ignored/pid; exec sleep 1000'\n";
    project.write("suite/other.test", hangs);
    let mut watch = Watch::start(&project, &[]);
    let first = take_pid(&project);
    save(&project, "suite/other.test", "RUN: true\n");
    let round = watch.round();
    assert_says(&round, "PASS: demo :: other.test");
    assert_lacks(&round, "FAIL");
    assert!(!is_running(&first));

    save(&project, "suite/other.test", hangs);
    let second = take_pid(&project);
    watch.interrupt();
    assert!(!is_running(&second));
}

#[test]
fn a_config_that_needs_the_tools_waits_for_the_first_build() {
    let project = project("import subprocess\nsubprocess.check_call(root + '/bin/tool')");
    fs::remove_file(project.path("bin/tool")).unwrap();
    let mut watch = Watch::start(&project, &[]);
    let round = watch.round();
    assert_says(&round, "2 tests ran, 0 failed");
    assert_lacks(&round, "Traceback");
    watch.interrupt();
}

#[test]
fn a_cmake_tree_builds_what_its_tests_depend_on_and_follows_build_dir() {
    let project = Project::with_config("config.test_exec_root = config.built");
    project.test("a", &["test -e ../tools-built"]);
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(Demo NONE)\n\
         add_custom_target(everything ALL COMMAND false)\nadd_subdirectory(suite)\n",
    );
    project.write(
        "suite/CMakeLists.txt",
        "configure_file(lit.site.cfg.py.in lit.site.cfg.py)\n\
         add_custom_target(demo-test-depends COMMAND touch ../tools-built)\n\
         add_custom_target(check-demo COMMAND false)\n",
    );
    project.write(
        "suite/lit.site.cfg.py.in",
        "config.built = '@CMAKE_CURRENT_BINARY_DIR@'\n\
         lit_config.load_config(config, '@CMAKE_CURRENT_SOURCE_DIR@/lit.cfg.py')\n",
    );
    let configure = |folder| Ran::of(project.command("cmake").args(["-B", folder]));
    configure("one").expect_exit(0);
    configure("two").expect_exit(0);
    project.write("ignored/nothing", "");
    project.write(".gitignore", "/ignored\n");
    project.write("floodlit.toml", "[run]\nbuild_dir = 'one'");
    let mut watch = Watch::start(&project, &["suite"]);
    let round = watch.round();
    assert_says(&round, "cmake --build one --target demo-test-depends");
    assert_says(&round, "1 test ran, 0 failed");
    save(&project, "floodlit.toml", "[run]\nbuild_dir = 'two'");
    let round = watch.round();
    assert_says(&round, "cmake --build two");
    assert_says(&round, "1 test ran, 0 failed");
    watch.interrupt();
}

#[test]
fn bad_input_ends_it_at_once_with_one_error() {
    let project = project("");
    let refusal = |words: &[&str]| {
        let ran = project.call(words);
        assert_eq!(ran.expect_exit(2).stderr.matches("error:").count(), 1);
        ran.stderr
    };
    assert_says(&refusal(&["watch", "suite/absent.test"]), "does not exist");
    assert_says(&refusal(&["watch", "-o", "no/such.json"]), "no/such.json");
    fs::remove_file(project.path("floodlit.toml")).unwrap();
    assert_says(&refusal(&["watch"]), "no TEST_PATH");
    project.configure("config.built");
    project.write("suite/lit.site.cfg.py.in", "");
    assert_says(&refusal(&["watch", "suite"]), "needs a build");
}

#[test]
fn a_lack_of_inotify_watches_is_one_error_with_the_way_out() {
    let project = project("");
    for limit in ["max_inotify_watches", "max_inotify_instances"] {
        // In a user namespace of its own, these limits bind this one process.
        let script = format!("echo 0 > /proc/sys/user/{limit} && exec \"$@\"");
        let mut command = project.floodlit_under(&["unshare", "-Ur", "sh", "-c", &script, "sh"]);
        let ran = Ran::of(command.arg("watch"));
        assert_says(&ran.expect_exit(3).stderr, "sysctl fs.inotify.max_user_");
    }
}
