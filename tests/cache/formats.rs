//! Tests whose format is written in Python.

use crate::fixture::{NONE, expect_failing, fill_cache};
use crate::support::{Project, Ran, real_filecheck, real_lit};

/// `body` is the class's, and `module` comes before it.
fn write_format(project: &Project, module: &str, body: &str) {
    let imports = "import os, subprocess, lit.formats, lit.Test, lit.TestRunner";
    let source = format!("{imports}\n{module}\nclass Own(lit.formats.ShTest):\n{body}\n");
    project.write("python/own.py", source);
}

fn project_with(module: &str, body: &str) -> Project {
    let project = Project::with_config(
        "import sys; sys.path.append(os.path.join(root, 'python'))\nimport own\n\
         own.ROOT = root\nconfig.test_format = own.Own()",
    );
    write_format(&project, module, body);
    project
}

fn execute(lines: &[&str]) -> String {
    let lines: String = lines.iter().map(|it| format!("        {it}\n")).collect();
    format!("    def execute(self, test, lit_config):\n{lines}")
}

const AS_USUAL: &str = "return super().execute(test, lit_config)";

#[track_caller]
fn expect_lits_verdicts(project: &Project, flags: &[&str]) -> Ran {
    let theirs = Ran::with_results(project.command(real_lit()).arg("suite").args(flags));
    let ours = project.run(flags);
    assert_eq!(ours.codes(), theirs.codes());
    ours
}

#[test]
fn the_script_gets_our_shell_and_its_pass_is_cached() {
    let prepare = [
        "base = lit.TestRunner.getTempPaths(test)[1]",
        "os.makedirs(os.path.dirname(base), exist_ok=True)",
        "open(base + '.tmp.in', 'w').write(open(ROOT + '/word').read())",
        "test.config.substitutions.insert(0, ('%word', base + '.tmp.in'))",
        AS_USUAL,
    ];
    let project = project_with("", &execute(&prepare));
    std::os::unix::fs::symlink(real_filecheck(), project.path("bin/FileCheck")).unwrap();
    project.write("word", "one");
    for number in 0..20 {
        let text = "RUN: cat %word | FileCheck %s\nCHECK: one\n";
        project.write(&format!("suite/{number}.test"), text);
    }
    let first = project.run(&["--no-cache", "-j1"]);
    let with_checker = first.tests.values().filter(|it| it.used("checker"));
    assert!(with_checker.count() > 0, "{first:?}");
    fill_cache(&project);
    project.write("word", "two");
    let ran = expect_lits_verdicts(&project, &[]);
    assert_eq!(ran.executed().len(), 21);
    assert_eq!(ran.test("0").code, "FAIL");
}

#[test]
fn a_format_without_a_script_depends_on_what_it_and_its_programs_read() {
    let project = project_with(
        "",
        &execute(&[
            "name = test.path_in_suite[-1]",
            "code = name == 'a.test' and subprocess.call(['grep', '-q', 'one', ROOT + '/word'])",
            "code = code or name == 'b.test' and os.path.exists(ROOT + '/absent')",
            "return lit.Test.Result(lit.Test.FAIL if code else lit.Test.PASS, 'said')",
        ]),
    );
    project.write("word", "one");
    project.write("suite/a.test", "");
    project.write("suite/b.test", "");
    fill_cache(&project);
    assert_eq!(project.run(&[]).test("a").output, "said");
    project.write("word", "two");
    project.write("absent", "");
    expect_failing(&project, &["a", "b"]);
}

#[test]
fn its_modules_configs_parameters_and_variables_are_inputs() {
    let body = execute(&[
        "import late",
        "is_bad = BAD or late.BAD or 'bad' in lit_config.params or 'BAD' in os.environ",
        "is_bad = is_bad or SETTING() == 'bad' or getattr(test.config, 'bad', False)",
        "return lit.Test.Result(lit.Test.FAIL if is_bad else lit.Test.PASS)",
    ]);
    let module = |bad: &str| {
        format!(
            "import functools\nBAD = {bad}\n@functools.lru_cache\n\
             def SETTING(): return open(os.path.dirname(__file__) + '/../setting').read()\nSETTING()"
        )
    };
    let changes: [&dyn Fn(&Project) -> Ran; 6] = [
        &|it| (write_format(it, &module("True"), &body), it.run(&[])).1,
        &|it| (it.write("python/late.py", "BAD = True"), it.run(&[])).1,
        &|it| (it.write("setting", "bad"), it.run(&[])).1,
        &|it| {
            (
                it.write("suite/lit.local.cfg", "config.bad = 1"),
                it.run(&[]),
            )
                .1
        },
        &|it| it.run(&["--param", "bad"]),
        &|it| Ran::with_results(it.floodlit().arg("suite").env("BAD", "")),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let project = project_with(&module("False"), &body);
        project.write("python/late.py", "BAD = False");
        project.write("setting", "good");
        project.write("suite/a.test", "");
        project.write("suite/b.test", "");
        // Python compiles the modules in a first run, which adds to their folder.
        project.run(&["--plain"]);
        fill_cache(&project);
        let ran = change(&project);
        let codes = ran.codes();
        assert!(codes.values().all(|it| *it == "FAIL"), "{index}: {codes:?}");
    }
}

#[test]
fn a_format_that_keeps_state_is_left_to_lit() {
    let ways = [
        ("SEEN = []", "SEEN.append(1); count = len(SEEN)"),
        ("", "count = Own.n = getattr(Own, 'n', 0) + 1"),
        ("", "count = lit_config.n = getattr(lit_config, 'n', 0) + 1"),
        (
            "",
            "os.environ['SEEN'] = n = os.environ.get('SEEN', '') + 'x'; count = len(n)",
        ),
        (
            "",
            "import late; late.SEEN.append(1); count = len(late.SEEN)",
        ),
    ];
    for (module, count) in ways {
        let end = "return lit.Test.Result(lit.Test.FAIL if count == 2 else lit.Test.PASS)";
        let project = project_with(module, &execute(&[count, end]));
        project.write("python/late.py", "SEEN = []");
        for name in ["a", "b", "c"] {
            project.write(&format!("suite/{name}.test"), "");
        }
        let ran = expect_lits_verdicts(&project, &["-j1", "--order=lexical"]);
        assert_eq!(ran.test("b").code, "FAIL", "{count}");
        assert!(ran.stderr.contains("keeps state between tests"), "{ran:?}");
    }
}

#[test]
fn each_test_has_its_own_copy_of_the_config_and_the_format() {
    let project = project_with(
        "",
        &execute(&[
            "assert not hasattr(self, 'used') and 'used' not in test.config.available_features",
            "self.used = True; test.config.available_features.add('used')",
            AS_USUAL,
        ]),
    );
    for name in ["a", "b", "c", "d"] {
        project.test(name, &["true"]);
    }
    fill_cache(&project);
}

#[test]
fn every_code_is_lits_and_those_that_fail_nothing_are_cached() {
    let project = project_with("", &execute(&[AS_USUAL]));
    project.write("word", "");
    let tests = [
        ("expected", "XFAIL: *\nRUN: grep one %{root}/word"),
        ("unexpected", "XFAIL: *\nRUN: true"),
        ("unsupported", "REQUIRES: absent\nRUN: false"),
        ("malformed", "RUN: echo '"),
        ("empty", ""),
        ("failing", "RUN: false | true"),
        ("retried", "ALLOW_RETRIES: 1\nRUN: true"),
    ];
    for (name, text) in tests {
        project.write(&format!("suite/{name}.test"), text);
    }
    expect_lits_verdicts(&project, &[]);
    let again = expect_lits_verdicts(&project, &[]);
    assert!(again.test("expected").cached && again.test("retried").cached);
    expect_lits_verdicts(&project, &["--xfail=retried.test"]);
    project.write("word", "one");
    assert_eq!(project.run(&[]).test("expected").code, "XPASS");
}

#[test]
fn a_failure_that_only_observing_causes_cannot_be_turned_into_a_pass() {
    let project = project_with(
        "",
        &execute(&[
            "has_failed = super().execute(test, lit_config).code is lit.Test.FAIL",
            "return lit.Test.Result(lit.Test.PASS if has_failed else lit.Test.FAIL)",
        ]),
    );
    let filters = "grep Seccomp_filters /proc/self/status";
    project.write(
        "plainly",
        Ran::of(project.command("sh").args(["-c", filters])).stdout,
    );
    project.test("a", &[&format!("{filters} | diff - %{{root}}/plainly")]);
    assert_eq!(expect_lits_verdicts(&project, &[]).test("a").code, "FAIL");
}

#[test]
fn scratch_files_may_be_in_a_folder_of_the_tests_own() {
    let project = project_with(
        "",
        &execute(&[
            "folder = lit.TestRunner.getTempPaths(test)[1] + '.dir'",
            "script = [f'%dbg(MADE) mkdir {folder}/t.tmp.d', f'cp {folder}/built {folder}/t.tmp']",
            "return lit.TestRunner._runShTest(test, lit_config, False, script, folder + '/t')",
        ]),
    );
    project.write("out/Output/bystander.test.dir/built", "");
    fill_cache(&project);
    project.write("suite/bystander.test", "edited");
    assert_eq!(project.run(&[]).expect_exit(0).executed(), ["bystander"]);
    assert_eq!(project.run(&[]).executed(), NONE);
}

/// libc++'s format does this.
#[test]
fn resolving_the_scratch_files_does_not_count_as_using_them() {
    let project = project_with(
        "",
        &execute(&[
            "folder = lit.TestRunner.getTempPaths(test)[1] + '.dir'",
            "lit.TestRunner.getDefaultSubstitutions(test, folder, folder + '/t')",
            "script = [f'cp {test.getSourcePath()} {folder}/t.tmp.exe']",
            "return lit.TestRunner._runShTest(test, lit_config, False, script, folder + '/t')",
        ]),
    );
    project.write("suite/a.test", "");
    project.run(&[]).expect_exit(0);
    assert_eq!(project.run(&[]).executed(), NONE);
    std::fs::remove_dir_all(project.path("out/Output")).unwrap();
    assert_eq!(project.run(&[]).executed(), NONE);
}

#[test]
fn a_measurement_and_a_process_left_running_are_not_cached() {
    let project = project_with(
        "",
        &execute(&[
            "result, name = lit.Test.Result(lit.Test.PASS), test.path_in_suite[-1]",
            "result.addMetric('m', lit.Test.toMetricValue(0.5 if name == 'timed.test' else 5))",
            "name == 'left.test' and os.system('sleep 100 >/dev/null 2>&1 &')",
            "return result",
        ]),
    );
    for name in ["timed", "left", "counted"] {
        project.write(&format!("suite/{name}.test"), "");
    }
    project.run(&[]).expect_exit(0);
    assert_eq!(project.run(&[]).executed(), ["left", "timed"]);
    project.call(&["suite", "--filter=counted", "-o", "all.json"]);
    assert!(project.read("all.json").contains("\"m\": 5"));
}

#[test]
fn a_format_that_holds_an_open_file_runs_in_the_pool() {
    let project = project_with("LOG = open(os.devnull, 'w')", &execute(&[AS_USUAL]));
    project.test("a", &["true"]);
    project.run(&[]).expect_exit(0);
    let again = project.run(&[]);
    assert_eq!(again.executed(), ["a"]);
    assert!(again.stderr.contains("holds a TextIOWrapper"), "{again:?}");
}

#[test]
fn a_test_with_retries_that_fails_only_when_observed_passes() {
    let project = project_with("", &execute(&[AS_USUAL]));
    let filters = "grep Seccomp_filters /proc/self/status";
    project.write(
        "plainly",
        Ran::of(project.command("sh").args(["-c", filters])).stdout,
    );
    let text = format!("ALLOW_RETRIES: 1\nRUN: {filters} | diff - %{{root}}/plainly");
    project.write("suite/a.test", text);
    assert_eq!(expect_lits_verdicts(&project, &[]).test("a").code, "PASS");
}

#[test]
fn what_was_read_before_the_test_began_is_an_input_too() {
    let by_path = "import importlib.util as u\n\
        spec = u.spec_from_file_location('it', os.path.dirname(__file__) + '/../it.py')\n\
        it = u.module_from_spec(spec); spec.loader.exec_module(it)";
    let installed =
        "import sys; sys.path.append(os.path.dirname(__file__) + '/../site-packages')\nimport it";
    let command = "'True' in str(lit_config.run_command_cached(['cat', ROOT + '/it.py']))";
    for (module, is_bad) in [(by_path, "it.BAD"), (installed, "it.BAD"), ("", command)] {
        let end = format!("return lit.Test.Result(lit.Test.FAIL if {is_bad} else lit.Test.PASS)");
        let project = project_with(module, &execute(&[&end]));
        project.write("site-packages/it.py", "exec(open('it.py').read())");
        project.write("it.py", "BAD = False");
        for name in ["a", "b", "c"] {
            project.write(&format!("suite/{name}.test"), "");
        }
        fill_cache(&project);
        project.write("it.py", "BAD = True");
        expect_failing(&project, &["a", "b", "bystander", "c"]);
    }
}

#[test]
fn sets_loggers_and_random_numbers_do_not_keep_a_format_from_the_cache() {
    let module = "import logging, pathlib\nfrom random import choice\n\
        LOG = logging.getLogger('own')\nPATHS = set(map(pathlib.PurePath, 'abcdefgh'))";
    let project = project_with(module, &execute(&["LOG.info(choice('ab'))", AS_USUAL]));
    fill_cache(&project);
}
