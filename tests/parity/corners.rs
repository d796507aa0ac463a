//! Corners of the internal shell that the generator does not reach.

use crate::run_both;
use crate::support::{Project, real_lit};

#[test]
fn the_verdicts_are_lits() {
    let project = Project::new();
    let cases = [
        ("FAIL", "env A=1 cat /proc/self/environ | not grep -a A=1"),
        ("FAIL", "true | sh -c 'cat; echo e >&2' 2>&0"),
        ("PASS", "sh -c 'echo e >&2' 2>&0"),
        ("PASS", "mkdir -p %t/a/."),
        ("PASS", "mkdir %t/."),
        (
            "PASS",
            "mkdir %t && seq 9999 > %t/a && cat %t/a %t/b > %t/b",
        ),
    ];
    for (number, (_, command)) in cases.iter().enumerate() {
        project.test(&number.to_string(), &[command]);
    }
    let (theirs, ours) = run_both(&project, &real_lit());
    assert_eq!(ours.codes(), theirs.codes());
    let codes = Vec::from_iter(ours.codes().into_values());
    assert_eq!(codes, cases.map(|(code, _)| code));
}

#[test]
fn not_does_not_turn_a_regex_that_cannot_be_translated_into_a_pass() {
    let project = Project::new();
    project.test("a", &["not diff -I '(?P<a>x)?(?(a)y|z)' %s %s"]);
    assert_eq!(project.run(&[]).test("a").code, "UNRESOLVED");
}

#[test]
fn a_timeout_ends_the_wait_for_a_named_pipe() {
    let project = Project::new();
    project.test("reads", &["mkfifo %t", "true < %t"]);
    project.test("writes", &["mkfifo %t", "echo a > %t"]);
    let expected = [("reads", "TIMEOUT"), ("writes", "TIMEOUT")];
    assert_eq!(project.run(&["--timeout=1"]).codes(), expected.into());
}
