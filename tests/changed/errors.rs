//! Where git cannot say what changed, there is no green run.

use crate::checkout::{Checkout, assert_says, names};
use crate::support::{Project, Ran};

#[track_caller]
fn assert_refused(ran: Ran, cause: &str) {
    assert_says(&ran.expect_exit(2).stderr, cause);
    assert_says(&ran.stderr, "hint: ");
    assert_eq!(ran.stdout, "");
}

const RUN: [&str; 3] = ["suite", "--changed", "--allow-empty-runs"];

#[test]
fn no_repository() {
    let plain = Checkout(Project::new());
    plain.test("a", &["true"]);
    assert_refused(plain.call(&RUN), "is in no git repository");
    assert_refused(plain.call(&["summary"]), "is in no git repository");
}

#[test]
fn no_commits() {
    assert_refused(Checkout::with_tests(&["a"]).call(&RUN), "has no commits");
}

#[test]
fn an_unknown_revision() {
    let checkout = Checkout::with_tests(&["a"]);
    checkout.branch_off();
    for revision in ["nowhere", "", "--output=x"] {
        let ran = checkout.call(&["suite", &format!("--changed={revision}")]);
        assert_refused(ran, &format!("has no revision '{revision}'"));
    }
}

#[test]
fn no_default_branch_and_no_shared_history() {
    let checkout = Checkout::with_tests(&["a"]);
    checkout.branch_off();
    checkout.git(&["checkout", "-q", "--orphan", "apart"]);
    checkout.commit("Start again");
    assert_refused(checkout.call(&RUN), "have no merge base");
    checkout.git(&["branch", "-qD", "main"]);
    assert_refused(checkout.call(&RUN), "has no default branch");
}

#[test]
fn a_shallow_clone() {
    let checkout = Checkout::with_tests(&["a", "b"]);
    checkout.branch_off();
    checkout.edit("suite/a.test");
    checkout.commit("Edit a");
    let url = format!("file://{}", checkout.root().display());
    checkout.git(&["clone", "-q", "--depth=1", &url, "out/one"]);
    checkout.git(&[
        "clone",
        "-q",
        "--depth=1",
        "--no-single-branch",
        &url,
        "out/all",
    ]);
    for words in [
        ["out/one/suite", "--changed"],
        ["out/one/suite", "--changed=origin/main"],
        ["out/all/suite", "--changed=origin/main"],
    ] {
        assert_refused(checkout.call(&words), "is a shallow clone");
    }
    checkout.write("out/one/summary.md", "");
    checkout.write("out/floodlit.toml", "changed.ignore = ['one/*.md']");
    let ran = checkout.call(&["out/one/suite", "--changed"]);
    assert_refused(ran, "is a shallow clone");
    checkout.git(&["-C", "out/all", "fetch", "-q", "--unshallow"]);
    let listed = checkout.call(&["list", "out/all/suite", "--changed=origin/main"]);
    assert_eq!(names(&listed), ["a"]);
}

#[test]
fn a_revision_without_its_equals_sign() {
    let checkout = Checkout::with_tests(&["a"]);
    checkout.branch_off();
    for words in [
        ["suite", "--changed", "main"],
        ["--changed", "HEAD~0", "suite"],
    ] {
        assert_refused(checkout.call(&words), "write --changed=");
    }
}

#[test]
fn a_default_base_that_is_head_is_warned_of() {
    let checkout = Checkout::with_tests(&["a"]);
    checkout.commit("Start");
    let warning = "main already has HEAD";
    assert_says(&checkout.list().expect_exit(0).stderr, warning);
    let named = checkout.call(&["list", "suite", "--changed=main"]);
    checkout.edit("suite/a.test");
    for listed in [named, checkout.list()] {
        assert!(!listed.stderr.contains(warning), "{}", listed.stderr);
    }
}
