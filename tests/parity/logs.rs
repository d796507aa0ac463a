//! A test's log reads as lit's does.

use crate::run_both;
use crate::support::{BASH, Project, real_lit, required_program};

const SCRIPTS: &[&[&str]] = &[
    &[
        "echo a b",
        "sh -c 'echo out; echo err >&2; exit 3' | cat",
        "echo unreached",
    ],
    &["sh -c 'echo kept; exit 1' > %t"],
    &[
        "printf 'a\\nb\\nc\\n' > %t.1",
        "printf 'a\\nx\\nc\\nd\\n' > %t.2",
        "not diff -u %t.1 %t.2",
        "diff %t.1 %t.2",
    ],
    &["cat %t.missing"],
    &["no-such-program 'a b'"],
    &["! true"],
    &["%if missing-feature %{ true %}", "false"],
    &["seq 4000", "false"],
    &["echo 'unclosed"],
];

fn compare(lit: &std::path::Path, config: &str, scripts: &[&[&str]]) {
    let project = Project::with_config(config);
    for (number, script) in scripts.iter().enumerate() {
        project.test(&number.to_string(), script);
    }
    let (theirs, ours) = run_both(&project, lit);
    assert_eq!(theirs.tests.len(), scripts.len());
    for (name, test) in &theirs.tests {
        assert_eq!(ours.test(name).output, test.output);
    }
}

#[test]
fn from_the_internal_shell() {
    compare(&real_lit(), "", SCRIPTS);
    compare(&required_program("FLOODLIT_TEST_LIT18"), "", SCRIPTS);
}

#[test]
fn from_bash() {
    // bash traces the commands of a pipeline in no fixed order.
    let scripts: &[&[&str]] = &[
        &["echo a", "sh -c 'echo err >&2; exit 3'"],
        &["true 'a b'", "echo c"],
        SCRIPTS[6],
    ];
    compare(&real_lit(), BASH, scripts);
    compare(&required_program("FLOODLIT_TEST_LIT18"), BASH, scripts);
}
