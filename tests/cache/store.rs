//! The store looks after itself.

use std::fs;
use std::process::Stdio;

use crate::fixture::warnings;
use crate::support::{Project, Ran, wait_until};

const FILES: [&str; 2] = ["cache/results.sqlite", "cache/history.sqlite"];

fn project_of(count: usize) -> Project {
    let project = Project::new();
    for number in 0..count {
        project.test(&format!("t{number}"), &["cat %s"]);
    }
    project
}

fn stored_passes(project: &Project) -> usize {
    let stats = project.call(&["cache", "stats"]).stdout;
    let line = stats.lines().find_map(|it| it.strip_prefix("Passes:"));
    let count = line.unwrap().split_whitespace().next();
    count.unwrap().parse().unwrap()
}

#[test]
fn runs_at_the_same_time_share_a_new_store() {
    let projects = [(); 3].map(|()| project_of(30));
    let cache = projects[0].path("cache");
    let run = |project: &Project| project.run(&["--cache-dir", cache.to_str().unwrap()]);
    std::thread::scope(|scope| {
        for project in &projects {
            scope.spawn(|| assert_eq!(run(project).expect_exit(0).stderr, ""));
        }
    });
    assert!(projects.iter().all(|it| run(it).executed().is_empty()));
}

#[test]
fn a_killed_run_leaves_a_whole_store_with_what_had_passed() {
    let project = project_of(20);
    project.write("hold", "");
    project.test(
        "z",
        &["sh -c 'while [ -e %{root}/hold ]; do sleep 0.1; done'"],
    );
    let mut command = project.floodlit();
    command.args(["suite", "-j1", "--order=lexical"]);
    let mut run = command.stdout(Stdio::null()).spawn().unwrap();
    wait_until("passes are stored", || stored_passes(&project) == 20);
    run.kill().unwrap();
    run.wait().unwrap();

    fs::remove_file(project.path("hold")).unwrap();
    project.call(&["cache", "verify"]).expect_exit(0);
    assert_eq!(project.run(&[]).expect_exit(0).executed(), ["z"]);
}

#[test]
fn a_damaged_file_costs_one_warning_and_heals() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.fill(b'x'),
        |bytes| bytes.truncate(5000),
        |bytes| bytes[4096..].fill(0xff),
    ];
    for damage in damages {
        let project = project_of(3);
        project.run(&[]);
        for file in FILES {
            let mut bytes = fs::read(project.path(file)).unwrap();
            damage(&mut bytes);
            project.write(file, bytes);
        }
        let ran = project.run(&[]);
        assert_eq!(ran.expect_exit(0).executed().len(), 3);
        assert_eq!(warnings(&ran), 1, "{ran:?}");
        assert_eq!(warnings(&project.run(&[])), 0);
        assert!(project.run(&[]).executed().is_empty());
    }
}

#[test]
fn a_damaged_entry_is_a_miss_and_verify_finds_it() {
    let project = project_of(3);
    let damage = || {
        let mut bytes = fs::read(project.path(FILES[0])).unwrap();
        while let Some(at) = bytes.windows(7).position(|it| it == b"t1.test") {
            bytes[at + 1] = b'2';
        }
        project.write(FILES[0], bytes);
    };
    project.run(&[]);
    damage();
    assert_eq!(project.run(&[]).expect_exit(0).executed(), ["t1"]);
    project.call(&["cache", "verify"]).expect_exit(0);
    damage();
    project.call(&["cache", "verify"]).expect_exit(1);
    assert_eq!(stored_passes(&project), 2);
}

#[test]
fn a_folder_that_cannot_be_made_costs_one_warning() {
    let project = project_of(2);
    project.write("cache", "a file");
    let ran = project.run(&[]);
    assert_eq!(warnings(ran.expect_exit(0)), 1, "{ran:?}");
    assert!(ran.stderr.contains("--cache-dir"));
}

#[test]
fn a_full_disk_costs_one_warning_and_what_was_stored_survives() {
    let project = project_of(3);
    let script = r#"
        mkdir cache && mount -t tmpfs -o size=1m none cache || exit
        "$0" suite/t0.test > /dev/null || exit
        for room in 0 8 40 72 100; do
            cat /dev/zero > cache/filler 2> /dev/null
            truncate -s -${room}K cache/filler
            "$0" suite > /dev/null 2> $room.log || exit
        done
        rm cache/filler
        "$0" cache verify && "$0" "$@""#;
    let mut command = project.floodlit_under(&["unshare", "-rm", "sh", "-c", script]);
    let ran = Ran::with_results(command.arg("suite"));
    assert!(ran.expect_exit(0).test("t0").cached);
    assert_eq!(warnings(&ran), 0, "{ran:?}");
    let complaints = project.read("0.log");
    assert_eq!(complaints.matches("warning:").count(), 1, "{complaints}");
}

#[test]
fn gc_evicts_and_history_outlives_the_results() {
    let project = project_of(3);
    project.run(&[]);
    project.call(&["cache", "gc"]).expect_exit(0);
    assert_eq!(stored_passes(&project), 3);
    project
        .call(&["cache", "gc", "--max-size=1"])
        .expect_exit(0);
    assert_eq!(stored_passes(&project), 0);

    fs::remove_file(project.path(FILES[0])).unwrap();
    let why = project.call(&["why", "suite/t0.test"]);
    assert!(why.stdout.contains("no longer in the cache"), "{why:?}");
}

#[test]
fn the_values_of_variables_are_not_stored() {
    let project = project_of(1);
    project.configure("config.environment['TOKEN'] = 'a-secret-value'");
    project.run(&[]).expect_exit(0);
    for file in FILES {
        assert!(!project.read(file).contains("a-secret-value"));
    }
}
