//! A tool with one function for each test.

use crate::support::{Project, Ran};

/// Each of the tests `a`, `b` and `c` enters only the function of its name, and passes if that
/// gives 0. No test enters `unused`.
pub fn with_tests(project: &Project) {
    for name in ["a", "b", "c"] {
        project.test(name, &[&format!("tool {name}")]);
    }
    build(project, &[]);
}

/// Builds the tool with other bodies for some functions.
pub fn build(project: &Project, bodies: &[(&str, &str)]) {
    let mut source = String::from("#include <stdio.h>\n#include <stdlib.h>\nvolatile int zero;\n");
    for name in ["a", "b", "c", "unused"] {
        let body = bodies.iter().find(|it| it.0 == name);
        let body = body.map_or("return zero;", |it| it.1);
        source += &format!("int test_{name}(void) {{ {body} }}\n");
    }
    source += "int main(int count, char **words) {
        return words[1][0] == 'a' ? test_a() : words[1][0] == 'b' ? test_b() : test_c();
    }";
    project.compile("bin/tool", &source, &[]);
}

pub const PASSES: &str = "return zero * 2;";
pub const FAILS: &str = "return zero + 1;";

pub fn spared(ran: &Ran) -> Vec<&str> {
    let spared = ran.tests.iter().filter(|(_, it)| it.by_function);
    spared.map(|(name, _)| &**name).collect()
}

/// With passes stored for the first build.
pub fn tested_project() -> Project {
    let project = Project::new();
    with_tests(&project);
    project.run(&[]).expect_exit(0);
    project
}

#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in:\n{text}");
}
