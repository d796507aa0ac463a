//! The ways in which a build starts its lit: variables, response files and launchers.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::run_both;
use crate::support::{FLOODLIT, Project, Ran, real_lit};

/// A pass, a failure, an expected failure and an unsupported test.
fn project() -> Project {
    let project = Project::new();
    project.test("a", &["true"]);
    project.test("b", &["false"]);
    project.write("suite/c.test", "XFAIL: *\nRUN: false\n");
    project.write("suite/d.test", "UNSUPPORTED: true\nRUN: true\n");
    project
}

fn python() -> PathBuf {
    real_lit().with_file_name("python")
}

#[test]
fn each_variable_does_what_it_does_in_lit() {
    let settings: [&[(&str, &str)]; 4] = [
        &[("LIT_FILTER", "[A-C].TEST"), ("LIT_FILTER_OUT", "b.test")],
        &[("LIT_NUM_SHARDS", "2"), ("LIT_RUN_SHARD", "2")],
        &[
            ("LIT_XFAIL", "b.test;demo :: c.test"),
            ("LIT_XFAIL_NOT", "c.test"),
            ("LIT_UNSUPPORTED", "a.test"),
            ("LIT_UNSUPPORTED_NOT", "d.test"),
            ("LIT_MAX_WORKERS", "3"),
        ],
        &[("LIT_OPTS", "--filter 'demo :: [ab]' --ignore-fail -j1")],
    ];
    for variables in settings {
        let project = project();
        let [theirs, ours] = [project.command(real_lit()), project.floodlit()].map(|mut runner| {
            runner.envs(variables.iter().copied());
            Ran::with_results(runner.args(["suite", "--order=lexical"]))
        });
        assert_eq!(ours.codes(), theirs.codes(), "{variables:?}");
        assert_eq!(ours.exit_code, theirs.exit_code, "{variables:?}");
        assert_eq!(ours.stdout.lines().next(), theirs.stdout.lines().next());
    }
}

#[test]
fn lit_opts_overrides_a_flag_and_a_flag_overrides_its_variable() {
    let project = project();
    for (variable, value, chosen) in [
        ("LIT_OPTS", "--filter=c.test", "c"),
        ("LIT_FILTER", "c.test", "a"),
    ] {
        let mut command = project.floodlit();
        command
            .env(variable, value)
            .args(["suite", "--filter=a.test"]);
        assert_eq!(
            Vec::from_iter(Ran::with_results(&mut command).tests.keys()),
            [chosen]
        );
    }
}

#[test]
fn lit_preserves_tmp_leaves_the_temporary_folder_alone() {
    let project = Project::new();
    project.write("mine/earlier", "");
    project.test("a", &["sh -c 'test -e $TMPDIR/earlier'"]);
    let mut command = project.floodlit();
    command.arg("suite").env("TMPDIR", project.path("mine"));
    Ran::of(&mut command).expect_exit(1);
    Ran::of(command.env("LIT_PRESERVES_TMP", "1")).expect_exit(0);
}

#[test]
fn response_files_hold_flags_and_paths() {
    let project = project();
    project.test("with space", &["true"]);
    project.write("flags", "--xfail\nb.test\n@paths\n");
    project.write("paths", "\u{FEFF}suite/b.test\r\nsuite/with space.test\r\n");
    let ran = Ran::with_results(project.floodlit().arg("@flags"));
    assert_eq!(ran.codes(), [("b", "XFAIL"), ("with space", "PASS")].into());
    assert!(
        project
            .call(&["@absent"])
            .expect_exit(2)
            .stderr
            .contains("'absent'")
    );
}

#[test]
fn every_flag_of_lit_is_accepted() {
    let project = Project::new();
    let flags = |help: Ran| -> Vec<String> {
        let described = help
            .stdout
            .lines()
            .filter(|line| line.trim_start().starts_with('-'));
        let words = described.flat_map(|line| line.split([' ', ',', '[', '=', ']']));
        words
            .filter(|word| word.starts_with('-'))
            .map(String::from)
            .collect()
    };
    let mut help = project.command(real_lit());
    let theirs = flags(Ran::of(help.arg("--help").env("COLUMNS", "1000")));
    assert!(theirs.len() > 70, "{theirs:?}");
    for flag in theirs {
        // Without a path, a known flag gets as far as the complaint about that or its value.
        let ran = project.call(&["run", flag.trim_end_matches(['.', ')', '\''])]);
        assert!(
            !ran.stderr.contains("unexpected argument"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn the_launcher_passes_on_its_python_and_the_exit_code() {
    let project = project();
    let launcher = project.write(
        "bin/floodlit-lit.py",
        include_str!("../../python/scripts/floodlit-lit.py"),
    );
    let mut command = project.command(python());
    command
        .arg(launcher)
        .args(["-sv", "suite", "--cache-dir=cache"]);
    // Neither a Python nor a lit is on this PATH.
    for tool in ["true", "false"] {
        symlink(Path::new("/bin").join(tool), project.path("bin").join(tool)).unwrap();
    }
    command.env("PATH", project.path("bin"));
    assert!(
        Ran::of(&mut command)
            .expect_exit(2)
            .stderr
            .contains("floodlit is neither in")
    );

    symlink(FLOODLIT, project.path("bin/floodlit")).unwrap();
    let ran = Ran::with_results(&mut command);
    assert_eq!(
        (&*ran.expect_exit(1).test("a").code, &*ran.test("b").code),
        ("PASS", "FAIL")
    );

    let mut without_launcher = project.command(FLOODLIT);
    without_launcher
        .args(["suite", "--cache-dir=cache"])
        .env("PATH", project.path("bin"));
    assert!(
        Ran::of(&mut without_launcher)
            .expect_exit(2)
            .stderr
            .contains("neither python3 nor python")
    );
}

#[test]
fn a_build_trees_llvm_lit_maps_the_source_tree_to_its_site_config() {
    let project = Project::with_config("config.substitutions.append(('%{mode}', config.mode))");
    project.test("debug", &["test %{mode} = Debug"]);
    project.test("release", &["test %{mode} = Release"]);
    let source = project.path("suite/lit.cfg.py");
    let site = format!(
        "config.mode = lit_config.params['build_mode']\nlit_config.load_config(config, {source:?})"
    );
    let site = project.write("build/test/lit.site.cfg.py", site);
    let parameters = format!("{{'build_mode': 'Debug', 'config_map': {{{source:?}: {site:?}}}}}");
    // A `#!` line cannot hold the spaces that the checkout's path may have.
    let environment = project.path("environment");
    std::os::unix::fs::symlink(python().ancestors().nth(2).unwrap(), &environment).unwrap();
    let script = format!(
        "#!{}/bin/python\nfrom lit.main import main\nmain({parameters})\n",
        environment.display()
    );
    let llvm_lit = project.write("build/bin/llvm-lit", script);
    project.set_mode("build/bin/llvm-lit", 0o755);

    let (theirs, ours) = run_both(&project, &llvm_lit);
    assert_eq!(
        ours.codes(),
        [("debug", "PASS"), ("release", "FAIL")].into()
    );
    assert_eq!(ours.codes(), theirs.codes());

    // For a path in the build tree, it is found without being named.
    let mut command = project.floodlit();
    command
        .env_remove("FLOODLIT_LIT")
        .args(["build/test", "-Dbuild_mode=Release"]);
    assert_eq!(
        Ran::with_results(&mut command).codes(),
        [("debug", "FAIL"), ("release", "PASS")].into()
    );
}
