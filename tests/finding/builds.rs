//! Finding the build that belongs to a suite's sources.

use std::fs;

use crate::fixture::{assert_refused, assert_says, build, build_used, paste, sources};
use crate::support::terminal::Terminal;
use crate::support::{Project, Ran, real_lit};

const TEST: &str = "suite/which.test";

fn used(project: &Project, path: &str) -> String {
    build_used(project.floodlit().arg(path))
}

/// A script that starts the tests' lit with these built-in parameters, after `preamble`.
fn launcher(project: &Project, file: &str, preamble: &str, parameters: &str) {
    let environment = project.path("environment");
    let _ = std::os::unix::fs::symlink(real_lit().ancestors().nth(2).unwrap(), &environment);
    let python = environment.join("bin/python").display().to_string();
    let script = format!("#!{python}\n{preamble}\nfrom lit.main import main\nmain({parameters})\n");
    project.write(file, script);
}

#[test]
fn the_only_build_is_found_wherever_its_site_config_is() {
    for (folder, site_folder) in [
        ("build", "suite"),
        ("débogage à moi", "tools/suite"),
        ("out/build/x64", "some/other/place"),
    ] {
        let project = sources();
        build(&project, folder, site_folder);
        assert_says(
            &project.call(&[TEST]).expect_exit(0).stderr,
            &format!("using the build in {folder} (the only one"),
        );
        assert_eq!(used(&project, "suite"), folder);
        let mut inside = project.floodlit();
        inside.current_dir(project.path("suite")).arg("which.test");
        assert_eq!(build_used(&mut inside), folder);
    }
}

#[test]
fn a_build_of_other_sources_is_passed_over() {
    let (project, other) = (sources(), sources());
    build(&other, "build", "suite");
    fs::rename(other.path("build"), project.path("another")).unwrap();
    build(&project, "build", "suite");
    assert_eq!(used(&project, TEST), "build");
}

#[test]
fn the_builds_llvm_lit_reads_the_configs_with_its_map_and_its_parameters() {
    let project = sources();
    build(&project, "build", "elsewhere");
    let site = project.read("build/elsewhere/lit.site.cfg.py");
    let site = site.replace("'build'", "lit_config.params['mode']");
    project.write("build/elsewhere/lit.site.cfg.py", site);
    let preamble = "import os\nconfig_map = {}\n\
        def path(p): return os.path.realpath(os.path.join(os.path.dirname(__file__), p))\n\
        def map_config(own, site): config_map[own] = site\n\
        map_config(path(r'../../suite/lit.cfg.py'), path(r'../elsewhere/lit.site.cfg.py'))";
    let parameters = "{'mode': 'Debug', 'config_map': config_map}";
    launcher(&project, "build/bin/llvm-lit", preamble, parameters);
    let mut command = project.floodlit();
    assert_eq!(
        build_used(command.env_remove("FLOODLIT_LIT").arg(TEST)),
        "Debug"
    );

    // It goes before the last one used, and before the configured one.
    build(&project, "second", "suite");
    assert_eq!(used(&project, "second/suite"), "second");
    project.write("floodlit.toml", "[run]\nbuild_dir = 'second'");
    let named = [TEST, "--lit=build/bin/llvm-lit"];
    assert_eq!(build_used(project.floodlit().args(named)), "Debug");
}

#[test]
fn the_lit_is_the_configured_one_or_else_the_one_that_cmake_names() {
    let project = sources();
    build(&project, "build", "suite");
    let site = project.read("build/suite/lit.site.cfg.py");
    let site = site.replace("'build'", "lit_config.params['lit']");
    project.write("build/suite/lit.site.cfg.py", site);
    for name in ["external", "configured", "named"] {
        let parameters = format!("{{'lit': '{name}'}}");
        launcher(&project, &format!("lits/{name}"), "", &parameters);
    }
    let external = project.path("lits/external").display().to_string();
    let cache = project.read("build/CMakeCache.txt");
    project.write(
        "build/CMakeCache.txt",
        format!("{cache}LLVM_EXTERNAL_LIT:STRING={external}\n"),
    );
    let floodlit = || {
        let mut command = project.floodlit();
        command.env_remove("FLOODLIT_LIT").arg(TEST);
        command
    };
    assert_eq!(build_used(&mut floodlit()), "external");
    project.write("floodlit.toml", "[run]\nlit = 'lits/configured'");
    assert_eq!(build_used(&mut floodlit()), "configured");
    assert_eq!(build_used(floodlit().arg("--lit=lits/named")), "named");
    project.write("floodlit.toml", "[run]\nlit = 'lits/absent'");
    assert_refused(&Ran::of(&mut floodlit()), &["floodlit.toml", "lits/absent"]);
}

#[test]
fn among_several_the_configured_one_goes_before_the_last_one_used() {
    let project = sources();
    build(&project, "build-a", "suite");
    build(&project, "build-b", "suite");
    assert_refused(
        &project.call(&[TEST]),
        &[
            "several builds",
            "1. build-a (Debug)",
            "2. build-b",
            "build_dir",
        ],
    );
    for folder in ["build-b", "build-a", "build-b"] {
        assert_eq!(used(&project, &format!("{folder}/{TEST}")), folder);
        assert_eq!(used(&project, TEST), folder);
    }
    project.write("floodlit.toml", "[run]\nbuild_dir = 'build-a'");
    assert_eq!(used(&project, TEST), "build-a");
    assert_eq!(used(&project, "build-b/suite"), "build-b");
    assert_eq!(used(&project, "demo :: which.test"), "build-a");

    fs::remove_file(project.path("floodlit.toml")).unwrap();
    fs::remove_dir_all(project.path("build-a")).unwrap();
    assert_eq!(used(&project, TEST), "build-b");
}

#[test]
fn on_a_terminal_it_asks_once() {
    let project = sources();
    build(&project, "build-a", "suite");
    build(&project, "build-b", "suite");
    let ask = |keys: &str| {
        let mut command = project.floodlit_for_terminal();
        command.args(["-a", TEST]);
        let mut terminal = Terminal::start(command);
        terminal.wait_for("Which one? [1-2]");
        terminal.type_keys(keys);
        (terminal.finish(), terminal.text())
    };
    let (exit_code, text) = ask("\x04");
    assert_eq!(exit_code, Some(2));
    assert_says(&text, "no build was chosen");
    let (exit_code, text) = ask("7\n2\n");
    assert_eq!(exit_code, Some(0));
    assert_says(&text, "built by <build-b>");
    assert_eq!(used(&project, TEST), "build-b");
}

#[test]
fn a_missing_build_or_test_gets_one_error() {
    let project = sources();
    assert_refused(
        &project.call(&[TEST]),
        &[
            "suite/lit.cfg.py needs a build",
            "AttributeError",
            "build_dir",
        ],
    );
    build(&project, "build", "suite");
    assert_refused(
        &project.call(&["suite/absent.test"]),
        &["suite/absent.test does not exist"],
    );
    for (folder, problem) in [("absent", "does not exist"), ("bin", "has no site config")] {
        project.write("floodlit.toml", format!("[run]\nbuild_dir = '{folder}'"));
        assert_refused(&project.call(&[TEST]), &[folder, problem]);
    }
}

#[test]
fn a_broken_config_shows_its_own_traceback_once() {
    let project = sources();
    build(&project, "build", "suite");
    project.configure("config.built\n1 / 0");
    let said = project.call(&[TEST]).stderr;
    assert_eq!(said.matches("ZeroDivisionError").count(), 1, "{said}");
    assert!(!said.contains("AttributeError"), "{said}");
}

#[test]
fn a_suite_that_loads_by_itself_is_not_redirected() {
    let project = sources();
    build(&project, "build", "suite");
    assert_eq!(used(&project, TEST), "build");
    project.configure(
        "name = getattr(config, 'build_name', None) or os.environ['MINE']\n\
         config.substitutions.append(('%{build}', name))",
    );
    assert_eq!(used(&project, TEST), "build");
    assert_eq!(
        build_used(project.floodlit().env("MINE", "no one").arg(TEST)),
        "no one"
    );
}

#[test]
fn a_config_that_has_failed_by_itself_is_not_tried_so_again() {
    let project = sources();
    build(&project, "build", "suite");
    let config = project.read("suite/lit.cfg.py");
    project.write("suite/lit.cfg.py", format!("print('loading')\n{config}"));
    let loads = || {
        project
            .call(&[TEST])
            .expect_exit(0)
            .stdout
            .matches("loading")
            .count()
    };
    assert_eq!([loads(), loads()], [2, 1]);

    project.write("cache/suites.json", "{\"version\": 1, \"suites\": [{");
    assert_eq!([loads(), loads()], [2, 1]);
    let later = "{\"version\": 2, \"suites\": 0}";
    project.write("cache/suites.json", later);
    assert_eq!([loads(), loads()], [2, 2]);
    assert_eq!(project.read("cache/suites.json"), later);
}

#[test]
fn a_reproduce_command_works_with_the_runs_build_and_timeout() {
    let project = sources();
    project.test("slow one", &["test '%{build}' = 'my build'", "sleep 1000"]);
    build(&project, "my build", "suite");
    project
        .call(&["suite", "--timeout=1", "--markdown=r.md"])
        .expect_exit(1);
    build(&project, "other", "suite");
    assert_eq!(used(&project, "other/suite/which.test"), "other");
    let page = project.read("r.md");
    let command = page.split_once("# Reproduce\n").unwrap().1.lines().next();
    let again = paste(&project, command.unwrap());
    assert_says(
        &again.expect_exit(1).stdout,
        "TIMEOUT: demo :: slow one.test",
    );
}
