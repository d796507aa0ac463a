//! GoogleTest shards, with a script that stands in for the test program.

mod common;

use std::process::Command;

use common::{Folder, NEWEST, OLDEST, job, load};
use floodlit_lit_compat::{LoadOptions, gtest};
use floodlit_proto::{Outcome, Verdict};

const PROGRAM: &str = r#"
import json, os, sys
if '--gtest_list_tests' in sys.argv:
    print('F.\n  only')
    sys.exit()
kind = os.path.basename(sys.argv[0])
case = {'name': 'only', 'result': 'COMPLETED', 'time': '0.25s'}
if kind == 'FailTest.py':
    print('[ RUN      ] F.only\nsaid\n[  FAILED  ] F.only')
    case['failures'] = [{'failure': 'wrong'}]
if kind != 'CrashTest.py':
    with open(os.environ['GTEST_OUTPUT'][5:], 'w') as file:
        json.dump({'testsuites': [{'name': 'F', 'testsuite': [case]}]}, file)
sys.exit(kind != 'PassTest.py')
"#;

#[test]
fn shards_get_lits_results() {
    let folder = Folder::suite("config.test_format = lit.formats.GoogleTest('bin', 'Test')");
    let expected = [
        ("Crash", None, true),
        ("Fail", Some("FAIL"), false),
        ("Leak", Some("PASS"), true),
        ("Pass", Some("PASS"), false),
    ];
    for (name, ..) in expected {
        folder.write(format!("bin/{name}Test.py"), PROGRAM);
    }
    for variable in [NEWEST, OLDEST] {
        let discovery = load(&LoadOptions {
            workers: 1,
            ..folder.options(variable)
        });
        assert_eq!(discovery.tests.len(), expected.len());
        for (test, (name, case_code, kept)) in discovery.tests.iter().zip(expected) {
            let job = job(test);
            let ran = Command::new(&job.argv[0])
                .args(&job.argv[1..])
                .envs(&job.env)
                .output()
                .unwrap();
            let verdict = if ran.status.success() {
                Verdict::Pass
            } else {
                Verdict::Fail
            };
            let outcome = Outcome {
                verdict: verdict.into(),
                output: String::from_utf8(ran.stdout).unwrap(),
                exit_code: ran.status.code().unwrap().into(),
                ..Outcome::default()
            };
            let ours = gtest::finish(test, &job, &outcome);
            let theirs = gtest::finish_python(test, &discovery.pool.run(test).unwrap());
            assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
            assert_eq!(ours.keep_shard, kept, "{name}");
            let case = ours
                .cases
                .first()
                .map(|case| (case.path.clone(), case.code, case.elapsed));
            assert_eq!(
                case,
                case_code.map(|code| (format!("bin/{name}Test.py/F/only"), code, 0.25))
            );
        }
    }
}
