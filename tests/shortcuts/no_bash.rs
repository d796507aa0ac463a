use crate::support::{BASH, Project};

#[test]
fn programs_see_what_bash_would_give_them() {
    let project = Project::with_config(BASH);
    let show = "env -u TMP -u TMPDIR -u TEMP -u TEMPDIR | sort";
    project.test(
        "env",
        &[
            show,
            "mkdir -p %t/a && cd %t/ && cd a",
            show,
            "echo -n a 'b  c'\\ d",
        ],
    );
    let stdout = |flags| {
        let ran = project.run(flags);
        let (stdout, _) = ran.test("env").output.split_once("(stderr)").unwrap();
        (stdout.to_owned(), ran.used("env", "no-bash"))
    };
    let (by_bash, _) = stdout(&["--plain"]);
    assert!(by_bash.contains("OLDPWD="));
    assert_eq!(stdout(&[]), (by_bash, true));
}

#[test]
fn bash_runs_all_that_is_not_plainly_simple() {
    let project = Project::with_config(BASH);
    let cases = [
        "A=1 printenv A",
        "test -n \"$HOME$PWD\"",
        "ls %S/*",
        "printf x",
        "echo -e a",
        "cd ..",
        "true > /dev/stderr",
        "no-such-program || true",
        "cat < missing || true",
    ];
    for (number, command) in cases.iter().enumerate() {
        project.test(&number.to_string(), &[command]);
    }
    let ran = project.run(&[]);
    assert!(
        !ran.expect_exit(0)
            .tests
            .keys()
            .any(|name| ran.used(name, "no-bash"))
    );
}

#[test]
fn a_startup_file_needs_bash() {
    let project = Project::with_config(&format!(
        "{BASH}config.environment['BASH_ENV'] = root + '/rc'"
    ));
    project.write("rc", "exit 1");
    project.test("a", &["true"]);
    assert_eq!(project.run(&[]).test("a").code, "FAIL");
}

#[test]
fn a_writer_gets_sigpipe_under_bash_and_not_from_the_internal_shell() {
    for (config, code) in [(BASH, "FAIL"), ("", "PASS")] {
        let project = Project::with_config(config);
        project.test("a", &["seq 1000000 | head -n 1"]);
        assert_eq!(project.run(&[]).test("a").code, code);
    }
}

#[test]
fn bash_stays_in_the_folder_that_it_entered() {
    let project = Project::with_config(BASH);
    let remake = "sh -c 'rm -rf %t && mkdir %t'";
    project.test("remade", &["mkdir %t && cd %t", remake, "touch a"]);
    let link = "mkdir -p %t/a %t/b && touch %t/b/f && ln -s a %t/l && cd %t/l";
    project.test("moved", &[link, "ln -sfn b %t/l", "ls f"]);
    let expected = [("moved", "FAIL"), ("remade", "FAIL")];
    assert_eq!(project.run(&[]).codes(), expected.into());
}

#[test]
fn bash_is_an_input_and_a_script_of_its_name_is_run() {
    let project = Project::with_config(BASH);
    project.test("a", &["true"]);
    std::fs::copy("/bin/bash", project.path("bin/bash")).unwrap();
    let flags = ["--path", &project.path("bin").display().to_string()];
    assert!(project.run(&flags).expect_exit(0).used("a", "no-bash"));
    assert!(project.run(&flags).test("a").cached);
    project.script("bin/bash", "exit 1");
    assert_eq!(project.run(&flags).test("a").code, "FAIL");
}
