//! Sources, and the rules that map them to tests.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::checkout::{Checkout, assert_says, names};

const RULES: &str = r#"
[changed]
ignore = ["docs"]

[[changed.rules]]
name = "<name> backend"
sources = ["src/targets/<name>/**"]
tests = ["suite/<name>"]
mentions = ["<name>"]
"#;

fn with_rules() -> Checkout {
    let checkout = Checkout::with_tests(&["arm/a", "mips/b", "plain"]);
    checkout.test("cross", &["echo --target=ARM"]);
    checkout.write("floodlit.toml", RULES);
    checkout.branch_off();
    checkout
}

#[test]
fn a_rule_selects_by_path_and_mention_and_says_what_it_left_out() {
    let checkout = with_rules();
    checkout.edit("src/targets/arm/lower.c");
    checkout.edit("docs/guide.md");
    let listed = checkout.list();
    assert_eq!(names(&listed), ["arm/a", "cross"]);
    assert_says(&listed.stderr, "2 by the rule 'arm backend'");
    assert_says(
        &listed.stderr,
        "left out 2 tests, on a guess by\n  `ignore`, for docs/guide.md\n  \
         the rule 'arm backend', for src/targets/arm/lower.c\n",
    );
}

#[test]
fn a_file_that_nothing_explains_selects_everything() {
    let checkout = with_rules();
    // The second has a rule that leads to no test, and the third holds the rules.
    for file in ["src/core.c", "src/targets/new/lower.c", "floodlit.toml"] {
        checkout.edit(file);
        let listed = checkout.list();
        assert_eq!(names(&listed).len(), 4);
        assert_says(&listed.stderr, &format!("no rule explains {file}"));
        checkout.reset();
    }
}

#[test]
fn rules_as_windows_saves_them() {
    let checkout = with_rules();
    let text = format!("\u{feff}{}", RULES.replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, text.into_bytes()] {
        checkout.write("floodlit.toml", bytes);
        checkout.commit("Save the rules");
        checkout.edit("src/targets/mips/lower.c");
        let listed = checkout.call(&["list", "suite", "--changed=HEAD"]);
        assert_eq!(names(&listed), ["mips/b"]);
    }
}

#[test]
fn a_source_newer_than_the_tools_is_warned_of() {
    let checkout = with_rules();
    let tool = File::create(checkout.path("bin/compiler")).unwrap();
    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    let warns = || checkout.list().stderr.contains("build first");
    tool.set_modified(now - hour).unwrap();
    checkout.edit("suite/plain.test");
    checkout.edit("docs/guide.md");
    assert!(!warns());
    checkout.edit("src/targets/arm/lower.c");
    assert_says(
        &checkout.list().stderr,
        "lower.c changed after the newest tool",
    );
    tool.set_modified(now + hour).unwrap();
    assert!(!warns());
}

#[test]
fn the_preset_for_llvm_applies_by_itself() {
    let checkout = Checkout::with_tests(&[]);
    checkout.write("llvm/test/floodlit.toml", "[suite]\nsuffixes = ['.test']\n");
    for (path, text) in [
        ("CodeGen/AMDGPU/a", ""),
        ("CodeGen/X86/b", ""),
        ("MC/AMDGPU/c", ""),
        ("Transforms/GVN/d", "-mtriple=amdgcn"),
        ("Transforms/InstCombine/e", ""),
    ] {
        checkout.write(
            &format!("llvm/test/{path}.test"),
            format!("RUN: true {text}"),
        );
    }
    checkout.write("llvm/lib/Target/Target.cpp", "");
    checkout.branch_off();
    let selected_by = |file| {
        checkout.edit(file);
        let selected = names(&checkout.call(&["list", "llvm/test", "--changed"]));
        checkout.reset();
        selected
    };
    assert_eq!(
        selected_by("llvm/lib/Target/AMDGPU/Lower.cpp"),
        ["CodeGen/AMDGPU/a", "MC/AMDGPU/c", "Transforms/GVN/d"]
    );
    assert_eq!(
        selected_by("llvm/lib/Transforms/InstCombine/Fold.cpp"),
        ["Transforms/InstCombine/e"]
    );
    assert_eq!(
        selected_by("llvm/test/CodeGen/X86/Inputs/x"),
        ["CodeGen/X86/b"]
    );
    assert_eq!(selected_by("llvm/test/lib/Dialect/Ops.cpp").len(), 5);
    assert!(selected_by("llvm/docs/Guide.rst").is_empty());
    assert_eq!(selected_by("llvm/lib/Target/Target.cpp").len(), 5);
    assert_eq!(selected_by("llvm/lib/Transforms/Utils/Local.cpp").len(), 5);
}

#[test]
fn what_is_ignored_or_not_checked_out_selects_no_distant_test() {
    let checkout = Checkout::with_tests(&["x/a", "y/b"]);
    let rule = "[[changed.rules]]\nsources = ['linker/src']\ntests = ['linker/test']";
    checkout.write(
        "floodlit.toml",
        format!("changed.ignore = ['**/*.md']\n{rule}"),
    );
    checkout.write("linker/test/c.test", "");
    checkout.branch_off();
    checkout.edit("linker/src/a.c");
    checkout.edit("suite/x/README.md");
    checkout.commit("Edit");
    checkout.git(&["sparse-checkout", "set", "suite"]);
    assert_eq!(checkout.selected(), ["x/a"]);
}

#[test]
fn rules_beside_the_tests_reach_up_only_when_they_say_so() {
    let checkout = Checkout::with_tests(&["arm/a", "plain"]);
    let rules = "[changed]\nignore = ['../docs', '**/*.txt']\n\
                 [[changed.rules]]\nsources = ['../src/<name>.c', '**/<name>.h']\ntests = ['<name>']";
    checkout.write("suite/floodlit.toml", rules);
    checkout.branch_off();
    checkout.edit("docs/guide.md");
    checkout.edit("src/arm.c");
    assert_eq!(checkout.selected(), ["arm/a"]);
    for outside in ["src/CMakeLists.txt", "src/arm.h"] {
        checkout.reset();
        checkout.edit(outside);
        assert_eq!(checkout.selected(), ["arm/a", "plain"]);
    }
}
