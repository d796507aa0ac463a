//! Made-up suites get the same verdicts from lit and floodlit.
//!
//! FLOODLIT_GENERATED_TESTS sets the size of each suite, and FLOODLIT_SEED another seed.

use std::collections::BTreeSet;
use std::path::Path;

use crate::generator::{CONFIG, Generator};
use crate::run_both;
use crate::support::{BASH, Project, real_lit, required_program};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn compare(seed: u64, lit: &Path, extra_config: &str) {
    let project = Project::with_config(&format!("{CONFIG}{extra_config}"));
    let seed = seed + 100 * setting("FLOODLIT_SEED", 0);
    let mut generator = Generator::new(seed, extra_config == BASH);
    let count = setting("FLOODLIT_GENERATED_TESTS", 200);
    for number in 0..count {
        project.write(
            &format!("suite/{}/{number}.test", number / 500),
            generator.test(),
        );
    }
    let (theirs, ours) = run_both(&project, lit);

    assert_eq!(theirs.tests.len() as u64, count, "{}", theirs.stderr);
    let differing = theirs
        .tests
        .iter()
        .filter(|(name, test)| ours.test(name).code != test.code);
    let differences: Vec<_> = differing
        .map(|(name, test)| {
            let (source, our) = (project.read(&format!("suite/{name}.test")), ours.test(name));
            format!(
                "{source}lit: {}\n{}\nfloodlit: {}\n{}",
                test.code, test.output, our.code, our.output
            )
        })
        .collect();
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences.join("\n=====\n")
    );
    assert_eq!(ours.exit_code, theirs.exit_code);
    let kinds: BTreeSet<_> = theirs.codes().into_values().collect();
    assert!(
        kinds.is_superset(&["PASS", "FAIL", "UNRESOLVED", "UNSUPPORTED"].into()),
        "{kinds:?}"
    );
}

#[test]
fn with_the_internal_shell() {
    compare(1, &real_lit(), "");
}

#[test]
fn with_recursion_and_without_pipefail() {
    compare(
        2,
        &real_lit(),
        "config.pipefail = False\nconfig.recursiveExpansionLimit = 3",
    );
}

#[test]
fn with_the_internal_shell_of_lit_18() {
    compare(3, &required_program("FLOODLIT_TEST_LIT18"), "");
}

#[test]
fn rare_cases_that_long_runs_found() {
    let project = Project::new();
    let scripts: [&[&str]; 5] = [
        &["cd missing", "cat %s"],
        &["cd missing", "cat missing | sort >> o"],
        &["cd missing ;env A=a diff a|diff - a|diff -b b - &> o"],
        &["env A=a test a = b >; echo a | cd d"],
        &["echo a | cd d"],
    ];
    for (number, script) in scripts.iter().enumerate() {
        project.test(&number.to_string(), script);
    }
    let (theirs, ours) = run_both(&project, &real_lit());
    assert_eq!(theirs.tests.len(), scripts.len());
    assert_eq!(ours.codes(), theirs.codes());
}

#[test]
fn with_bash() {
    compare(4, &real_lit(), BASH);
}
