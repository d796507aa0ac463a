//! `floodlit why`.

use crate::support::{Project, Ran};

#[track_caller]
fn expect_reason(project: &Project, reason: &str) {
    let why = project.call(&["why", "suite/a.test"]);
    assert!(why.expect_exit(0).stdout.contains(reason), "{why:?}");
}

#[test]
fn it_follows_a_test_from_new_to_cached_to_changed() {
    let project = Project::new();
    let data = project.write("suite/Inputs/data", "one");
    let commands = ["cat %S/Inputs/data", "not cat %{root}/later"];
    project.test("a", &commands);
    expect_reason(&project, "demo :: a.test: would run\n  it has not passed");
    project.run(&[]);
    expect_reason(&project, "demo :: a.test: cached");

    project.write("suite/Inputs/data", "two");
    expect_reason(&project, &format!("{} has changed", data.display()));
    std::fs::remove_file(&data).unwrap();
    expect_reason(&project, &format!("{} is gone", data.display()));
    project.write("suite/Inputs/data", "one");
    let later = project.write("later", "");
    expect_reason(&project, &format!("{} has appeared", later.display()));
}

#[test]
fn it_names_the_part_of_the_key_that_changed() {
    let project = Project::with_config("config.substitutions.append(('%word', 'a'))");
    project.test("a", &["echo %word"]);
    project.run(&[]);
    project.configure("config.substitutions.append(('%word', 'b'))");
    expect_reason(&project, "its commands have changed");
    project.configure("config.environment['MODE'] = 'new'");
    expect_reason(&project, "the variable MODE has changed");
}

#[test]
fn it_says_why_a_test_cannot_be_cached() {
    let project = Project::new();
    project.test("a", &["touch %{root}/stray"]);
    project.run(&[]);
    expect_reason(&project, project.path("stray").to_str().unwrap());
    project.write("suite/a.test", "XFAIL: *\nALLOW_RETRIES: 1\nRUN: false\n");
    expect_reason(&project, "expected to fail");
    project.write("suite/a.test", "REQUIRES: absent\nRUN: false\n");
    expect_reason(&project, "UNSUPPORTED");
    project.test("a", &["false"]);
    project.run(&[]);
    expect_reason(&project, "it failed last time");
}

#[test]
fn it_names_the_limit_that_changed() {
    let project = Project::new();
    project.test("a", &["true"]);
    project.run(&[]);
    let why = Ran::of(
        project
            .floodlit_after("ulimit -n 777 && umask 007")
            .args(["why", "suite"]),
    );
    let expected = "  the limit on open files (ulimit -n) has changed\n  the umask has changed\n";
    assert!(why.stdout.ends_with(expected), "{why:?}");
}

#[test]
fn it_says_why_a_test_fell_back_to_the_plain_path() {
    let project = Project::new();
    project.compile("bin/privileged", "int main(void) { return 0; }", &[]);
    project.set_mode("bin/privileged", 0o4755);
    project.test("a", &["privileged"]);
    project.run(&[]).expect_exit(0);
    expect_reason(&project, "last time it fell back to the plain path: ");
    expect_reason(&project, "privileged");
}
