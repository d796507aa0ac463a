//! The script that `show` prints does what the run does.

use std::os::unix::ffi::OsStrExt;

use crate::support::{BASH, Project, Ran, real_filecheck};
use crate::{PYTHON_FORMAT, expect_error, expect_parts};

fn project(config: &str) -> Project {
    let project = Project::with_config(config);
    std::os::unix::fs::symlink(
        real_filecheck().with_file_name("not"),
        project.path("bin/not"),
    )
    .unwrap();
    project.script("bin/words", r#"printf '<%s>' "$@"; echo"#);
    project.script("bin/crash", "kill -SEGV $$");
    project.script("bin/both", "echo out; echo err >&2; exit ${1:-0}");
    project
}

/// Saves the script, and gives it to bash in another folder and environment.
fn show_and_run(project: &Project, test: impl AsRef<std::ffi::OsStr>) -> Ran {
    let shown = project.floodlit().arg("show").arg(test).output().unwrap();
    let script = project.write("script", &shown.stdout);
    Ran::from_output(shown).expect_exit(0);
    let mut bash = project.command("bash");
    Ran::of(bash.arg(script).current_dir("/").env("STRAY", "1"))
}

/// Each case is a test's lines, which may write `%t`. The script must agree with the run on the
/// verdict and on that file.
fn compare(config: &str, cases: &[&[&str]]) {
    let project = project(config);
    for (index, lines) in cases.iter().enumerate() {
        project.test(&index.to_string(), lines);
    }
    let ran = project.run(&["--plain"]);
    for (index, lines) in cases.iter().enumerate() {
        let written = || std::fs::read(project.path(&format!("out/Output/{index}.test.tmp"))).ok();
        let written = || written().map(|it| it.escape_ascii().to_string());
        let expected = (ran.test(&index.to_string()).code == "PASS", written());
        let script = show_and_run(&project, format!("suite/{index}.test"));
        let found = (script.exit_code == Some(0), written());
        assert_eq!(found, expected, "{lines:?}\n{}", script.stderr);
    }
}

#[test]
fn lits_own_shell_is_translated() {
    compare(
        "",
        &[
            &[
                r#"words $HOME `a` ~ {a,b} (c) #d \e f\g "h\$" 'i'"'" é [x] -a=* '' >> %t"#,
                "words %S/lit.*.p? >> %t",
                r"echo -e 'a\tb' c >> %t; echo -n -E >> %t; echo '$x'  y >> %t",
                "echo piped | cat >> %t",
            ],
            &[
                "export A=1",
                "env -u A B='2 3' printenv B >> %t",
                "env -u TMP -u TMPDIR -u TEMP -u TEMPDIR >> %t",
                "env -i C=4 printenv >> %t",
                "not printenv PWD && not printenv SHLVL && not printenv STRAY",
            ],
            &[
                "mkdir %t.d && mkdir %t.d && cd %t.d && pwd >> %t",
                "pushd .. && pwd >> %t && popd && pwd >> %t",
                "rm -rf %t.d/none > %t",
                "umask 077 && ulimit -n 99 && sh -c 'umask; ulimit -n' >> %t",
            ],
            &[
                "not both 1 2>&1 | cat >> %t",
                "both 2>&1 >/dev/null | not grep out",
                "not --crash crash && not not both 0 && ! both 255 && not both 255",
                "! crash 2>> %t",
                "both >& %t.b; cat %t.b >> %t",
                "words a%{readfile:%t.b}b >> %t",
            ],
            &["not crash"],
            &["not no-such-program"],
            &["both 1 | cat > %t", "echo later > %t"],
            &["false || echo or >> %t; false && echo and >> %t"],
            &["echo first > %t", "both 1> %t"],
            &["cd . | cat"],
        ],
    );
}

#[test]
fn bashs_lines_stay_as_they_are() {
    compare(
        BASH,
        &[
            &[
                "x=$(echo a b); for i in $x; do words $i >> %t; done",
                "cd .. && words $x $PWD ${STRAY:-none} END_OF_TEST >> %t",
                "cat >> %t",
            ],
            &["both 1 | cat > %t", "echo later > %t"],
            &["true # lit's closing brace is lost in a comment"],
        ],
    );
    compare("config.pipefail = False", &[&["both 1 | cat > %t"]]);
}

#[test]
fn the_script_labels_its_lines_and_says_what_differs() {
    let project = project("config.environment.update(os.environ)");
    let text = "\u{FEFF}XFAIL: *\r\nRUN: echo a \\\r\nRUN:   b\r\n\r\nRUN: diff %s %s | cat\r\n";
    project.write("suite/a.test", text);
    let mut show = project.floodlit();
    show.args(["show", "suite/a.test", "--timeout=70"]);
    let ran = Ran::of(show.env("FLOODLIT_TOKEN", "the-secret-word"));
    let parts = [
        "# demo :: a.test\n",
        "expected to fail",
        "after 70 s",
        "# RUN: at line 2\necho 'a b' || exit\n",
        "# RUN: at line 5\n# lit has a diff of its own",
    ];
    expect_parts(&ran.expect_exit(0).stdout, &parts);
    assert!(!ran.stdout.contains("the-secret-word"));
}

#[test]
fn odd_names_stay_text_and_only_own_files_are_cleaned() {
    let project = project("");
    let name = std::ffi::OsStr::from_bytes(b"suite/a $(b) \xc3\xa9\xff.test");
    std::fs::write(
        project.root().join(name),
        "RUN: mkdir \"%t\"\nRUN: not ls \"%t/x\"\nRUN: touch \"%t/x\"\n",
    )
    .unwrap();
    let other = project.write("out/Output/a", "");
    for _ in 0..2 {
        show_and_run(&project, name).expect_exit(0);
    }
    assert!(other.exists());
}

#[test]
fn a_googletest_program_is_one_command() {
    let project = Project::with_config("config.test_format = lit.formats.GoogleTest('.', 'Tests')");
    let body = r#"case "$*" in
        *list_tests*) printf 'Suite.\n  One\n  Two\n';;
        *) echo "ran with ${GTEST_OUTPUT:-no file}"; exit 1;;
    esac"#;
    project.script("suite/DemoTests", body);
    let shown = project.call(&["show", "suite", "--no-gtest-sharding"]);
    let script = project.write("script", &shown.expect_exit(0).stdout);
    let ran = Ran::of(project.command("bash").arg(script));
    assert_eq!(ran.expect_exit(1).stdout, "ran with no file\n");
}

#[test]
fn what_cannot_be_shown_gets_one_error() {
    let project = project("");
    project.write("suite/a.test", "REQUIRES: moon\nRUN: true\n");
    project.test("b", &["true", "echo 'open"]);
    let show = |path| project.call(&["show", path]);
    expect_error(show("suite/none.test"), &[]);
    expect_error(show("suite"), &["one test", "demo :: b.test"]);
    expect_error(show("suite/a.test"), &["a.test", "UNSUPPORTED", "moon"]);
    expect_error(show("suite/b.test"), &["b.test:2: ", "cannot parse"]);
    project.configure(PYTHON_FORMAT);
    expect_error(show("suite/b.test"), &["b.test", "Python"]);
}
