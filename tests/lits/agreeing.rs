//! Lits that behave as floodlit does, however they are written.

use std::fs;

use crate::copy::{Copy, ran_in_python};
use crate::support::{Project, Ran, real_filecheck, real_lit, required_program};

#[test]
fn a_later_lit_with_a_new_helper_keeps_every_shortcut_and_is_probed_once() {
    let copy = Copy::new("");
    copy.edit("__init__.py", "(23, 1, 8)", "(24, 0, 0)");
    let helper = "def _is_even(number):\n    return number % 2 == 0\n\n\ndef findColor(";
    copy.edit("TestRunner.py", "def findColor(", helper);
    let check = format!("echo hello | {} %s", real_filecheck().display());
    // The real FileCheck runs for the first uses.
    let checks = format!("RUN: {check}\n").repeat(5);
    let test = format!("{checks}RUN: not exits 1\nCHECK: hello\n");
    copy.project.write("suite/checks.test", test);
    let first = copy.run(&[]);
    assert!(!first.expect_exit(0).stderr.contains("Python"), "{first:?}");
    assert!(first.test("checks").used("checker"));

    let [answer] = &copy.answers()[..] else {
        panic!("{:?}", copy.answers());
    };
    // A second probing would put a new file in its place.
    let inode = || std::os::unix::fs::MetadataExt::ino(&fs::metadata(answer).unwrap());
    let before = inode();
    assert_eq!(copy.run(&[]).expect_exit(0).executed(), [""; 0]);
    assert_eq!(inode(), before);

    // Neither that answer nor a cached pass serves another content.
    copy.edit("TestRunner.py", "res = int(res <= 0)", "res = 1");
    assert_eq!(copy.run(&[]).test("checks").code, "FAIL");
    let doctor = (copy.project).call(&["doctor", "--lit=copy/lit.py", "suite"]);
    assert!(doctor.stdout.contains("`not`"), "{doctor:?}");
}

#[test]
fn a_known_release_is_not_probed() {
    for lit in [real_lit(), required_program("FLOODLIT_TEST_LIT18")] {
        let project = Project::new();
        project.test("a", &["true"]);
        let ran = project.run(&["--lit", lit.to_str().unwrap()]);
        assert!(!ran.expect_exit(0).stderr.contains("Python"));
        assert!(!project.path("cache/lits").exists());
    }
}

#[test]
fn a_lit_may_rename_things_drop_bash_and_gain_settings() {
    let copy = Copy::new("");
    let runner = copy.project.read("copy/lit/TestRunner.py");
    let renamed = runner.replace("proc_not_fail_if_crash", "rejects_signal");
    copy.project.write("copy/lit/TestRunner.py", renamed);
    let for_windows = "pathext = os.environ.get(\"PATHEXT\", \"\")";
    copy.edit(
        "util.py",
        for_windows,
        "pathext = os.environ.get('PATHEXT', '.EXE')",
    );
    copy.edit("formats/shtest.py", " and not force_execute_external", "");
    copy.edit(
        "TestRunner.py",
        "    if test.config.unsupported:\n",
        "    if getattr(test.config, 'refuses_all', False):\n        \
         return lit.Test.Result(Test.FAIL)\n    if test.config.unsupported:\n",
    );
    copy.project.test("crash", &["parent", "not dies"]);
    copy.project.test("set/a", &["true"]);
    (copy.project).write("suite/set/lit.local.cfg", "config.refuses_all = True");
    let ran = copy.run(&[]);
    let expected = [("bystander", "PASS"), ("crash", "FAIL"), ("set/a", "FAIL")];
    assert_eq!(ran.codes(), expected.into());
    assert!(!ran_in_python(&ran, "crash"), "{}", ran.stderr);
    assert!(ran.stderr.contains("`refuses_all`"), "{}", ran.stderr);
}

#[test]
fn the_pool_takes_whatever_execute_returns() {
    let end = "    test.setResult(result)\n    return test\n";
    for (new_end, config) in [
        ("    return result\n", ""),
        ("    return [(0, result)]\n", "import os; os.umask(0o77)"),
        ("    test.setResult(result)\n", "import os; os.umask(0o77)"),
    ] {
        let copy = Copy::new(config);
        copy.edit("worker.py", end, new_end);
        copy.project.write("suite/x.test", "XFAIL: *\nRUN: false");
        let ran = copy.run(&[]);
        assert_eq!(ran.codes(), [("bystander", "PASS"), ("x", "XFAIL")].into());
        assert_eq!(ran_in_python(&ran, "bystander"), !config.is_empty());
    }
}

#[test]
fn none_and_paths_as_substitutions_need_no_python() {
    let config = "import pathlib
config.substitutions += [('%{none}', None), ('%{path}', pathlib.Path('/a/b'))]";
    let lits = [
        (required_program("FLOODLIT_TEST_LIT18"), "PASS"),
        (real_lit(), "UNRESOLVED"),
    ];
    for (lit, code) in lits {
        let project = Project::with_config(config);
        project.test("uses", &["test %{none}%{path} = None/a/b"]);
        project.write(
            "suite/redefines.test",
            "REDEFINE: %{none} = a\nREDEFINE: %{path} = b\nRUN: test %{none}%{path} = ab",
        );
        let theirs = Ran::with_results(project.command(&lit).arg("suite"));
        let ours = project.run(&["--lit", lit.to_str().unwrap()]);
        assert_eq!(ours.codes(), [("redefines", "PASS"), ("uses", code)].into());
        assert_eq!(ours.codes(), theirs.codes());
        assert!(!ours.stderr.contains("Python"), "{}", ours.stderr);
    }
}
