//! Made-up behaviours of tools get lit's verdicts from floodlit: fresh, warm, split, cached and
//! remote, before and after edits.
//!
//! | Variable | What it sets |
//! |---|---|
//! | `FLOODLIT_TEST_CASES` | The number of cases. A larger number keeps the earlier cases. |
//! | `FLOODLIT_TEST_FIRST_CASE` | The number of the first case to run. |
//! | `FLOODLIT_TEST_SEED` | The seed. |
//! | `FLOODLIT_TEST_BEHAVIOUR` | A part of the names of the only behaviours to draw. |
//! | `FLOODLIT_TEST_BINARY` | The absolute path of another floodlit to test. |
#![cfg(target_os = "linux")]

mod batch;
mod case;
mod change;
mod findings;
#[allow(dead_code)]
#[path = "../fleet/fixture.rs"]
mod fleet;
mod kinds;
mod support;
mod tools;

use std::collections::BTreeMap;

use batch::{Batch, Selection};
use case::Case;
use findings::Findings;
use support::Ran;

const CASES_IN_A_BATCH: u64 = 1000;

/// A split needs idle slots, so such a run has few tests and many slots.
const CASES_IN_A_SPLIT_RUN: usize = 40;
const MANY_SLOTS: &str = "-j100";

fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(variable: &str, default: T) -> T {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

fn those<'a>(cases: &[&'a Case], is_wanted: impl Fn(&Case) -> bool) -> Vec<&'a Case> {
    cases
        .iter()
        .copied()
        .filter(|case| is_wanted(case))
        .collect()
}

/// Returns lit's verdicts.
fn compare_before_edits(batch: &Batch, cases: &[&Case], findings: &mut Findings) -> Ran {
    let all = Selection::of(cases).after_warm_up();
    let lit = batch.lit(all);
    findings.compare("fresh", cases, &lit, &batch.floodlit(all, "local", &[]));
    findings.compare("remote", cases, &lit, &batch.remote(all));

    // Without a cache no evidence is kept. With one slot, no plain attempt keeps a tool from starting warm.
    let slow = those(cases, |case| !case.slow_tools.is_empty());
    let warm = batch.floodlit(
        Selection::of(&slow).after_warm_up(),
        "warm",
        &["--no-cache", "-j1"],
    );
    findings.compare("warm", &slow, &lit, &warm);
    lit
}

fn compare_after_edits(batch: &Batch, cases: &[&Case], before: &Ran, findings: &mut Findings) {
    batch.edit();
    // A sample of the other cases shows whether lit agrees with itself.
    let again = those(cases, |case| case.is_edited() || case.number % 7 == 0);
    let mut after = batch.lit(Selection::of(&again));
    for (name, test) in &before.tests {
        after
            .tests
            .entry(name.clone())
            .or_insert_with(|| test.clone());
    }
    findings.note_edits(cases, before, &after);

    // A case that fails both times has no pass to keep, and would only repeat its first run.
    let passes = |ran: &Ran, case: &Case| ran.test(&case.name()).code == "PASS";
    let cases = those(cases, |case| passes(before, case) || passes(&after, case));
    let all = Selection::of(&cases);
    findings.compare("cached", &cases, &after, &batch.floodlit(all, "local", &[]));
    findings.compare("remote after edits", &cases, &after, &batch.remote(all));
}

/// History first learns that each test is slow and has independent lines. Then the test is edited
/// into the case, whose lines may not be independent at all.
fn compare_split(batch: &Batch, cases: &[&Case], lit: &Ran, findings: &mut Findings) {
    let cases = those(cases, |case| case.is_for_splitting);
    for case in &cases {
        batch.write_test(case, &["act nap:310", "act"]);
    }
    batch.floodlit(Selection::of(&cases), "split", &[MANY_SLOTS]);
    for case in &cases {
        batch.write_test(case, &case.lines);
    }
    for cases in cases.chunks(CASES_IN_A_SPLIT_RUN) {
        let split = batch.floodlit(Selection::of(cases), "split", &[MANY_SLOTS]);
        findings.compare("split", cases, lit, &split);
    }
}

/// The caches hold passes from runners that inherited something else. One thing changes at a time,
/// since a change that ends all passes would hide one that does not.
fn compare_inheritance(batch: &Batch, cases: &[&Case], findings: &mut Findings) {
    let mut by_step = BTreeMap::<_, Vec<&Case>>::new();
    for case in cases.iter().filter(|case| case.inherits.is_some()) {
        by_step.entry(case.inherits).or_default().push(case);
    }
    for (&inherited, cases) in &by_step {
        let selection = Selection {
            inherited,
            ..Selection::of(cases)
        };
        let lit = batch.lit(selection);
        let cached = batch.floodlit(selection, "local", &[]);
        findings.compare("cached, inheriting", cases, &lit, &cached);
        findings.compare("remote, inheriting", cases, &lit, &batch.remote(selection));
    }
}

#[test]
fn every_mode_gives_lits_verdicts() {
    let count: u64 = setting("FLOODLIT_TEST_CASES", 240);
    let start = setting("FLOODLIT_TEST_FIRST_CASE", 0);
    let seed = setting("FLOODLIT_TEST_SEED", 1);
    let behaviour = setting("FLOODLIT_TEST_BEHAVIOUR", String::new());

    let tools = tools::compile();
    let mut findings = Findings::default();
    for first in (start..count).step_by(CASES_IN_A_BATCH as usize) {
        let end = count.min(first + CASES_IN_A_BATCH);
        let cases = kinds::draw(seed, first..end, &behaviour);
        let batch = Batch::new(&tools, &cases);
        let cases = Vec::from_iter(&cases);
        let before = compare_before_edits(&batch, &cases, &mut findings);
        compare_split(&batch, &cases, &before, &mut findings);
        compare_after_edits(&batch, &cases, &before, &mut findings);
        compare_inheritance(&batch, &cases, &mut findings);
        // A long run may be cut short.
        print!("{}", findings.list_differences(seed));
        println!(
            "{} of {} cases differ",
            findings.differing_cases(),
            end - start
        );
    }

    let mut shares = findings.shares();
    shares.iter().for_each(|(line, _)| println!("{line}"));
    let differing = findings.differing_cases();
    assert!(differing == 0, "{differing} of {count} cases differ");
    // Some behaviours never reach some modes.
    shares.retain(|(_, is_enough)| !is_enough && behaviour.is_empty());
    assert!(shares.is_empty(), "too few cases show these: {shares:?}");
}
