//! What starts a round, and what does not.

use std::fs;

use crate::fixture::{Watch, assert_lacks, assert_says, project, save, set_build};

/// Any other change would have been named, or would have had a round before this one.
#[track_caller]
fn assert_only_change(round: &str, file: &str) {
    assert_says(round, &format!("note: {file} has changed"));
    assert_eq!(round.matches(" changed\n").count(), 1, "{round}");
}

#[test]
fn outputs_and_ignored_files_start_no_round() {
    let project = project("config.test_exec_root = config.test_source_root");
    project.test("writes", &["date > %t", "false"]);
    project.write("tree/CMakeCache.txt", "");
    let mut watch = Watch::start(&project, &["-o", "results.json", "--html=suite/page.html"]);
    watch.round();
    for file in [
        "ignored/a.c",
        "tree/a.c",
        "bin/a.c",
        "src/.tool.c.swp",
        "src/tool.c~",
    ] {
        project.write(file, "");
    }
    for content in ["RUN: false\n", "RUN: true\n"] {
        save(&project, "suite/other.test", content);
        assert_only_change(&watch.round(), "suite/other.test");
    }
    watch.interrupt();
}

#[test]
fn a_save_in_place_counts_as_one_by_renaming_does() {
    let project = project("");
    let mut watch = Watch::start(&project, &[]);
    watch.round();
    for (content, verdict) in [("RUN: false\n", "FAIL"), ("RUN: true\n", "PASS")] {
        project.write("suite/.other.test.tmp", content);
        fs::rename(
            project.path("suite/.other.test.tmp"),
            project.path("suite/other.test"),
        )
        .unwrap();
        let round = watch.round();
        assert_only_change(&round, "suite/other.test");
        assert_says(&round, &format!("{verdict}: demo :: other.test"));
    }
    let mut file = fs::File::options()
        .append(true)
        .open(project.path("suite/other.test"))
        .unwrap();
    std::io::Write::write_all(&mut file, b"RUN: false\n").unwrap();
    assert_says(&watch.round(), "FAIL: demo :: other.test");
    watch.interrupt();
}

#[test]
fn what_a_round_writes_among_the_sources_does_not_keep_it_going() {
    let project = project("");
    project.write("build.log", "");
    set_build(
        &project,
        "date +%N >> build.log; echo same > gen.c; date +%N > new.txt",
    );
    let watch = Watch::start(&project, &[]);
    watch
        .terminal
        .wait_for("build.log changes during every round");
    save(&project, "suite/other.test", "RUN: false\n");
    watch.terminal.wait_for("1 failed");
    let text = watch.terminal.text();
    assert!(text.matches("building:").count() <= 5, "{text}");
    assert_lacks(&text, "new.txt has changed");
    watch.interrupt();
}
