//! Whose a failure is, and the comment's links.

use std::path::Path;

use floodlit_report::{
    Checkout, Code, JunitResults, NotedRun, PageOptions, Review, Standing, failure_signature,
};

use crate::support::{next_line_error, record, shell_log, stale, written};

#[test]
fn a_failure_is_the_same_in_another_checkout_and_no_other_is() {
    let check = |file, found| failure_signature(&shell_log(&next_line_error(file, "add 1", found)));
    assert_eq!(
        check("/a/test/x.ll", "add 2"),
        check("/b/c/test/x.ll", "add 2")
    );
    assert_ne!(check("/a/x.ll", "add 2"), check("/a/x.ll", "add 3"));

    let said = |text: &str| failure_signature(&shell_log(text));
    let crash = |place, address, function| {
        said(&format!(
            "opt: {place}: Assertion `ok' failed.\n#0 {address} {function} (/b/opt+0x12)"
        ))
    };
    let first = crash("/a/X.cpp:10", "0x000055d0c0a1b2c3", "fold()");
    assert_eq!(first, crash("/b/X.cpp:12", "0x00007f00c0a1b200", "fold()"));
    assert_ne!(
        first,
        crash("/a/X.cpp:10", "0x000055d0c0a1b2c3", "unroll()")
    );
    assert_ne!(said("error: got 0x10"), said("error: got 0x11"));
    assert_ne!(
        said(r#"error: c"hello\00" 3/10"#),
        said(r#"error: c"wrong\00" 3/10"#)
    );
    assert_ne!(said("error: 3/10"), said("error: 9/10"));
    assert_eq!(
        said(r"error: C:\a\x.ll:1:2: no"),
        said(r"error: D:\b\c\x.ll:3:4: no")
    );
    let cut = shell_log("-old").replace("# `---", "# `---data was truncated (10240/20000) ---");
    assert_eq!(failure_signature(&cut), None);
    let diff = "-old\n".repeat(50);
    assert_ne!(said(&diff), said(&format!("{diff}+one more")));
    let log = shell_log("error: no");
    assert_ne!(
        failure_signature(&log),
        failure_signature(&log.replace("cook |", "bake |"))
    );
}

#[test]
fn the_comment_links_to_the_commit_and_the_report_and_junit_keeps_the_marks() {
    let mut tests = vec![
        stale("a (1).ll", "salt", "sugar"),
        stale("b.ll", "tea", "coffee"),
    ];
    for (name, code) in [
        ("ran", Code::PASS),
        ("cached", Code::PASS),
        ("spared", Code::PASS),
    ] {
        tests.push(record(name, code, ""));
    }
    tests[2].worker = "local".into();
    tests[3].cached = true;
    tests[4].mark_by_function();
    tests.extend([
        record("out", Code::EXCLUDED, ""),
        record("gpu", Code::UNSUPPORTED, ""),
    ]);
    let since = Some("0123456789".to_owned());
    let standings = [
        ("demo :: a (1).ll", Standing::Different),
        ("demo :: b.ll", Standing::Known { since }),
    ];
    let review = &Review {
        standings: standings.map(|(name, it)| (name.to_owned(), it)).into(),
        commit: Some("fedcba9876543210".into()),
        files_url: Some("https://git.example.com/org/repo/blob".into()),
        report_url: Some("https://ci.example.com:1/runs/a)b".into()),
        ..Review::default()
    };
    let paths = [("/src/test/a (1).ll".into(), "test/a (1).ll".into())].into();
    let options = PageOptions {
        checkout: Checkout {
            paths,
            ..Checkout::default()
        },
        ..PageOptions::default()
    };
    let comment = written(&tests, |out, run| {
        NotedRun {
            run,
            notes: &[],
            review,
        }
        .write_markdown(out, &options)
    });
    let opening = "# Test Results\n\n* 3 tests passed\n* 2 tests skipped\n* 2 tests failed\n\n\
        **Failures: 1 new and 1 known.**\n\n\
        Tested at `fedcba9876`. Passed: 1 ran, 1 from the cache, 1 spared by function. \
        Skipped: 1 left out by selection, 1 unsupported. \
        [The full report](https://ci.example.com:1/runs/a%29b)\n\n";
    assert!(comment.starts_with(opening), "{comment}");
    for part in [
        "/runs/a%29b#test=demo%20%3A%3A%20a%20%281%29.ll) (new: it fails in another way on the base branch)",
        "[`test/a (1).ll:7`](https://git.example.com/org/repo/blob/fedcba9876543210/test/a%20%281%29.ll#L7)",
        " at `/src/test/b.ll:7`:",
        "(also fails on the base branch, since 0123456789)",
    ] {
        assert!(comment.contains(part), "{part}\n{comment}");
    }

    let junit = written(&tests, |out, run| {
        NotedRun {
            run,
            notes: &[],
            review,
        }
        .write_junit(out)
    });
    let mut read = JunitResults::default();
    read.add(Path::new("junit.xml"), junit.as_bytes()).unwrap();
    assert_eq!(*read.standings(), review.standings);
}
