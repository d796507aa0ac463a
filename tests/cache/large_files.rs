//! No verdict waits for the hash of a large file, so a pass may rest on the file's stamp.

use std::thread::sleep;
use std::time::Duration;

use crate::fixture::{expect_failing, fill_cache};
use crate::support::{Project, real_filecheck, wait_until};

/// A file that has only just changed is hashed at once, since its stamp proves nothing yet.
fn write_large(project: &Project, first_line: &str) {
    let file = project.write("large", format!("{first_line}\n"));
    let file = std::fs::File::options().write(true).open(file).unwrap();
    file.set_len(64 << 20).unwrap();
    sleep(Duration::from_millis(50));
}

fn project() -> Project {
    let project = Project::new();
    write_large(&project, "good");
    project.test("a", &["head -c4 %{root}/large | grep good"]);
    project
}

#[test]
fn a_short_run_stores_its_pass_and_an_edit_of_the_same_size_ends_it() {
    let project = project();
    fill_cache(&project);
    let modified = project
        .path("large")
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    write_large(&project, "evil");
    let file = std::fs::File::open(project.path("large")).unwrap();
    file.set_modified(modified).unwrap();
    expect_failing(&project, &["a"]);
}

#[test]
fn a_run_that_has_time_learns_the_hash_and_its_pass_outlives_a_rewrite() {
    let project = project();
    project.run(&[]).expect_exit(0);
    wait_until("a pass outlives a rewrite of the same bytes", || {
        // This test keeps the run going, so that the file is hashed beside it.
        project.test("b", &[&format!("sleep 1 && echo {}", fastrand::u64(..))]);
        project.run(&["-j2"]).expect_exit(0);
        write_large(&project, "good");
        let why = project.call(&["why", "suite/a.test"]);
        why.stdout.contains("a.test: cached")
    });
}

#[test]
fn an_outdated_pass_on_a_large_file_keeps_a_short_run_from_probing_filecheck() {
    let project = project();
    std::os::unix::fs::symlink(real_filecheck(), project.path("bin/FileCheck")).unwrap();
    project.write("check", "CHECK: good");
    let line = "head -c4 %{root}/large | FileCheck %{root}/check";
    project.test("a", &[line; 4]);
    assert!(project.run(&[]).expect_exit(0).test("a").used("checker"));

    write_large(&project, "good again");
    let second = project.run(&[]);
    assert_eq!(second.expect_exit(0).executed().len(), 1, "{second:?}");
    assert!(!second.test("a").used("checker"), "{second:?}");
}
