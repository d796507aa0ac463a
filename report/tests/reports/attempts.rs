//! Attempts that did not decide a test's verdict, in each report.

use floodlit_report::console::write_passed_only_plainly;
use floodlit_report::{
    COMMENT_SIZE_LIMIT, Checkout, Code, Diagnosis, JunitResults, PageOptions, TestRecord,
    write_annotations, write_json, write_junit, write_markdown, write_resultdb, write_time_trace,
};
use serde_json::{Value, json};

use crate::support::{
    FIRST_FAILED, HOSTILE, parse_markdown, passed_only_plainly, record, shell_log, stale, with_run,
    written,
};

fn markdown(tests: &[TestRecord], limit: usize) -> String {
    let options = PageOptions {
        size_limit: Some(limit),
        ..PageOptions::default()
    };
    written(tests, |out, run| write_markdown(out, run, &options))
}

fn annotations(tests: &[TestRecord], options: &PageOptions) -> String {
    written(tests, |out, run| write_annotations(out, run, options))
}

fn merged(files: &[&str]) -> Vec<TestRecord> {
    let mut results = JunitResults::default();
    for xml in files {
        results.add("shard.xml".as_ref(), xml.as_bytes()).unwrap();
    }
    results.tests
}

fn many_passes(count: usize) -> Vec<TestRecord> {
    let log = shell_log(&"noise\n".repeat(2000));
    let pass = |n| passed_only_plainly(&format!("p{n:04}"), &log);
    (0..count).map(pass).collect()
}

#[test]
fn a_failure_is_explained_by_its_deciding_log_and_shows_the_others_after_it() {
    let alone = stale("a", "salt", "sugar");
    let mut test = alone.clone();
    let crash = shell_log(&format!("LLVM ERROR: boom\n{}", "noise\n".repeat(5000)));
    test.add_other_attempt(FIRST_FAILED, &crash);
    assert!(!test.passed_only_plainly());
    assert_eq!(Diagnosis::of(&test.output), Diagnosis::of(&alone.output));

    let read_back = merged(&[&written(&[test.clone()], write_junit)]);
    assert_eq!(read_back[0].output, test.output);
    let whole = parse_markdown(&markdown(&[test.clone()], usize::MAX));
    assert_eq!(*whole.code_blocks[2], *test.output);

    let cut = parse_markdown(&markdown(&[test], 2500)).code_blocks;
    assert_eq!(cut[0], "- expected | salt\n+ found    | sugar\n");
    let other = cut[2].strip_prefix(&*alone.output).unwrap();
    assert!(other.contains(FIRST_FAILED) && other.contains("boom"));
}

#[test]
fn junit_keeps_the_pass_and_gives_each_failed_log_as_surefire_does() {
    let mut test = passed_only_plainly("a", "one\n");
    test.add_other_attempt("Then \"x\" & <y>", "two ]]> </stackTrace>");
    let xml = written(&[test], write_junit);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let elements: Vec<_> = document.descendants().filter(|n| n.is_element()).collect();
    let names: Vec<_> = elements.iter().map(|n| n.tag_name().name()).collect();
    assert_eq!(
        names[2..],
        [
            "testcase",
            "flakyFailure",
            "stackTrace",
            "flakyFailure",
            "stackTrace"
        ]
    );
    assert_eq!(elements[1].attribute("failures"), Some("0"));
    assert_eq!(elements[3].attribute("message"), Some(FIRST_FAILED));
    assert_eq!(elements[4].text(), Some("one\n"));
    assert_eq!(elements[5].attribute("message"), Some("Then \"x\" & <y>"));
    assert_eq!(elements[6].text(), Some("two ]]> </stackTrace>"));
    assert_eq!(written(&merged(&[&xml]), write_junit), xml);
}

#[test]
fn in_a_merge_a_failed_attempt_outweighs_a_pass_but_not_a_failure() {
    let tests = [
        record("a", Code::PASS, ""),
        passed_only_plainly("a", "boom"),
        record("a", Code::FAIL, "bang"),
    ];
    let [pass, plain, failure] = tests.map(|test| written(&[test], write_junit));
    assert!(merged(&[&pass, &plain])[0].passed_only_plainly());
    assert!(merged(&[&plain, &pass])[0].passed_only_plainly());
    assert_eq!(merged(&[&plain, &failure])[0].code, Code::FAIL);
    let of_surefire = plain.replace("passed-only-without-shortcuts", "AssertionError");
    assert!(!merged(&[&of_surefire])[0].passed_only_plainly());
}

#[test]
fn each_json_report_marks_the_pass_and_no_other() {
    const KEY: &str = "passed_only_without_shortcuts";
    let tests = [
        passed_only_plainly("a", "boom"),
        record("b", Code::PASS, ""),
    ];
    let list =
        |text: String, name: &str| serde_json::from_str::<Value>(&text).unwrap()[name].take();
    let output = &*tests[0].output;
    assert!(output.contains("the passing log") && output.ends_with("boom"));

    let results = list(written(&tests, write_json), "tests");
    assert_eq!(results[0]["code"], "PASS");
    assert_eq!(results[0]["output"], output);
    assert_eq!(results[0]["floodlit"][KEY], true);
    assert_eq!(results[1]["floodlit"].get(KEY), None);

    let results = list(written(&tests, write_resultdb), "tests");
    assert_eq!(results[0]["tags"], json!([{"key": KEY, "value": "true"}]));
    assert_eq!(results[1].get("tags"), None);

    let events = list(written(&tests, write_time_trace), "traceEvents");
    assert_eq!(events[0]["args"], json!({KEY: true, "output": output}));
    assert_eq!(events[1].get("args"), None);
}

#[test]
fn the_comment_gains_a_last_section_and_is_otherwise_the_same() {
    let with = |pass| markdown(&[pass, stale("b", "salt", "sugar")], COMMENT_SIZE_LIMIT);
    let expected = with(record("dir/a", Code::PASS, ""))
        + "\n## Passed Only Without Shortcuts\n\n\
           1 test passed in a plain attempt, after an attempt with shortcuts did not.\n\n\
           <details>\n<summary>demo.dir/a</summary>\n\n\
           ```\n=== floodlit: The first attempt, with shortcuts, failed ===\nboom\n```\n\n\
           </details>\n\n";
    assert_eq!(with(passed_only_plainly("dir/a", "boom")), expected);
}

#[test]
fn the_section_loses_logs_before_names_and_keeps_to_the_limit() {
    let tests = many_passes(20);
    let parts = |limit| {
        let text = markdown(&tests, limit);
        let count = |part| text.matches(part).count();
        (count("<details>"), count("p00"))
    };
    assert_eq!(parts(30_000), (20, 20));
    assert!(matches!(parts(3_000), (1..20, 20)));
    assert!(matches!(parts(400), (0, 1..20)));
    let tests = ["a", "b", "c"].map(|path| passed_only_plainly(path, &"noise\n".repeat(100)));
    for limit in (20..3_000).step_by(7) {
        assert!(markdown(&tests, limit).len() <= limit, "{limit}");
    }
}

#[test]
fn many_failures_leave_room_for_the_section() {
    let mut tests = many_passes(2);
    tests.extend((0..5000).map(|n| stale(&format!("t{n}"), "salt", "sugar")));
    let text = markdown(&tests, COMMENT_SIZE_LIMIT);
    assert!(text.len() <= COMMENT_SIZE_LIMIT);
    assert!(text.matches("`demo :: t").count() > 2500);
    assert_eq!(text.matches(FIRST_FAILED).count(), 2);
}

#[test]
fn hostile_text_stays_text_in_the_section() {
    let mut test = passed_only_plainly(HOSTILE, HOSTILE);
    test.add_other_attempt(HOSTILE, &HOSTILE.repeat(20));
    for (limit, folds) in [(usize::MAX, 1), (2000, 1), (600, 0)] {
        let text = markdown(std::slice::from_ref(&test), limit);
        assert!(text.contains("@someone"));
        let parsed = parse_markdown(&text);
        assert_eq!(parsed.html.matches('<').count(), 6 * folds, "{text}");
        assert!(!parsed.prose.contains('@'), "{text}");
    }
}

#[test]
fn a_warning_marks_the_failed_check_and_offers_no_update() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("a"), "; autogenerated by regen.py\n").unwrap();
    let tests = [passed_only_plainly(
        "a",
        &stale("a", "salt", "sugar").output,
    )];
    let options = PageOptions {
        checkout: with_run(&tests, 23, |run| Checkout::scan(root.path(), run)),
        ..PageOptions::default()
    };
    let text = annotations(&tests, &options);
    let start = "::warning file=a,line=7,title=demo %3A%3A a::(passed only without shortcuts)%0A\
        CHECK-NEXT: expected string not found in input%0Aexpected: salt%0Afound: sugar%0A\
        reproduce: floodlit -v a%0A=== floodlit: The first attempt";
    assert!(text.starts_with(start), "{text}");
    assert_eq!(text.lines().count(), 1);
}

#[test]
fn warnings_are_shared_with_known_failures_which_go_first() {
    let mut tests = many_passes(12);
    tests.push(stale("z", "salt", "sugar"));
    tests[12].details_mut().flaky = true;
    let text = annotations(&tests, &PageOptions::default());
    let is_pass = |line: &str| line.contains("passed only");
    let lines: Vec<bool> = text.lines().map(is_pass).collect();
    assert_eq!(lines, [[false].as_slice(), &[true; 9]].concat());
}

#[test]
fn an_aborted_attempt_is_not_called_an_unexpected_pass() {
    let tests = [passed_only_plainly("a", "Exit Code: 0\n")];
    let text = annotations(&tests, &PageOptions::default());
    assert!(text.contains("shortcuts)%0Areproduce"), "{text}");
}

#[test]
fn the_console_quotes_the_failed_log_so_that_no_line_is_a_command_or_a_result() {
    let log = "FAIL: x :: y (1 of 1)\n\n  ::error::no\r::error::no\u{2028}FAIL: z\n\
        a ##[error]no ##vso[task.complete]\n";
    let tests = [
        passed_only_plainly("a\n::error::##[x]", log),
        record("b", Code::PASS, ""),
        stale("c", "salt", "sugar"),
    ];
    let expected = "Passed only without shortcuts: demo :: a␊::error::##\u{200b}[x]
  | === floodlit: The first attempt, with shortcuts, failed ===
  | FAIL: x :: y (1 of 1)
  |
  |   ::error::no␍::error::no FAIL: z
  | a ##\u{200b}[error]no ##\u{200b}vso[task.complete]
";
    assert_eq!(written(&tests, write_passed_only_plainly), expected);
    assert_eq!(written(&tests[1..], write_passed_only_plainly), "");
}

#[test]
fn the_console_is_bounded_for_many_tests_and_long_logs() {
    let mut tests = many_passes(150);
    tests[0] = passed_only_plainly(
        "a",
        &"\n=== floodlit: printed by the test ===\n".repeat(9000),
    );
    let text = written(&tests, write_passed_only_plainly);
    assert_eq!(text.matches("shortcuts: demo").count(), 100);
    assert_eq!(text.matches(FIRST_FAILED).count(), 10);
    assert!(text.contains("Left out here: 140 logs and 50 names."));
    assert!(text.len() < 80_000, "{}", text.len());
}
