//! A GoogleTest case can be named as it is printed.

use crate::support::{Project, Ran};

/// Lists, filters, shards and reports as GoogleTest does. `ENDING` is what it does last.
const PROGRAM: &str = r#"
import fnmatch, json, os, sys
positive, _, negative = os.environ.get('GTEST_FILTER', '*').partition('-')
matches = lambda name, globs: any(fnmatch.fnmatchcase(name, it) for it in globs.split(':'))
names = ['A.Bad', 'A.Good', 'P/B.Bad/0', 'P/B.Good/0']
names = [it for it in names if matches(it, positive or '*') and not matches(it, negative)]
if '--gtest_list_tests' in sys.argv:
    print(''.join('%s.\n  %s  # a comment\n' % tuple(it.split('.')) for it in names))
    sys.exit()
index, total = (int(os.environ['GTEST_' + it]) for it in ('SHARD_INDEX', 'TOTAL_SHARDS'))
fixtures, failed = [], 0
for name in names[index::total]:
    case = {'name': name.split('.')[1], 'result': 'COMPLETED', 'time': '0s'}
    if 'Bad' in name:
        print(f'[ RUN      ] {name}\n[  FAILED  ] {name}')
        case['failures'], failed = [{'failure': 'wrong'}], 1
    fixtures.append({'name': name.split('.')[0], 'testsuite': [case]})
with open(os.environ['GTEST_OUTPUT'][5:], 'w') as file:
    json.dump({'testsuites': fixtures}, file)
if failed:
    print('\n 1 FAILED TEST\n  YOU HAVE 1 DISABLED TEST\n')
    ENDING
sys.exit(failed)
"#;
const CASES: [&str; 4] = ["A/Bad", "A/Good", "P/B/Bad/0", "P/B/Good/0"];
const BOTH_BAD: &str = "demo :: unit/OneTests.py/A/Bad;unit/OneTests.py/P/B/Bad/0";

fn project(config: &str, ending: &str) -> Project {
    let format = "config.test_format = lit.formats.GoogleTest('unit', 'Tests')";
    let project = Project::with_config(&format!("{format}\n{config}"));
    project.write("suite/unit/OneTests.py", PROGRAM.replace("ENDING", ending));
    project
}

/// The code of each of [`CASES`], or `-`, and then that of each shard which stayed in the results.
fn codes(ran: &Ran) -> String {
    let mut all = ran.codes();
    let cases = CASES.map(|it| {
        all.remove(&*format!("unit/OneTests.py/{it}"))
            .unwrap_or("-")
    });
    Vec::from_iter(cases.into_iter().chain(all.into_values())).join(" ")
}

#[test]
fn lists_of_tests_take_the_names_of_cases() {
    let in_pool =
        "class Own(lit.formats.GoogleTest): pass\nconfig.test_format = Own('unit', 'Tests')";
    let (first, good) = ("unit/OneTests.py/A/Bad", "unit/OneTests.py/A/Good");
    for config in ["", in_pool] {
        let project = project(config, "");
        for (flags, expected, exit_code) in [
            (&["--xfail", BOTH_BAD][..], "XFAIL PASS XFAIL PASS", 0),
            (&["--xfail", first], "XFAIL PASS FAIL PASS", 1),
            (
                &["--xfail", &format!("{BOTH_BAD};{good}")],
                "XFAIL XPASS XFAIL PASS",
                1,
            ),
            (
                &["--xfail", BOTH_BAD, "--xfail-not", first],
                "FAIL PASS XFAIL PASS",
                1,
            ),
            (
                &["--xfail", BOTH_BAD, "--exclude-xfail"],
                "- PASS - PASS",
                0,
            ),
            (
                &["--unsupported", BOTH_BAD],
                "UNSUPPORTED PASS UNSUPPORTED PASS",
                0,
            ),
            (
                &["--unsupported", first, "--unsupported-not", first],
                "FAIL PASS FAIL PASS",
                1,
            ),
        ] {
            let ran = project.run(flags);
            assert_eq!(codes(ran.expect_exit(exit_code)), expected, "{flags:?}");
            let shows_failure = |it: &str| it.starts_with("FAIL: ") || it.starts_with("XPASS: ");
            assert_eq!(
                ran.stdout.lines().any(shows_failure),
                exit_code == 1,
                "{ran:?}"
            );
        }
    }
}

#[test]
fn an_expected_failure_of_a_case_hides_no_other_failure_of_its_program() {
    for ending in [
        "print('leak found')",
        "sys.exit(23)",
        "os.kill(os.getpid(), 9)",
    ] {
        let ran = project("", ending).run(&["--xfail", BOTH_BAD]);
        let codes = codes(ran.expect_exit(1));
        assert!(
            codes.starts_with("XFAIL PASS XFAIL PASS FAIL"),
            "{ending}: {codes}"
        );
    }
}

#[test]
fn a_filter_that_names_the_program_selects_among_its_cases() {
    let project = project("", "");
    for (flags, expected) in [
        (
            &["--filter=demo :: unit/OneTests.py/A/Bad"][..],
            "FAIL - - -",
        ),
        (&[r"--filter=onetests\.py/.*Good"], "- PASS - PASS"),
        (&["--filter-out=OneTests.py/P/B/Bad/0"], "FAIL PASS - PASS"),
        (
            &["--filter=OneTests", "--filter-out=OneTests.py/.*Bad"],
            "- PASS - PASS",
        ),
        (
            &["--filter=OneTests.py/A/", "--filter-out=OneTests.py/A/Bad"],
            "- PASS - -",
        ),
        // As in lit, since these patterns do not name a case as it is printed.
        (&["--filter-out=Bad"], "FAIL PASS FAIL PASS"),
        (&["--filter=OneTests.py/"], "FAIL PASS FAIL PASS"),
    ] {
        assert_eq!(codes(&project.run(flags)), expected, "{flags:?}");
    }
    project.run(&["--filter=OneTests.py/A/Typo"]).expect_exit(2);
}

#[test]
fn a_filter_adds_to_the_one_in_the_environment() {
    let project = project("config.environment['GTEST_FILTER'] = '-A.Bad'", "");
    let ran = project.run(&["--filter-out=OneTests.py/P/B/Bad"]);
    assert_eq!(codes(ran.expect_exit(0)), "- PASS - PASS");
}
