use crate::support::Project;

const UNCACHED: &[&str] = &["-j4", "--no-cache"];

/// Runs the suite once, so that history knows it.
fn with_history(lines: &[&str]) -> Project {
    let project = Project::new();
    project.test("long", lines);
    assert!(!project.run(&["-j4"]).expect_exit(0).used("long", "split"));
    project
}

#[test]
fn independent_lines_run_side_by_side_and_read_in_order() {
    let project = with_history(&[
        "sh -c 'sleep 0.6; echo one' > %t.1",
        "sleep 0.2",
        "echo three",
    ]);
    let ran = project.run(UNCACHED);
    assert!(ran.used("long", "split"));
    assert_eq!(
        ran.test("long").output,
        project.run(&["--plain"]).test("long").output
    );
}

#[test]
fn lines_that_share_a_file_or_shell_state_are_not_split() {
    let scripts: [&[&str]; 3] = [
        &["sleep 0.4 > %t", "cat %t"],
        &["mkdir %t && sleep 0.4", "touch %t/inside"],
        &["export A=1 && sleep 0.4", "true"],
    ];
    for lines in scripts {
        assert!(
            !with_history(lines)
                .run(UNCACHED)
                .expect_exit(0)
                .used("long", "split")
        );
    }
}

#[test]
fn history_only_proposes() {
    let project = with_history(&["sleep 0.4", "true"]);
    // Side by side this passes, since the second line looks before the first has written.
    project.test("long", &["sleep 0.4 && touch %t", "not ls %t"]);
    assert_eq!(project.run(UNCACHED).test("long").code, "FAIL");
}
