//! A project under git.

use std::ops::Deref;
use std::process::Command;

use crate::support::{Project, Ran};

pub struct Checkout(pub Project);

impl Deref for Checkout {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Checkout {
    /// With a passing test for each name, and nothing committed.
    pub fn with_tests(names: &[&str]) -> Checkout {
        let checkout = Checkout(Project::new());
        for name in names {
            checkout.test(name, &["true"]);
        }
        checkout.write(".gitignore", "/out\n/bin\n");
        checkout.git(&["init", "-q", "-b", "main"]);
        checkout
    }

    /// Commits everything to `main`, and starts a branch there.
    pub fn branch_off(&self) {
        self.commit("Start");
        self.git(&["checkout", "-q", "-b", "topic"]);
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "--all", "--", ".", ":!cache"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
    }

    /// Undoes what is not committed.
    pub fn reset(&self) {
        self.git(&["reset", "-q", "--hard"]);
        self.git(&["clean", "-qfd", "-e", "/cache"]);
    }

    pub fn edit(&self, path: &str) {
        let old = std::fs::read(self.path(path)).unwrap_or_default();
        self.write(path, [&old[..], b"# edited\n"].concat());
    }

    pub fn git(&self, words: &[&str]) {
        let identity = [
            "-c",
            "user.name=Test Author",
            "-c",
            "user.email=a@example.invalid",
        ];
        let git = &mut self.isolated(self.command("git"));
        Ran::of(git.args(identity).args(words)).expect_exit(0);
    }

    pub fn call(&self, words: &[&str]) -> Ran {
        Ran::of(self.isolated(self.floodlit()).args(words))
    }

    /// From the user's git settings, and from any repository around the temporary folder.
    pub fn isolated(&self, mut command: Command) -> Command {
        command.env("GIT_CONFIG_GLOBAL", self.path("no-settings"));
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_CEILING_DIRECTORIES", self.root().parent().unwrap());
        command.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        command
    }

    pub fn list(&self) -> Ran {
        self.call(&["list", "suite", "--changed"])
    }

    #[track_caller]
    pub fn selected(&self) -> Vec<String> {
        names(&self.list())
    }
}

/// What `list` printed, less the suite and `.test`.
#[track_caller]
pub fn names(listed: &Ran) -> Vec<String> {
    let lines = listed.expect_exit(0).stdout.lines();
    let paths = lines.map(|line| line.split_once(" :: ").unwrap().1);
    paths
        .map(|it| it.trim_end_matches(".test").to_owned())
        .collect()
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}
