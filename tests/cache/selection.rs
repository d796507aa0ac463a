//! Which tests run, and in which order.

use crate::support::{Project, Ran};

fn project_of(names: &[&str]) -> Project {
    let project = Project::new();
    for name in names {
        project.test(name, &["true"]);
    }
    project
}

fn order(ran: &Ran) -> Vec<&str> {
    let lines = ran.stdout.lines().filter(|line| line.ends_with(')'));
    let names = lines.filter_map(|line| line.split_once("demo :: ")?.1.split_once(".test"));
    names.map(|(name, _)| name).collect()
}

#[test]
fn grep_selects_by_content_line_by_line() {
    let project = project_of(&["other"]);
    project.write("suite/a.test", b"RUN: true\n\xff v_sub x\r\nv_subrev\n");
    project.write("suite/b.test", "RUN: true\nv_sub\nx\n");
    let list = |words: &[&str]| project.call(&[&["list", "suite"], words].concat());
    assert_eq!(
        list(&["--grep", "v_sub"]).stdout,
        "demo :: a.test\ndemo :: b.test\n"
    );
    assert_eq!(list(&["--grep", r"v_sub\s+x$"]).stdout, "demo :: a.test\n");
    let verbose = list(&["--grep", "^v_sub.", "-v"]);
    assert_eq!(verbose.stdout, "demo :: a.test\n  3: v_subrev\n");

    let ran = project.run(&["--grep", "rev"]);
    assert_eq!(ran.expect_exit(0).executed(), ["a"]);
    project.run(&["--grep", "nowhere"]).expect_exit(2);
    assert!(
        project
            .run(&["--grep", "("])
            .expect_exit(2)
            .stderr
            .contains("--grep")
    );
}

#[test]
fn failures_go_first_then_the_slowest() {
    let project = project_of(&["a", "b", "c", "d"]);
    let times = "1e-1 a.test\n5e0 b.test\n-1e-2 c.test\ncut off";
    project.write("out/.lit_test_times.txt", times);
    let failed = project.call(&["list", "suite", "--filter-failed"]);
    assert_eq!(failed.stdout, "demo :: c.test\n");
    assert_eq!(order(&project.run(&["-j1"])), ["c", "b", "a", "d"]);
}

#[test]
fn shards_do_not_depend_on_timing() {
    let names = ["a", "b", "c", "d", "e"];
    let project = project_of(&names);
    let mut seen = Vec::new();
    for (shard, slowest) in [("1", "b"), ("2", "e")] {
        project.write("out/.lit_test_times.txt", format!("9e0 {slowest}.test\n"));
        let ran = project.run(&["--num-shards=2", "--run-shard", shard]);
        seen.extend(ran.tests.into_keys());
    }
    seen.sort();
    assert_eq!(seen, names);
}

#[test]
fn flags_come_from_prefixes_response_files_and_lit_opts() {
    let project = project_of(&["a", "b", "c"]);
    project.write("words", "--filter-o\nB\\.test\nsuite\n");
    let mut command = project.floodlit();
    command.args(["list", "@words", "--filter=nothing"]);
    let ran = Ran::of(command.env("LIT_OPTS", "-vv --filter '(a|b).test'"));
    assert_eq!(ran.stdout, "demo :: a.test\n");
}

#[test]
fn no_test_starts_before_a_slow_config_has_changed_its_input() {
    let project = project_of(&["m/next", "z/last"]);
    project.write("data", "good");
    project.test(
        "first",
        &["echo ran >> %{root}/log", "grep evil %{root}/data"],
    );
    let config = "import time; time.sleep(1); open('data', 'w').write('evil')";
    project.write("suite/z/lit.local.cfg", config);
    project.run(&["-j2"]).expect_exit(0);
    assert_eq!(project.read("log"), "ran\n");
}
