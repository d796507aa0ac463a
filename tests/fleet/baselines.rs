//! A short history, played through a real coordinator.

use serde_json::Value;

use crate::dashboard::get;
use crate::fixture::Fleet;
use crate::support::{Project, Ran};

const TRUSTED: &str = "0123456789abcdef-ci";
const OUTSIDER: &str = "0123456789abcdef-outsider";

struct History(Fleet);

impl History {
    fn git(&self, script: &str) -> String {
        let script = format!(
            "git() {{ command git -c user.name=a -c user.email=a@example.com \"$@\"; }}; {script}"
        );
        let ran = Ran::of(self.0.project.command("sh").args(["-ec", &script]));
        ran.expect_exit(0).stdout.trim().to_owned()
    }

    /// Makes the test print this error, or pass if there is none. Returns the commit's short hash.
    fn commit(&self, test: &str, error: &str) -> String {
        self.0.project.write(&format!("suite/Inputs/{test}"), error);
        self.git(
            "git add suite; git commit -qm change --allow-empty; git rev-parse --short=10 HEAD",
        )
    }

    /// As on a fresh machine, with no history of its own. Also returns the comment.
    fn run(&self, token: &str, flags: &[&str]) -> (Ran, String) {
        let (project, cache) = (&self.0.project, tempfile::tempdir().unwrap());
        let mut client = project.floodlit();
        client.args([
            "suite",
            "--markdown=comment.md",
            "--coordinator",
            &self.0.url,
        ]);
        client.args(flags).env("FLOODLIT_TOKEN", token);
        let ran = Ran::of(client.env("FLOODLIT_CACHE_DIR", cache.path()));
        (ran, project.read("comment.md"))
    }
}

#[track_caller]
fn assert_mark(comment: &str, test: &str, mark: &str) {
    let start = format!("#### [`demo :: {test}.test`]");
    let line = comment
        .lines()
        .find(|it| it.starts_with(&start))
        .unwrap_or_default();
    assert!(
        line.ends_with(&format!(" ({mark})")),
        "{test}: {mark}\n{comment}"
    );
}

#[test]
fn new_known_and_flaky_failures_are_told_apart() {
    let project = Project::new();
    project.write(
        "tokens",
        format!("submit,read,write {TRUSTED}\nsubmit,read {OUTSIDER}"),
    );
    project.write("floodlit.toml", "[tests]\nlocal = ['**']");
    project.script(
        "bin/check",
        r#"[ ! -s "$1" ] || { echo "error: $(cat "$1")" >&2; false; }"#,
    );
    // It fails once for each line of the file `bad-luck`.
    project.script(
        "bin/gamble",
        r#"[ -s "$1" ] || exit 0; sed -i 1d "$1"; echo "error: a race" >&2; false"#,
    );
    for name in ["old", "mine"] {
        project.test(name, &[&format!("check %S/Inputs/{name}")]);
    }
    project.test("racy", &["gamble %{root}/bad-luck"]);
    let history = History(Fleet::start_in(project, &["--tokens=tokens"]));
    let bad_luck = |times: usize| history.0.project.write("bad-luck", "x\n".repeat(times));
    let only_new = ["--fail-on", "new"];

    history.git("git init -qb main");
    history.commit("old", "");
    history.run(TRUSTED, &[]).0.expect_exit(0);
    let broken = history.commit("old", "main broke it");
    let (ran, comment) = history.run(TRUSTED, &only_new);
    ran.expect_exit(1);
    assert_mark(&comment, "old", "new");
    let later = history.commit("other", "1");
    history.run(TRUSTED, &only_new).0.expect_exit(0);
    let base = history.commit("other", "2");

    // Neither an outsider's run of the base nor one with edits may make a failure known.
    history
        .0
        .project
        .script("bin/check", "echo error: my fault >&2; false");
    history.run(OUTSIDER, &[]).0.expect_exit(1);
    history.0.project.script(
        "bin/check",
        r#"[ ! -s "$1" ] || { echo "error: $(cat "$1")" >&2; false; }"#,
    );
    history.0.project.write("suite/Inputs/mine", "my fault");
    history.git("git add suite");
    history.run(TRUSTED, &[]).0.expect_exit(1);

    history.git("git checkout -qb topic");
    let head = history.commit("mine", "my fault");
    bad_luck(1);
    let (ran, comment) = history.run(TRUSTED, &only_new);
    assert!(
        ran.expect_exit(1)
            .stdout
            .contains("Failures: 1 new, 1 known and 1 flaky")
    );
    assert_mark(&comment, "mine", "new");
    assert_mark(
        &comment,
        "old",
        &format!("also fails on the base branch, since {broken}"),
    );
    assert_mark(&comment, "racy", "flaky");
    assert!(comment.contains(&format!("Tested at `{head}`")));
    assert!(
        comment.contains(&format!(
            "the run at {later}, since the base {base} has none"
        )),
        "{comment}"
    );

    // The flaky test now fails both its attempts, and only the coordinator knows it.
    history.commit("mine", "");
    bad_luck(2);
    let (ran, comment) = history.run(OUTSIDER, &only_new);
    ran.expect_exit(0);
    assert!(
        comment.contains("**Failures: 0 new, 1 known and 1 flaky.**"),
        "{comment}"
    );
    history.run(TRUSTED, &[]).0.expect_exit(1);
    let (ran, _) = history.run(TRUSTED, &["--fail-on=new", "--title=Debug"]);
    assert!(
        ran.expect_exit(1)
            .stderr
            .contains("there is no baseline, so every failure is new")
    );

    history.commit("old", "I broke it further");
    let (ran, comment) = history.run(TRUSTED, &only_new);
    ran.expect_exit(1);
    assert_mark(
        &comment,
        "old",
        "new: it fails in another way on the base branch",
    );

    let header = format!("Authorization: Bearer {TRUSTED}\r\n");
    let seen: Value =
        serde_json::from_str(&get(&history.0.web_url, "/api/fleet", &header).1).unwrap();
    let flaky = &seen["flaky"][0];
    assert_eq!(flaky["name"], "demo :: racy.test");
    assert_eq!([&flaky["flaky_runs"], &flaky["runs"]], [1, 5]);
    assert!(flaky["log"].as_str().unwrap().contains("error: a race"));
}
