//! Changes that come with every build, and do not count.

use crate::fixture::{assert_has, build, spared, with_tests};
use crate::support::Project;

fn after(project: &Project, old: &[(&str, &str)], new: &[(&str, &str)]) -> crate::support::Ran {
    with_tests(project);
    build(project, old);
    project.run(&[]).expect_exit(0);
    build(project, new);
    project.run(&["--affected", "--markdown=page.md"])
}

#[test]
fn a_new_line_above_an_assertion_changes_nothing() {
    for level in ["-O0", "-O2"] {
        let project = Project::new();
        let build = |lines: usize| {
            let gap = "\n".repeat(lines);
            let source = format!(
                "#include <assert.h>\n{gap}int main(int count, char **words) {{ assert(count == 1); assert(words); }}"
            );
            project.compile("bin/tool", &source, &[level]);
        };
        build(1);
        project.test("holds", &["tool"]);
        project.test("breaks", &["sh -c 'tool word 2>&1 | grep source.c:3:'"]);
        project.run(&[]).expect_exit(0);
        build(2);
        let ran = project.run(&["--affected"]);
        assert_eq!(
            (spared(&ran), &*ran.test("breaks").code),
            (vec!["holds"], "FAIL")
        );
    }
}

#[test]
fn bytes_that_nothing_uses_count_unless_they_are_copies() {
    let project = Project::new();
    let with_unused = |text: &str| {
        let source = format!(
            r#"#include <stdio.h>
            __asm__(".section .rodata\n.type mark, @object\n.size mark, 1\nmark: .byte 1\n{text}\n.text");
            int main(void) {{ return puts("in use") < 0; }}"#
        );
        project.compile("bin/tool", &source, &[]);
        spared(&project.run(&["--affected"])).len()
    };
    project.test("a", &["tool"]);
    assert_eq!(with_unused(""), 0);
    assert_eq!(with_unused(r#".string \"in use\""#), 1);
    assert_eq!(with_unused(r#".string \"in vain\""#), 0);
}

#[test]
fn a_commit_s_hash_is_ignored_and_the_reports_say_so() {
    let body = |version: &str, digit: &str| {
        format!(
            r#"return puts("tool {version} ({}a)") < 0;"#,
            digit.repeat(39)
        )
    };
    let project = Project::new();
    let (old, new, release) = (body("1.0", "1"), body("1.0", "2"), body("1.1", "2"));
    let ran = after(
        &project,
        &[("a", &old), ("b", &body("1.0 ", "1"))],
        &[("a", &new), ("b", &release)],
    );
    assert_eq!(spared(&ran), ["a", "c"]);
    assert_has(
        &ran.stderr,
        "version stamps changed:\n  a commit's hash in a string",
    );
    assert_has(&project.read("page.md"), "version stamps changed:");
}

const VERSIONS: [&str; 3] = [
    "return zero * 21;",
    "return zero * 22;",
    "return zero * 23;",
];

#[test]
fn an_ignored_function_counts_again_once_its_source_changes() {
    let project = Project::new();
    let ignored = r#"["test_a", { name = "*_b", source = "b.c" }]"#;
    project.write(
        "suite/floodlit.toml",
        format!("[affected]\nignore_functions = {ignored}\n"),
    );
    project.write("suite/b.c", "");
    let [old, new, newest] = VERSIONS.map(|body| ["a", "b", "c"].map(|name| (name, body)));
    let ran = after(&project, &old, &new);
    assert_eq!(spared(&ran), ["a", "b"]);
    assert_has(
        &project.read("page.md"),
        "version stamps changed: `test_a`, `test_b`",
    );
    project.write("suite/b.c", "edited");
    build(&project, &newest);
    assert_eq!(spared(&project.run(&["--affected"])), ["a"]);
}

#[test]
fn llvm_s_stamps_are_ignored_in_its_checkout() {
    let project = Project::new();
    project.write("llvm/lib/Target/.keep", "");
    project.write("llvm/test/.keep", "");
    project.write("llvm/lib/Object/IRSymtab.cpp", "");
    project.test("a", &["tool"]);
    let build = |version: i32| {
        let source = format!("volatile int n; __attribute__((constructor)) static void start(void) __asm__(\"_GLOBAL__sub_I_IRSymtab.cpp\");
            static void start(void) {{ n = {version}; }} int main(void) {{}}");
        project.compile("bin/tool", &source, &[]);
    };
    build(1);
    project.run(&[]).expect_exit(0);
    build(2);
    assert_eq!(spared(&project.run(&["--affected"])), ["a"]);
    project.write("llvm/lib/Object/IRSymtab.cpp", "edited");
    assert_eq!(project.run(&["--affected"]).executed(), ["a"]);
}

#[test]
fn a_pattern_for_every_function_is_refused() {
    let project = Project::new();
    project.test("a", &["true"]);
    project.write(
        "suite/floodlit.toml",
        "[affected]\nignore_functions = [\"*\"]\n",
    );
    assert_has(
        &project.call(&["suite"]).expect_exit(2).stderr,
        "floodlit.toml:2: this would ignore every function",
    );
}
