//! Changed tests, configs and the files that tests read.

use crate::checkout::{Checkout, assert_says, names};
use crate::support::Ran;

#[test]
fn committed_staged_unstaged_and_untracked_tests_since_the_merge_base() {
    let tests = ["committed", "gone", "on main", "same", "staged", "un stagé"];
    let checkout = Checkout::with_tests(&tests);
    checkout.branch_off();
    checkout.git(&["checkout", "-q", "main"]);
    checkout.edit("suite/on main.test");
    checkout.commit("Move on");
    checkout.git(&["checkout", "-q", "topic"]);
    checkout.edit("suite/committed.test");
    checkout.commit("Edit");
    checkout.git(&["mv", "suite/gone.test", "suite/moved.test"]);
    checkout.edit("suite/staged.test");
    checkout.git(&["add", "suite"]);
    checkout.edit("suite/un stagé.test");
    checkout.test("untracked", &["true"]);
    checkout.test("same", &["true"]);

    let expected = ["committed", "moved", "staged", "un stagé", "untracked"];
    let ran = checkout.run(&["--changed"]);
    let passed = ran.expect_exit(0).codes().into_iter();
    let passed = passed.filter(|(_, code)| *code == "PASS");
    assert_eq!(Vec::from_iter(passed.map(|(name, _)| name)), expected);
    assert_says(&ran.stderr, "6 files changed since");
    assert_says(&ran.stderr, "--changed left out 2 tests");
    let uncommitted = checkout.call(&["list", "--changed=HEAD", "suite"]);
    assert_eq!(names(&uncommitted), expected[1..]);

    let mut in_actions = checkout.floodlit();
    in_actions.args(["list", "suite", "--changed"]);
    checkout.git(&["update-ref", "refs/remotes/origin/release", "HEAD"]);
    let ran = Ran::of(in_actions.env("GITHUB_BASE_REF", "release"));
    assert_eq!(names(&ran), expected[1..]);
}

#[test]
fn a_config_selects_the_tests_under_it() {
    let checkout = Checkout::with_tests(&["a", "x/b", "x/y/c", "z/d"]);
    checkout.write("suite/x/lit.local.cfg", "");
    checkout.branch_off();
    checkout.edit("suite/x/lit.local.cfg");
    assert_eq!(checkout.selected(), ["x/b", "x/y/c"]);
    checkout.git(&["rm", "-qf", "suite/x/lit.local.cfg"]);
    assert_eq!(checkout.selected(), ["x/b", "x/y/c"]);
    checkout.edit("suite/lit.cfg.py");
    assert_eq!(checkout.selected().len(), 4);
}

#[cfg(target_os = "linux")]
#[test]
fn history_says_who_read_a_file() {
    let checkout = Checkout::with_tests(&["other", "x/near"]);
    checkout.write("suite/x/Inputs/data", "");
    checkout.write("suite/x/Inputs/lit.cfg", "");
    checkout.write("shared.h", "");
    checkout.test("reader", &["sh -c 'cat %S/x/In*/d*'"]);
    checkout.test("lister", &["ls %S/x/Inputs"]);
    checkout.test("x/nested", &["cat %S/Inputs/lit.cfg %{root}/shared.h"]);
    checkout.branch_off();

    checkout.edit("suite/x/Inputs/data");
    assert_eq!(
        checkout.selected().len(),
        5,
        "nothing explains the file yet"
    );
    checkout.run(&[]).expect_exit(0);
    assert_eq!(checkout.selected(), ["reader"]);

    checkout.commit("Edit the data");
    checkout.git(&["branch", "-f", "main"]);
    checkout.edit("suite/x/Inputs/lit.cfg");
    assert_eq!(checkout.selected(), ["x/nested"]);
    checkout.reset();
    checkout.write("suite/x/Inputs/more", "");
    assert_says(&checkout.list().stderr, "2 read a changed file");
    checkout.reset();
    checkout.edit("shared.h");
    assert_eq!(checkout.selected().len(), 5, "a tool may be built from it");
}

#[test]
fn without_history_a_test_that_names_a_changed_test_is_selected() {
    let checkout = Checkout::with_tests(&["base", "other"]);
    checkout.test("x/user", &["cat %S/../base.test"]);
    checkout.branch_off();
    checkout.edit("suite/base.test");
    assert_eq!(checkout.selected(), ["base", "x/user"]);
}

#[test]
fn a_source_that_ends_as_tests_do_is_not_taken_for_one() {
    let checkout = Checkout::with_tests(&["x/a", "x/b"]);
    checkout.configure("config.excludes = ['sources', 'tool.test']");
    checkout.write("suite/sources/part.test", "code");
    checkout.write("suite/x/tool.test", "code");
    checkout.branch_off();
    checkout.edit("suite/sources/part.test");
    assert_eq!(checkout.selected().len(), 2);
    checkout.reset();
    checkout.git(&["rm", "-q", "suite/x/tool.test"]);
    assert_eq!(checkout.selected().len(), 2);
}

#[test]
fn a_test_that_git_ignores_is_always_selected() {
    let checkout = Checkout::with_tests(&["a", "generated"]);
    checkout.write("suite/.gitignore", "generated.test");
    checkout.branch_off();
    assert_eq!(checkout.selected(), ["generated"]);
}

#[test]
fn with_no_change_the_reports_are_written_and_are_no_change() {
    let checkout = Checkout::with_tests(&["a"]);
    checkout.write(".gitignore", "");
    checkout.branch_off();
    checkout.run(&[]).expect_exit(0);
    for _ in 0..2 {
        let ran = checkout.call(&["suite", "--changed", "--xunit-xml-output=junit.xml"]);
        assert_says(&ran.expect_exit(0).stderr, "0 files changed");
        assert_says(
            &checkout.read("junit.xml"),
            r#"tests="1" failures="0" skipped="1""#,
        );
    }
}

#[test]
fn shards_are_cut_before_the_change_selects() {
    let checkout = Checkout::with_tests(&["a", "b", "c", "d"]);
    checkout.branch_off();
    checkout.edit("suite/b.test");
    checkout.edit("suite/d.test");
    let shard = |number| {
        let words = [
            "list",
            "suite",
            "--changed",
            "--num-shards=2",
            "--run-shard",
            number,
        ];
        names(&checkout.call(&words))
    };
    assert!(shard("1").is_empty());
    assert_eq!(shard("2"), ["b", "d"]);
}

#[test]
fn a_submodule_is_looked_into() {
    let inner = Checkout::with_tests(&["a", "b"]);
    inner.commit("Start");
    let outer = Checkout::with_tests(&[]);
    let source = inner.root().to_str().unwrap();
    outer.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "-q",
        "add",
        source,
        "inner",
    ]);
    outer.branch_off();
    let list = || names(&outer.call(&["list", "inner/suite", "--changed"]));
    outer.edit("inner/suite/b.test");
    assert_eq!(list(), ["b"]);
    outer.edit("compiler.c");
    assert_eq!(list(), ["a", "b"]);
}

#[cfg(target_os = "linux")]
#[test]
fn history_from_before_a_folder_grew_is_not_current() {
    let checkout = Checkout::with_tests(&["other"]);
    checkout.write("suite/x/Inputs/a", "");
    checkout.test("x/all", &["cat %S/Inputs/*"]);
    checkout.run(&[]).expect_exit(0);
    checkout.write("suite/x/Inputs/b", "");
    let rule = "[[changed.rules]]\nsources = ['**/Inputs']\ntests = []";
    checkout.write("floodlit.toml", rule);
    checkout.branch_off();
    checkout.edit("suite/x/Inputs/b");
    assert_eq!(checkout.selected(), ["x/all"]);
}

#[cfg(target_os = "linux")]
#[test]
fn one_reader_does_not_explain_away_the_other_uses_of_a_file() {
    let checkout = Checkout::with_tests(&["z/unrelated"]);
    checkout.configure(
        "import sys; sys.path.append(root + '/suite/x'); import helper\n\
         config.substitutions.append(('%run', 'sh ' + root + '/suite/x/Inputs/run.sh'))",
    );
    checkout.write("suite/x/helper.py", "");
    checkout.write("suite/x/Inputs/run.sh", "");
    checkout.write(".gitignore", "/out\n__pycache__");
    checkout.test("x/a", &["%run", "cat %S/helper.py"]);
    checkout.test("y/b", &["%run"]);
    checkout.branch_off();
    checkout.run(&["--filter-out=y/b"]).expect_exit(0);
    checkout.edit("suite/x/Inputs/run.sh");
    assert_eq!(checkout.selected(), ["x/a", "y/b"]);
    checkout.reset();
    checkout.edit("suite/x/helper.py");
    assert_says(&checkout.list().stderr, "3 under a changed config");
}

#[test]
fn a_test_that_git_is_told_not_to_watch_is_always_selected() {
    let checkout = Checkout::with_tests(&["a", "b", "c"]);
    checkout.branch_off();
    checkout.git(&["update-index", "--assume-unchanged", "suite/a.test"]);
    checkout.git(&["update-index", "--skip-worktree", "suite/b.test"]);
    assert_eq!(checkout.selected(), ["a", "b"]);
}

#[test]
fn without_history_a_local_config_that_names_a_folder_selects_its_tests() {
    let checkout = Checkout::with_tests(&["x/near", "substitution/a", "variable/a", "z/other"]);
    let inputs = "config.test_source_root + '/x/Inputs'";
    let substitution = format!("config.substitutions.append(('%data', {inputs}))");
    checkout.write("suite/substitution/lit.local.cfg", substitution);
    let variable = format!("config.environment['DATA'] = {inputs}");
    checkout.write("suite/variable/lit.local.cfg", variable);
    checkout.write(
        "suite/z/lit.local.cfg",
        "config.environment['A'] = '/database'",
    );
    checkout.write("suite/x/Inputs/data", "");
    let rule = "[[changed.rules]]\nsources = ['**/Inputs']\ntests = []";
    checkout.write("floodlit.toml", rule);
    checkout.branch_off();
    checkout.edit("suite/x/Inputs/data");
    let expected = ["substitution/a", "variable/a", "x/near"];
    assert_eq!(checkout.selected(), expected);
}

const NO_TOOL_IS_BUILT_FROM_DATA: &str = "changed.ignore = ['data']";

#[cfg(target_os = "linux")]
#[test]
fn history_from_other_commands_or_variables_is_not_current() {
    let checkout = Checkout::with_tests(&["z/other"]);
    let point_at = |name: &str| {
        let file = format!("{:?}", checkout.write(&format!("data/{name}"), ""));
        let substitution = format!("config.substitutions.append(('%data', {file}))");
        checkout.write("suite/substitution/lit.local.cfg", substitution);
        let variable = format!("config.environment['DATA'] = {file}");
        checkout.write("suite/variable/lit.local.cfg", variable);
    };
    checkout.test("substitution/a", &["cat %data"]);
    checkout.test("variable/a", &["sh -c 'cat \"$DATA\"'"]);
    checkout.write("floodlit.toml", NO_TOOL_IS_BUILT_FROM_DATA);
    point_at("first.txt");
    checkout.run(&[]).expect_exit(0);
    point_at("second.txt");
    checkout.branch_off();
    checkout.edit("data/second.txt");
    assert_eq!(checkout.selected(), ["substitution/a", "variable/a"]);
}

#[cfg(target_os = "linux")]
#[test]
fn history_sees_an_edit_to_an_input_that_git_ignores() {
    let checkout = Checkout::with_tests(&["other"]);
    checkout.write("suite/.gitignore", "made.h");
    checkout.write("suite/Inputs/made.h", "");
    checkout.test("reader", &["cat %S/Inputs/made.h"]);
    checkout.branch_off();
    checkout.run(&[]).expect_exit(0);
    assert!(checkout.selected().is_empty());
    checkout.edit("suite/Inputs/made.h");
    assert_eq!(checkout.selected(), ["reader"]);
}

#[cfg(unix)]
#[test]
fn without_history_a_link_to_a_changed_file_counts() {
    let checkout = Checkout::with_tests(&["z/other"]);
    checkout.write("floodlit.toml", NO_TOOL_IS_BUILT_FROM_DATA);
    checkout.write("data/real.txt", "");
    checkout.test("file/a", &["cat %S/alias"]);
    checkout.test("folder/a", &["cat %S/Inputs/r*"]);
    for (link, target) in [("file/alias", "data/real.txt"), ("folder/Inputs", "data")] {
        let link = checkout.path("suite").join(link);
        std::os::unix::fs::symlink(format!("../../{target}"), link).unwrap();
    }
    checkout.branch_off();
    checkout.edit("data/real.txt");
    assert_eq!(checkout.selected(), ["file/a", "folder/a"]);
}
