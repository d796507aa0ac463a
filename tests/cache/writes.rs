//! Tests that write outside their scratch files.

use crate::fixture::{NONE, expect_failing, fill_cache, python};
use crate::support::{BASH, Project, Ran, real_lit};

const IN_ORDER: &[&str] = &["-j1", "--order=lexical"];

#[test]
fn a_file_that_is_replaced_in_the_working_folder_must_stay_as_it_was_left() {
    for config in ["", BASH] {
        let project = Project::with_config(config);
        project.write("data", "good");
        project.test("a", &["cat %{root}/data > made", "grep good made"]);
        fill_cache(&project);
        std::fs::remove_file(project.path("out/made")).unwrap();
        assert_eq!(project.run(&[]).expect_exit(0).executed(), ["a"]);
        project.write("out/made", "evil");
        assert_eq!(project.run(&[]).expect_exit(0).executed(), ["a"]);
        assert_eq!(project.read("out/made"), "good");
        assert_eq!(project.run(&[]).executed(), NONE);
        project.write("data", "evil");
        expect_failing(&project, &["a"]);
    }
}

#[test]
fn a_path_that_is_made_and_removed_again_must_stay_absent() {
    let project = Project::new();
    let commands = [
        "sh -c 'mkdir %{root}/d'",
        "echo > %{root}/d/x",
        "rm -r %{root}/d",
    ];
    project.test("a", &commands);
    fill_cache(&project);
    project.write("d/other", "");
    expect_failing(&project, &["a"]);
}

#[test]
fn a_mode_that_is_set_through_a_descriptor_is_there_in_the_next_run() {
    let project = Project::new();
    let set_mode = "import os; os.fchmod(os.open('made', os.O_RDONLY), 0o755)";
    let set_mode = format!("'{}' -ISB -c \"{set_mode}\"", python());
    project.test("a", &["echo > made", "test ! -x made", &set_mode]);
    project.run(&[]).expect_exit(0);
    expect_failing(&project, &["a"]);
}

/// lit has a project of its own, so that each sees only what its own runs left.
#[test]
fn tests_that_meet_their_own_or_each_other_s_files_get_lits_verdicts_in_every_run() {
    let tests = [
        ("absent", "test ! -e once && echo > once"),
        ("appends", "echo >> log; test $(wc -l < log) -lt 3"),
        (
            "counts",
            "n=$(cat count || echo 0); echo $((n + 1)) > count; test $n -lt 2",
        ),
        ("exclusive", "set -C; echo > new"),
        ("folder", "mkdir folder"),
        ("link", "ln -s nowhere link"),
        (
            "listing",
            "test -z \"$(ls | grep listed)\" && echo > listed",
        ),
        ("mode", "echo > script; test ! -x script && chmod +x script"),
        ("moves", "echo > from; test ! -e to && mv from to"),
        ("pair-1", "echo one > shared"),
        ("pair-2", "grep one shared"),
        ("pair-3", "echo two > shared; grep two shared"),
        ("pair-4", "grep one shared"),
        ("rotates", "touch x y; cp x y; echo 1 > x; test ! -s y"),
    ];
    let [ours, lits] = [Project::new(), Project::new()];
    for (name, script) in tests {
        for project in [&ours, &lits] {
            project.script(&format!("bin/run-{name}"), script);
            project.test(name, &[&format!("run-{name}")]);
        }
    }
    for run in 0..4 {
        let expected = Ran::with_results(lits.command(real_lit()).arg("suite").args(IN_ORDER));
        let ran = ours.run(IN_ORDER);
        assert_eq!(ran.codes(), expected.codes(), "run {run}");
    }
}

#[test]
fn two_tests_that_write_one_file_at_once_are_not_cached() {
    let project = Project::new();
    // Each waits until the other has written. Once both flags are there, neither waits.
    let script = "echo same > shared; echo > $1; until test -e $2; do sleep 0.01; done";
    project.script("bin/meet", script);
    project.test("a", &["meet a.flag b.flag"]);
    project.test("b", &["meet b.flag a.flag"]);
    let ran = project.run(&["-j2"]);
    let note = "2 tests could not be cached: a file changed while it ran (2)";
    assert!(ran.expect_exit(0).stderr.contains(note), "{ran:?}");
}

#[test]
fn a_run_ends_with_one_line_on_what_could_not_be_cached() {
    let project = Project::new();
    project.test("cached", &["true"]);
    project.test("fails", &["touch %{root}/c", "false"]);
    assert!(!project.run(&[]).stderr.contains("could not be cached"));
    project.test("a", &["echo > %{root}/a"]);
    project.test("b", &["echo >> log"]);
    project.test("machine", &["cat /proc/uptime"]);
    let ran = project.run(&[]);
    let line = "floodlit: note: 3 tests could not be cached: it wrote a file outside its scratch \
                files (2); it used /proc/uptime (1). See `floodlit why`";
    assert!(ran.stderr.lines().any(|it| it == line), "{}", ran.stderr);
    assert!(!ran.stdout.contains("could not be cached"));
    for flag in ["-q", "--no-cache", "--plain"] {
        assert!(!project.run(&[flag]).stderr.contains("could not be cached"));
    }
}
