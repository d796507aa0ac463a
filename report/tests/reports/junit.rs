use std::path::Path;

use floodlit_report::{Code, Counts, JunitProblem, JunitResults, TestRecord, write_junit};

use crate::support::{HOSTILE, record, written};

fn sample() -> String {
    let mut tests = [
        record("v1.2/b.txt", Code::FAIL, "one\né"),
        record("top.txt", Code::XFAIL, ""),
        record("v1.2/a \"q\".txt", Code::UNSUPPORTED, ""),
    ];
    tests[2].details_mut().missing_features = vec!["gpu".into(), "a&b".into()];
    written(&tests, write_junit)
}

fn merged(files: &[&[u8]]) -> Result<JunitResults, JunitProblem> {
    let mut results = JunitResults::default();
    for bytes in files {
        let added = results.add(Path::new("shard.xml"), bytes);
        added.map_err(|error| error.problem)?;
    }
    Ok(results)
}

fn outline(results: &JunitResults) -> Vec<String> {
    let line = |t: &TestRecord| format!("{} {} {}", t.code.name, t.full_name(), t.output);
    results.tests.iter().map(line).collect()
}

#[test]
fn the_layout_is_lits() {
    let expected = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites time="1.50">
<testsuite name="demo" tests="3" failures="1" skipped="1" time="0.75">
<testcase classname="demo.demo" name="top.txt" time="0.25"/>
<testcase classname="demo.v1_2" name='a "q".txt' time="0.25">
  <skipped message="Missing required feature(s): gpu, a&amp;b"/>
</testcase>
<testcase classname="demo.v1_2" name="b.txt" time="0.25">
  <failure><![CDATA[one
é]]></failure>
</testcase>
</testsuite>
</testsuites>
"#;
    assert_eq!(sample(), expected);
}

#[test]
fn any_name_and_output_stay_text() {
    let xml = written(&[record(HOSTILE, Code::FAIL, HOSTILE)], write_junit);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let elements: Vec<_> = document.descendants().filter(|n| n.is_element()).collect();
    let names: Vec<_> = elements.iter().map(|n| n.tag_name().name()).collect();
    assert_eq!(names, ["testsuites", "testsuite", "testcase", "failure"]);
    let legal = HOSTILE.replace(['\0', '\u{1}', '\u{7}', '\u{1b}', '\u{ffff}'], "");
    let legal = legal.replace('\r', "\n");
    assert_eq!(elements[3].text().unwrap(), legal);
    assert_eq!(*merged(&[xml.as_bytes()]).unwrap().tests[0].output, legal);
}

#[test]
fn files_as_windows_saves_them_read_the_same() {
    let clean = outline(&merged(&[sample().as_bytes()]).unwrap());
    assert_eq!(clean[0], "PASS demo :: top.txt ");
    assert_eq!(clean[2], "FAIL demo :: v1_2/b.txt one\né");
    let text = format!("\u{feff}{}", sample().replace('\n', "\r\n"));
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), &text.as_bytes()[3..], &little, &big] {
        assert_eq!(outline(&merged(&[bytes]).unwrap()), clean);
    }
    for other in [&little[2..], &big[2..], b"\xff\xfe\0\0<\0\0\0"] {
        assert!(matches!(merged(&[other]), Err(JunitProblem::Encoding)));
    }
}

#[test]
fn a_merge_keeps_the_reason_for_a_skip() {
    let mut test = record("a", Code::UNSUPPORTED, "");
    test.details_mut().missing_features = vec!["gpu".into(), "zlib".into()];
    let xml = written(&[test], write_junit);
    let again = written(&merged(&[xml.as_bytes()]).unwrap().tests, write_junit);
    assert!(again.contains("Missing required feature(s): gpu, zlib"));
}

#[test]
fn other_writers_escapes_and_bad_bytes_are_read() {
    let xml = b"<testsuite name='s'><testcase classname='s.d' name='a'>\
        <failure>1 &lt; 2&#10;\xff</failure></testcase>\
        <testcase name='b'><error message='boom'/></testcase></testsuite>";
    assert_eq!(
        outline(&merged(&[xml]).unwrap()),
        ["FAIL s :: d/a 1 < 2\n\u{fffd}", "UNRESOLVED s :: b boom"]
    );
}

#[test]
fn a_file_cut_anywhere_is_an_error() {
    let xml = sample();
    for length in 1..xml.trim_end().len() {
        let problem = merged(&[&xml.as_bytes()[..length]]).unwrap_err();
        let is_cut_off = matches!(problem, JunitProblem::CutOff { .. });
        assert!(is_cut_off, "at {length}: {problem}");
    }
}

#[test]
fn errors_name_the_file_the_cause_and_the_way_out() {
    let error = JunitResults::default().add(Path::new("shard.xml"), b"<testsuites>");
    assert_eq!(
        error.unwrap_err().to_string(),
        "cannot read the JUnit file shard.xml: it is cut off after 0 tests\n\
         hint: the run or the copy was interrupted; copy the file again, or rerun its shard"
    );
    let missing = JunitResults::read_files(&["no/such.xml"]).unwrap_err();
    assert!(matches!(missing.problem, JunitProblem::Unreadable(_)));

    let cause = |xml: &str| merged(&[xml.as_bytes()]).unwrap_err().to_string();
    assert_eq!(cause(" \n"), "it is empty");
    assert_eq!(cause("<html/>"), cause("{}"));
    assert_eq!(
        cause(&sample().replace("tests=\"3\"", "tests=\"4\"")),
        "suite \"demo\" declares 4 tests but holds 3"
    );
    let crossed = cause(&sample().replace("</failure>", "</oops>"));
    assert!(crossed.starts_with("it is not well-formed XML at line 10"));
}

#[test]
fn merging_counts_each_test_once_and_keeps_the_worse_result() {
    let shard = |codes: [Code; 3]| {
        let tests = ["a", "b", "c"].into_iter().zip(codes);
        let mut tests: Vec<_> = tests.map(|(path, code)| record(path, code, "")).collect();
        tests[2].details_mut().flaky = true;
        written(&tests, write_junit)
    };
    let first = shard([Code::PASS, Code::EXCLUDED, Code::FAIL]);
    let second = shard([Code::EXCLUDED, Code::UNSUPPORTED, Code::PASS]);
    for files in [[&first, &second], [&second, &first]] {
        let results = merged(&files.map(|file| file.as_bytes())).unwrap();
        let counts = results.with_run(|run| Counts::of(run.tests));
        assert_eq!((counts.passed, counts.skipped, counts.failed), (1, 1, 1));
        assert_eq!(results.repeated, 1);
        assert!(results.tests[2].is_flaky_failure());
    }
}

#[test]
fn namesakes_in_one_file_are_separate_tests() {
    let tests = ["a.b/t", "a_b/t"].map(|path| record(path, Code::PASS, ""));
    let xml = written(&tests, write_junit);
    assert_eq!(merged(&[xml.as_bytes()]).unwrap().tests.len(), 2);
}
