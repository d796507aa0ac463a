//! `--remote-executor`, while the engine is well.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::buildbox::{BuildBox, ran_there, suite_of};
use crate::support::{Project, Ran, SLOW_START, real_filecheck, real_lit};

#[test]
fn a_suite_gets_lits_verdicts_in_few_actions() {
    let (project, engine) = (suite_of(20), BuildBox::engine());
    symlink(real_filecheck(), project.path("bin/FileCheck")).unwrap();
    let check = "RUN: echo word | FileCheck %s\nRUN: echo word | FileCheck %s\nCHECK: word\n";
    for name in ["check-a", "check-b", "check-c"] {
        project.write(&format!("suite/{name}.test"), check);
    }
    // No command names these files, so the first attempts lack them.
    project.write("suite/Inputs/é a/hidden", "");
    project.script("bin/find-hidden", r#"test -e "$1/Inputs/é a/hidden""#);
    project.test("found", &["find-hidden %{root}/suite"]);
    project.write("suite/Inputs/other", "");
    project.script("bin/miss-other", r#"! test -e "$1ite/Inputs/other""#);
    project.test("would-pass-without-a-file", &["miss-other %{root}/su"]);
    project.write("suite/Inputs/private", "");
    project.set_mode("suite/Inputs/private", 0o640);
    project.test("mode", &["stat -c %%a %S/Inputs/private | grep -x 640"]);
    let user = fs::metadata(project.root()).unwrap().uid();
    project.test("user", &[&format!("id -u | grep -x {user}")]);
    project.test("fails", &["false"]);
    project.compile(
        "bin/tool",
        &format!("{SLOW_START} int main(void) {{}}"),
        &[],
    );
    project.test("warm", &["tool"; 8]);

    let ran = project.run(&["--remote-executor", &engine.url()]);
    let lit = Ran::with_results(project.command(real_lit()).arg("suite"));
    assert_eq!(ran.expect_exit(1).codes(), lit.codes());
    let passes = ran.codes().into_iter().filter(|(_, code)| *code == "PASS");
    let passes: Vec<_> = passes.map(|(name, _)| name).collect();
    assert_eq!((ran_there(&ran), passes.len()), (passes, 27));
    for shortcut in ["checker", "warm"] {
        let mut used = ran.tests.values().flat_map(|test| &test.shortcuts);
        assert!(used.any(|it| it == shortcut), "{shortcut}");
    }
    assert!(engine.actions().len() < 20, "{:?}", engine.actions());
}

#[test]
fn only_checked_passes_come_from_the_engines_cache() {
    let (project, engine) = (suite_of(1), BuildBox::engine());
    project.test("fails", &["false"]);
    let job = |flags: &[&str]| {
        fs::remove_dir_all(project.path("cache")).ok();
        let before = engine.actions().len();
        let ran = project.run(&[&["--remote-executor", &engine.url()], flags].concat());
        assert!(engine.actions().len() > before);
        ran.expect_exit(1).executed().join(" ")
    };
    assert_eq!(job(&[]), "0 fails");
    assert_eq!(job(&[]), "fails");
    assert_eq!(job(&["--no-cache"]), "0 fails");
}

#[test]
fn the_instance_and_the_platform_reach_the_engine() {
    let project = suite_of(1);
    let engine = BuildBox::engine_with(&["--local-server-instance=team/a"]);
    let url = engine.url();
    let run =
        |flags: &[&str]| project.run(&[&["--no-cache", "--remote-executor", &url], flags].concat());
    let ran = run(&["--remote-instance=team/a", "--remote-platform=unixUID=7"]);
    assert_eq!(ran_there(ran.expect_exit(0)), ["0"]);
    assert_eq!(engine.actions().len(), 1);
    run(&["--remote-instance=team/b"]).expect_exit(2);

    let ran = run(&["--remote-instance=team/a", "--remote-platform=unixUID=0"]);
    assert!(ran.expect_exit(3).stderr.contains("user namespaces"));
}

#[test]
fn bad_settings_are_refused() {
    let (project, cache) = (suite_of(1), BuildBox::cache());
    let url = cache.url();
    let refuses = |project: &Project, flags: &[&str], words: &str| {
        let ran = project.run(&[&["--remote-executor", &url], flags].concat());
        assert!(ran.expect_exit(2).stderr.contains(words), "{}", ran.stderr);
    };
    refuses(&project, &[], "does not execute actions");
    refuses(&project, &["--coordinator", &url], "choose one");
    refuses(&project, &["--remote-batch=nan"], "from 0.01 to 3600");
}

#[test]
fn an_action_can_do_without_namespaces() {
    let engine = BuildBox::engine();
    let project = Project::new();
    project.write("suite/Inputs/data", "here");
    project.test("reads", &["grep here %S/Inputs/data > %t"]);
    project.test("fails", &["grep there %S/Inputs/data"]);
    let flags = ["--remote-isolation=container", "--remote-log=debug"];
    let ran = project.run(&[&["--remote-executor", &engine.url()], &flags[..]].concat());
    assert_eq!(ran.codes(), [("fails", "FAIL"), ("reads", "PASS")].into());
    assert!(ran.test("reads").used("remote"), "{}", ran.stderr);
    // With namespaces, the first action would have failed as root.
    assert_eq!(ran.stderr.matches("an action gave no results").count(), 0);
}
