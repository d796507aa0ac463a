//! Tests that only Python can run.

mod common;

use common::{Folder, NEWEST, OLDEST, load};
use floodlit_lit_compat::{LoadOptions, Plan};

const OBSERVED: [&str; 2] = ["not a pair of strings", "ExecutableTest"];

#[test]
fn what_rust_cannot_be_sure_of_goes_to_the_pool() {
    for (config, notice) in [
        (
            "import lit.TestRunner as r\nr.findColor = print",
            "replaces lit.TestRunner",
        ),
        (
            "import lit.Test\nlit.Test.Test.isExpectedToFail = lambda _: False",
            "isExpectedToFail",
        ),
        (
            r"config.substitutions.append(('(x)?(?(1)y|zz)', ''))",
            "needs Python",
        ),
        (
            "import lit.worker\nlit.worker.execute = print",
            "lit.worker",
        ),
        (
            "import lit.Test\nlit.Test.FLAKYPASS.isFailure = True",
            "FLAKYPASS",
        ),
        ("import os\nos.umask(0o137)", "umask"),
        (
            "import resource as r\nr.setrlimit(r.RLIMIT_NOFILE, (99, 99))",
            "resource limit",
        ),
        ("config.substitutions.append(('q*', ''))", "empty string"),
        (
            "config.substitutions.append((b'a', b'b'))",
            "not a pair of strings",
        ),
        (
            "config.test_format = lit.formats.ExecutableTest()",
            "ExecutableTest",
        ),
    ] {
        let folder = Folder::suite(config);
        folder.write("a.t", "RUN: true");
        let discovery = folder.load(NEWEST);
        assert!(
            matches!(discovery.tests[0].plan(), Plan::Python),
            "{config}"
        );
        // What can be observed has a job, and needs no notice.
        let notices = &discovery.notices;
        match discovery.tests[0].format_job() {
            Some(_) => assert!(notices.is_empty() && OBSERVED.contains(&notice), "{config}"),
            None => assert!(notices[0].contains(notice), "{notices:?}"),
        }
    }
}

const FORMAT: &str = r#"
import os, lit.formats, lit.Test as T
ODD = T.ResultCode('ODD', 'Odd', True)
class Format(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        if test.path_in_suite == ('die.t',):
            os._exit(0)
        result = T.Result(ODD, test.config.environment['TMPDIR'])
        result.addMetric('size', T.toMetricValue(3))
        result.addMicroResult('part', T.Result(T.PASS))
        return result
def group(test):
    return test.path_in_suite[0][0]
"#;

#[test]
fn a_format_keeps_its_results_and_its_death_loses_one_test() {
    for variable in [NEWEST, OLDEST] {
        let folder = Folder::suite(
            "import site; site.addsitedir(os.path.dirname(__file__))\nimport own\n\
             config.test_format = own.Format()\nconfig.parallelism_group = own.group\n\
             lit_config.parallelism_groups['o'] = 1",
        );
        folder.write("own.py", FORMAT);
        folder.write("die.t", "");
        folder.write("odd.t", "");
        let discovery = folder.load(variable);
        assert_eq!(discovery.tests[1].parallelism_group(), Some("o"));
        assert_eq!(discovery.parallelism_groups["o"], 1);
        assert!(
            discovery
                .pool
                .run(&discovery.tests[0])
                .unwrap_err()
                .to_string()
                .contains("died")
        );
        let result = discovery.pool.run(&discovery.tests[1]).unwrap();
        assert_eq!(discovery.result_codes, [result.code]);
        assert_eq!(result.metrics[0].value, 3);
        assert_eq!(result.micro_results[0].1.code.name, "PASS");
        let temp = std::path::Path::new(&result.output);
        assert!(temp.is_dir());
        drop(discovery);
        assert!(!temp.exists());
    }
}

#[cfg(unix)]
#[test]
fn timeouts_and_stopping_kill_whole_trees() {
    use std::io::Read;

    let folder = Folder::suite("");
    folder.write("slow.t", "RUN: sh -c 'sleep 600; true'");
    let discovery = load(&LoadOptions {
        timeout: Some(1),
        ..folder.options(NEWEST)
    });
    assert_eq!(
        discovery.pool.run(&discovery.tests[0]).unwrap().code.name,
        "TIMEOUT"
    );

    // The pipe opens once the orphan runs, and ends once it is dead.
    let pipe = folder.root.join("pipe");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    folder.write("slow.t", "RUN: sh -c '(sleep 600 > pipe &); sleep 600'");
    let discovery = folder.load(NEWEST);
    std::thread::scope(|scope| {
        let running = scope.spawn(|| discovery.pool.run(&discovery.tests[0]));
        let mut pipe = std::fs::File::open(pipe).unwrap();
        discovery.pool.stop();
        assert!(running.join().unwrap().is_err());
        assert_eq!(pipe.read(&mut [0]).unwrap(), 0);
    });
}
