//! A project with its own copy of lit 23, which a test can edit.

use std::fs;

use crate::support::{Project, Ran, real_lit};

pub struct Copy {
    pub project: Project,
}

impl Copy {
    /// `config` is added to the suite's. The suite has the test `bystander`, which uses nothing
    /// but a command.
    pub fn new(config: &str) -> Copy {
        let project = Project::with_config(config);
        let bin = real_lit().parent().unwrap().to_owned();
        let version = fs::read_dir(bin.join("../lib")).unwrap().next().unwrap();
        let package = version.unwrap().path().join("site-packages/lit");
        project.write("copy/lit.py", fs::read(real_lit()).unwrap());
        project.set_mode("copy/lit.py", 0o755);
        // With the times kept, Python need not compile the files again.
        let mut cp = project.command("cp");
        Ran::of(cp.arg("-a").arg(package).arg("copy/lit")).expect_exit(0);
        project.script("bin/exits", "exit $1");
        project.script("bin/dies", "kill -KILL $$");
        project.script("bin/parent", "read name < /proc/$PPID/comm; echo $name");
        project.test("bystander", &["parent"]);
        Copy { project }
    }

    /// Replaces the first occurrence of `old`.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let path = format!("copy/lit/{file}");
        let source = self.project.read(&path);
        assert!(source.contains(old), "{file} has no {old}");
        self.project.write(&path, source.replacen(old, new, 1));
    }

    pub fn run_lit(&self) -> Ran {
        let mut lit = self.project.command(self.project.path("copy/lit.py"));
        Ran::with_results(lit.args(["suite", "-j1"]))
    }

    pub fn run(&self, flags: &[&str]) -> Ran {
        let flags = [&["--lit=copy/lit.py", "-j1"], flags].concat();
        self.project.run(&flags)
    }

    /// The files in which the probes' answers are kept.
    pub fn answers(&self) -> Vec<std::path::PathBuf> {
        let entries = fs::read_dir(self.project.path("cache/lits")).into_iter();
        entries.flatten().map(|it| it.unwrap().path()).collect()
    }
}

/// For a test that runs `parent`.
pub fn ran_in_python(ran: &Ran, test: &str) -> bool {
    let output = &ran.test(test).output;
    assert!(output.contains("command stdout"), "{output}");
    output.contains("| python") || output.contains("| lit")
}
