use std::fs::{self, File};
use std::thread;

use crate::support::{Project, Ran, wait_until};

const UNCACHED: &[&str] = &["-j4", "--no-cache"];

/// Waits for as long as [`run_second_line_first`] holds the lock.
const WAIT: &str = "flock --shared 0 < %{root}/lock";

/// Runs the suite once, so that history knows it.
fn with_history(lines: &[&str]) -> Project {
    let project = Project::new();
    project.write("lock", "");
    project.test("long", lines);
    assert!(!project.run(&["-j4"]).expect_exit(0).used("long", "split"));
    project
}

/// Keeps the line with [`WAIT`] from ending until a later line has made `%t.second`, which can
/// happen only if they run side by side.
fn run_second_line_first(project: &Project) -> Ran {
    let second = project.path("out/Output/long.test.tmp.second");
    fs::remove_file(&second).ok();
    thread::scope(|scope| {
        let lock = File::open(project.path("lock")).unwrap();
        lock.lock().unwrap();
        let run = scope.spawn(|| project.run(UNCACHED));
        wait_until("the second line has run", || second.exists());
        lock.unlock().unwrap();
        run.join().unwrap()
    })
}

#[test]
fn independent_lines_run_side_by_side_and_read_in_order() {
    let first = format!("{WAIT} && sleep 0.4 && echo one");
    let project = with_history(&[&first, "echo two && touch %t.second", "echo three"]);
    let ran = run_second_line_first(&project);
    assert!(ran.used("long", "split"));
    assert_eq!(
        ran.test("long").output,
        project.run(&["--plain"]).test("long").output
    );
}

#[test]
fn lines_that_share_a_file_or_shell_state_are_not_split() {
    let scripts: [&[&str]; 4] = [
        &[
            "sleep 0.4 && touch %t.a && rm %t.a",
            "ls %{root}/out/Output",
        ],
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
    let first = format!("{WAIT} && touch %t.first");
    project.test("long", &[&first, "test ! -e %t.first && touch %t.second"]);
    assert_eq!(run_second_line_first(&project).test("long").code, "FAIL");
}

#[test]
fn a_line_that_lists_the_output_folder_sees_what_an_earlier_one_wrote() {
    let project = with_history(&["sleep 0.4", "true"]);
    let first = format!("{WAIT} && touch %t.partial");
    project.test("long", &[&first, "! ls %t*.partial && touch %t.second"]);
    assert_eq!(run_second_line_first(&project).test("long").code, "FAIL");
}

#[test]
fn a_test_in_a_parallelism_group_is_not_split() {
    let project = with_history(&["sleep 0.4", "sleep 0.4"]);
    project.configure("lit_config.parallelism_groups['gpu'] = 1\nconfig.parallelism_group = 'gpu'");
    assert!(!project.run(UNCACHED).expect_exit(0).used("long", "split"));
}
