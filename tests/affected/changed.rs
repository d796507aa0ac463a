//! `--changed`, with evidence of the functions that tests entered.

use crate::checkout::Checkout;
use crate::fixture::{FAILS, PASSES, assert_has, build, with_tests};

const RULES: &str = r#"
[[changed.rules]]
sources = ["src/a.c"]
tests = ["suite/a.test"]
"#;

fn tested_checkout() -> Checkout {
    let checkout = Checkout::with_tests(&[]);
    checkout.write(".gitignore", "/out\n/bin\n/source.c\n");
    checkout.write("floodlit.toml", RULES);
    checkout.write("src/a.c", "");
    checkout.write("src/common.h", "");
    with_tests(&checkout);
    checkout.branch_off();
    checkout.call(&["suite"]).expect_exit(0);
    checkout
}

#[test]
fn a_change_that_no_rule_explains_runs_only_the_affected_tests() {
    let checkout = tested_checkout();
    checkout.edit("src/common.h");
    build(&checkout, &[("b", PASSES)]);
    let ran = checkout.call(&["--changed", "suite"]);
    assert_has(
        &ran.expect_exit(0).stderr,
        "2 of 3 passes stand by function",
    );
}

#[test]
fn a_test_that_entered_changed_code_is_selected_without_a_rule() {
    let checkout = tested_checkout();
    checkout.edit("src/a.c");
    build(&checkout, &[("b", FAILS), ("unused", PASSES)]);
    assert_eq!(checkout.selected(), ["a", "b"]);
    let ran = checkout.call(&["--changed", "suite"]);
    assert_has(
        &ran.expect_exit(1).stderr,
        "1 entered code that has changed",
    );
    assert_has(&ran.stderr, "no test entered:\n  test_unused\n");
}

#[test]
fn evidence_from_before_the_merge_base_selects_nothing() {
    let checkout = tested_checkout();
    checkout.edit("src/common.h");
    checkout.commit("Change what b does");
    checkout.git(&["branch", "-f", "main"]);
    checkout.edit("src/a.c");
    build(&checkout, &[("b", PASSES)]);
    assert_eq!(checkout.selected(), ["a"]);
}
