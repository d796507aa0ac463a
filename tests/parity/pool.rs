//! Tests that lit's own code runs: the limit on their time, and configs that cannot be pickled.

use crate::support::{Project, is_running, real_lit, required_program, wait_until};

fn lits() -> [String; 2] {
    [real_lit(), required_program("FLOODLIT_TEST_LIT18")]
        .map(|it| format!("--lit={}", it.display()))
}

/// Its tests are Python, which a format that knows no limit runs. A class that is defined in a
/// config cannot be pickled, and one in a module can.
fn python_tests(in_module: bool, more: &str) -> Project {
    let format = "
import lit.formats, lit.Test
class Own(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        import lit.Test
        exec(open(test.getSourcePath()).read(), {'config': test.config})
        return lit.Test.PASS, ''
";
    let import = "import sys; sys.path.append(root)\nfrom own import Own";
    let class = if in_module { import } else { format };
    let project = Project::with_config(&format!("{class}\nconfig.test_format = Own()\n{more}"));
    project.write("own.py", format);
    project
}

#[test]
fn the_limit_binds_any_format_and_the_pool_goes_on() {
    let [newest, oldest] = lits();
    for (in_module, setting, flags) in [
        (true, "", &[&*newest, "--timeout=2"][..]),
        (false, "config.maxIndividualTestTime = 2", &[&*newest]),
        (true, "lit_config.maxIndividualTestTime = 2", &[&*oldest]),
    ] {
        let project = python_tests(in_module, setting);
        // The pattern never lets go of the interpreter's lock, so no thread could end it.
        project.write("suite/busy.test", "import re; re.match('(a*)*b', 'a' * 99)");
        project.write("suite/late.test", "import time; time.sleep(2.2)");
        project.write("suite/quick.test", "");
        let ran = project.run(&[flags, &["-j1", "--order=lexical"]].concat());
        let expected = [("busy", "TIMEOUT"), ("late", "TIMEOUT"), ("quick", "PASS")];
        assert_eq!(ran.expect_exit(1).codes(), expected.into());
        assert!(
            ran.test("busy")
                .output
                .contains("Reached timeout of 2 seconds")
        );
    }
}

#[test]
fn a_timeout_ends_even_a_daemon_before_the_next_test() {
    // A busy machine may reach a short limit before the daemon has started.
    let started_with = |limit: &str| {
        let project = python_tests(true, &format!("config.maxIndividualTestTime = {limit}"));
        project.write("pid", "");
        project.write(
            "suite/a.test",
            "import os; os.system(\"(setsid sh -c 'echo $$ > pid; exec sleep 1000' &); sleep 1000\")",
        );
        // This keeps the run going, since its end would also end the daemon.
        project.write("suite/b/lit.local.cfg", "config.maxIndividualTestTime = 0");
        project.write(
            "suite/b/b.test",
            "import os, time\nwhile not os.path.exists('release'): time.sleep(0.01)",
        );
        let mut command = project.floodlit();
        command.args(["suite", "-j1", "--order=lexical"]);
        command.stdout(std::fs::File::create(project.path("printed")).unwrap());
        let mut run = command.spawn().unwrap();
        wait_until("it times out", || {
            project.read("printed").contains("TIMEOUT")
        });
        let pid = project.read("pid").trim().to_owned();
        wait_until("the daemon ends", || pid.is_empty() || !is_running(&pid));
        project.write("release", "");
        assert_eq!(run.wait().unwrap().code(), Some(1));
        !pid.is_empty()
    };
    assert!(["1", "10", "100"].into_iter().any(started_with));
}

#[test]
fn each_retry_has_the_whole_limit_as_in_lit() {
    let project =
        Project::with_config("class Own(lit.formats.ShTest): pass\nconfig.test_format = Own()");
    // Each attempt is far within the limit, and together they are beyond it.
    project.script(
        "bin/attempt",
        "sleep 0.3; echo >> log; [ $(wc -l < log) = 15 ]",
    );
    project.write("suite/a.test", "ALLOW_RETRIES: 14\nRUN: attempt\n");
    assert_eq!(project.run(&["--timeout=3"]).test("a").code, "FLAKYPASS");
}

#[test]
fn any_config_runs_and_no_test_sees_what_another_did_to_it() {
    let cannot_load = "
class Fails:
    def __reduce__(self): return int, ('not a number',)
config.held = Fails()";
    let spawning = "
import multiprocessing
multiprocessing.set_start_method('spawn')
lit_config.held = lambda: None";
    for held in [
        "config.parallelism_group = lambda test: None",
        "import threading\nconfig.held = threading.Lock(), os, open(__file__)",
        cannot_load,
        spawning,
    ] {
        let project = python_tests(true, held);
        for name in ["a", "b"] {
            let test = "assert 'seen' not in config.environment\nconfig.environment['seen'] = ''";
            project.write(&format!("suite/{name}.test"), test);
        }
        project.write("suite/c.test", "assert False");
        for lit in lits() {
            let ran = project.run(&["-j1", &lit]);
            let expected = [("a", "PASS"), ("b", "PASS"), ("c", "UNRESOLVED")];
            assert_eq!(ran.codes(), expected.into(), "{held}\n{ran:?}");
            assert!(ran.test("c").output.contains("AssertionError"));
        }
    }
}
