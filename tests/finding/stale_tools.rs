//! The warning that the tools are older than their sources, without `--changed`.

use std::fs;

use crate::fixture::{assert_says, build, sources};
use crate::support::Project;

const BUILT: u64 = 2_000_000_000;

fn warning(project: &Project, words: &[&str]) -> Option<String> {
    let said = project.call(words).expect_exit(0).stderr.clone();
    assert!(said.matches("build first").count() <= 1, "{said}");
    said.lines()
        .find(|it| it.contains("build first"))
        .map(Into::into)
}

fn write_at(project: &Project, file: &str, content: &str, seconds: u64) {
    project.write(file, content);
    project.set_time(file, seconds);
}

#[test]
fn a_source_newer_than_every_tool_is_warned_of() {
    let project = sources();
    build(&project, "build", "suite");
    write_at(&project, "build/bin/old", "", BUILT - 9);
    write_at(&project, "build/bin/tool", "", BUILT);
    write_at(&project, "lib/passé.cpp", "", BUILT - 1);
    project.write(".gitignore", "/generated\n");
    project.write("floodlit.toml", "[changed]\nignore = ['samples']");
    for file in [
        "notes.txt",
        "suite/a.c",
        "generated/a.c",
        "samples/a.c",
        "build/a.c",
    ] {
        write_at(&project, file, "", BUILT + 1);
    }
    assert_eq!(warning(&project, &["suite"]), None);

    project.set_time("lib/passé.cpp", BUILT + 1);
    for path in ["suite", "build/suite"] {
        let warning = warning(&project, &[path]).unwrap();
        assert_says(
            &warning,
            "lib/passé.cpp changed after the newest tool, build/bin/tool,",
        );
    }
    assert_eq!(warning(&project, &["-q", "suite"]), None);
    write_at(&project, "build/lib/libPasses.so.21", "", BUILT + 2);
    assert_eq!(warning(&project, &["suite"]), None);
}

#[test]
fn without_a_build_tree_only_binaries_of_the_checkout_are_tools() {
    let project = Project::new();
    fs::create_dir(project.path(".git")).unwrap();
    project.test("a", &["true"]);
    write_at(&project, "main.c", "", BUILT + 1);
    write_at(&project, "bin/script", "#!/bin/sh\n", BUILT);
    assert_eq!(warning(&project, &["suite"]), None);
    write_at(&project, "bin/tool", "\x7fELF\0", BUILT);
    assert_says(&warning(&project, &["suite"]).unwrap(), "main.c changed");
}
