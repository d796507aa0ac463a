use std::io::{self, Read};

use floodlit_report::console::{Display, Level, Options, write_histogram, write_summary};
use floodlit_report::{Code, Metric, TestRecord};

use crate::support::{record, with_run, written};

fn displayed(options: Options, tests: &[TestRecord]) -> String {
    let (mut reader, writer) = io::pipe().unwrap();
    let total = tests.len() as f64;
    let mut display = Display::start_on(Box::new(writer), &options, tests.len(), 9, 2, total);
    tests.iter().for_each(|test| display.update(test, 1.0));
    display.finish(false);
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_result_block_follows_the_suites_lit() {
    let mut test = record("a.txt", Code::FAIL, "log");
    let (text, value) = ("3".into(), 3.into());
    let details = test.details_mut();
    details
        .metrics
        .insert("size".into(), Metric { text, value });
    details.attempts = Some((2, 3));
    let shown = |lit_major| {
        let options = Options {
            test_output: Level::Failed,
            lit_major,
            ..Options::default()
        };
        displayed(options, std::slice::from_ref(&test))
    };
    let block = |between: usize, last: usize| {
        format!(
            "-- Testing: 1 of 9 tests, 2 workers --\n\
             FAIL: demo :: a.txt (1 of 1, 2 of 3 attempts)\n\
             ******************** TEST 'demo :: a.txt' FAILED ********************\nlog\n{}\n\
             ********** TEST 'demo :: a.txt' RESULTS **********\nsize: 3 \n{}\n",
            "*".repeat(between),
            "*".repeat(last),
        )
    };
    assert_eq!(shown(23), block(10, 20));
    assert_eq!(shown(21), block(20, 10));
}

#[test]
fn the_dotted_line_starts_again_after_a_failure() {
    let options = Options {
        print_result_after: Level::Failed,
        progress_bar: true,
        ..Options::default()
    };
    let tests = [record("a", Code::PASS, ""), record("b", Code::FAIL, "")];
    assert_eq!(
        displayed(options, &tests),
        "-- Testing: 2 of 9 tests, 2 workers --\n\
         Testing:  0.. 10.. 20.. 30.. 40.. \n\
         FAIL: demo :: b (2 of 2)\n\
         Testing:  0.. 10.. 20.. 30.. 40.. 50.. 60.. 70.. 80.. 90.. \n"
    );
}

#[test]
fn quiet_hides_failures_only_before_lit_22() {
    let quiet = |lit_major| Options {
        print_result_after: Level::Failed,
        terse_summary: true,
        lit_major,
        ..Options::default()
    };
    let tests = [record("b", Code::FAIL, "")];
    assert_eq!(displayed(quiet(21), &tests), "");
    assert!(displayed(quiet(22), &tests).ends_with("FAIL: demo :: b (1 of 1)\n"));
}

#[test]
fn a_closed_output_does_not_stop_the_run() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut display = Display::start_on(Box::new(writer), &Options::default(), 1, 1, 1, f64::NAN);
    display.update(&record("a", Code::FAIL, ""), f64::NAN);
    display.finish(false);
}

#[test]
fn the_summary_lists_failures_leaks_and_flakes_then_counts() {
    let mut tests = vec![record("leaky", Code::PASS, ""), record("b", Code::FAIL, "")];
    tests[0].details_mut().leaked = vec!["sleep 9".into()];
    tests[1].details_mut().flaky = true;
    tests.extend((0..10).map(|n| record(&n.to_string(), Code::XFAIL, "")));
    assert_eq!(
        written(&tests, |out, run| write_summary(
            out,
            run,
            &Options::default()
        )),
        "********************\nFailed Tests (1):\n  demo :: b\n\n\
         ********************\nTests That Leaked Processes (1):\n  demo :: leaky (sleep 9)\n\n\
         ********************\nFailures Known To Be Flaky (1):\n  demo :: b\n\n\
         \nTesting Time: 1.50s\n\nTotal Discovered Tests: 12\n\
         \x20 Passed           :  1 (8.33%)\n\
         \x20 Expectedly Failed: 10 (83.33%)\n\
         \x20 Failed           :  1 (8.33%)\n"
    );
}

#[test]
fn the_histogram_lists_the_slowest_and_bins_the_rest() {
    let mut tests = [
        record("fast", Code::PASS, ""),
        record("slow", Code::PASS, ""),
    ];
    tests[1].elapsed = Some(2.9);
    let text = written(&tests, |out, run| write_histogram(out, run, 1));
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(lines[0], "Slowest Tests (1 of 2):");
    assert_eq!(lines[2..5], ["2.90s: demo :: slow", "", "Test Times (2):"]);
    let half = format!("{:40}", "*".repeat(20));
    assert_eq!(lines[8], format!("[2.80s,3.00s) :: [{half}] :: [1/2]"));

    for odd in [f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, -1.0] {
        tests[0].elapsed = Some(odd);
        let write = |run: floodlit_report::Run| write_histogram(&mut io::sink(), run, 20);
        with_run(&tests[..1], 21, write).unwrap();
    }
}
