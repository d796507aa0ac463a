//! The script behind `action.yml`, with the variables that GitHub documents for each event.
#![cfg(unix)]

use std::fs;

use crate::assert_says;
use crate::github::{FORK_TOKEN, GitHub, WORKFLOW_TOKEN};
use crate::support::{FLOODLIT, Project, Ran, real_lit};

#[test]
fn a_push_a_pull_request_and_a_forks_pull_request() {
    let (github, project, action) = (GitHub::start(), Project::new(), Project::new());
    project.test("old one", &["false"]);
    project.test("mine", &["true"]);
    // This stands for the restored binary.
    fs::create_dir_all(project.path("temp/floodlit/bin")).unwrap();
    std::os::unix::fs::symlink(FLOODLIT, project.path("temp/floodlit/bin/floodlit")).unwrap();
    let git = "git() { command git -c user.name=a -c user.email=a@example.com \"$@\"; }
        git init -qb main; git commit -qm base --allow-empty; git rev-parse HEAD
        git checkout -qb topic; git commit -qm topic --allow-empty
        git checkout -q --detach main; git merge -q --no-ff -m 'parent of nothing' topic; git rev-parse HEAD";
    let commits = Ran::of(project.command("sh").args(["-ec", git])).stdout;
    let (base, merge) = commits.trim().split_once('\n').unwrap();
    let step = |name: &str, event: &str, is_fork: bool| {
        let mut step = project.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action"));
        let added = fs::read_to_string(project.path("path")).unwrap_or_default();
        step.env(
            "PATH",
            format!("{}:{}", added.trim(), std::env::var("PATH").unwrap()),
        );
        step.env("GITHUB_ACTION_PATH", action.root())
            .env("FLOODLIT_LIT", real_lit());
        for (name, file) in [
            ("RUNNER_TEMP", "temp"),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_PATH", "path"),
        ] {
            step.env(name, project.path(file));
        }
        step.envs([
            ("GITHUB_EVENT_NAME", event),
            ("GITHUB_SHA", merge),
            (
                "GITHUB_REF",
                if event == "push" {
                    "refs/heads/main"
                } else {
                    "refs/pull/7/merge"
                },
            ),
            ("GITHUB_REPOSITORY", "org/repo"),
            ("GITHUB_API_URL", &github.api_url),
            (
                "GITHUB_TOKEN",
                if is_fork { FORK_TOKEN } else { WORKFLOW_TOKEN },
            ),
            ("IS_FORK", &is_fork.to_string()),
            ("ARGUMENTS", "-s suite\n--filter 'old one|mine'"),
            ("NAME", "Linux"),
            ("FAIL_ON", "new"),
        ]);
        Ran::of(step.arg(name))
    };

    step("plan", "push", false).expect_exit(0);
    assert!(!project.read("output").contains("base="));
    step("install", "push", false).expect_exit(0);
    step("run", "push", false).expect_exit(1);
    step("comment", "push", false).expect_exit(0);
    assert!(github.state().requests.is_empty());

    // The copy stands for saving and restoring the baseline.
    let baseline = project.read("temp/floodlit/baseline/junit.xml");
    step("plan", "pull_request", false).expect_exit(0);
    assert!(!project.path("temp/floodlit/baseline").exists());
    project.write("temp/floodlit/baseline/junit.xml", baseline);
    assert_says(&project.read("output"), &format!("base={base}\n"));
    step("run", "pull_request", false).expect_exit(0);
    step("comment", "pull_request", false).expect_exit(0);
    assert_says(&github.bodies()[0], "**Failures: 0 new and 1 known.**");

    project.test("mine", &["false"]);
    step("run", "pull_request", true).expect_exit(1);
    assert_says(
        &step("comment", "pull_request", true).expect_exit(0).stdout,
        "workflow_run",
    );
    assert_says(&github.bodies().concat(), "0 new");
    let uploaded = project.call(&["report", "temp/floodlit/results/junit.xml"]);
    assert_says(&uploaded.stdout, "**Failures: 1 new and 1 known.**");
}
