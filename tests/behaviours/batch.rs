//! The files of some cases, and the runs of lit and floodlit on them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::case::Case;
use crate::change::Change::{self, Folder, Install, Write};
use crate::change::remove;
use crate::fleet::{Fleet, Process, worker_words};
use crate::support::{BASH, FLOODLIT, Project, Ran, real_lit};

/// Cases mostly wait for processes, so this many run at once on any machine.
const SLOTS: &str = "-j6";

/// The folder of the tests that warm the slow tools. It sorts before the cases.
const WARM_UP: &str = "a-warm-up";

const CONFIG: &str = "
config.substitutions.append(('%{in}', '%S/Inputs'))
config.substitutions.append(('%{bin}', os.path.join(root, 'bin')))
";

/// The files in `bin` that constructors read, before and after the edits.
const SHARED_FILES: [(Change, Change); 5] = [
    (Write("setting", "0"), Write("setting", "1")),
    (Folder("plugins"), Write("plugins/new", "")),
    (Write("no-flag", ""), Write("flag", "")),
    (
        Install("plugin.so", "lib1.so"),
        Install("plugin.so", "lib0.so"),
    ),
    (
        Install("libvalue.so", "lib0.so"),
        Install("libvalue.so", "lib1.so"),
    ),
];

pub struct Batch<'a> {
    cases: &'a [Case],
    built: PathBuf,
    _worker: Process,
    fleet: Fleet,
}

/// Which tests a run takes, and what its runner inherits.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub cases: &'a [&'a Case],
    /// A step of `act`, done before the runner starts.
    pub inherited: Option<&'a str>,
    /// Whether floodlit first runs the tests that warm the slow tools.
    pub warms_up: bool,
}

impl<'a> Selection<'a> {
    pub fn of(cases: &'a [&'a Case]) -> Selection<'a> {
        Selection {
            cases,
            inherited: None,
            warms_up: false,
        }
    }

    pub fn after_warm_up(self) -> Selection<'a> {
        Selection {
            warms_up: true,
            ..self
        }
    }
}

impl<'a> Batch<'a> {
    pub fn new(tools: &Project, cases: &'a [Case]) -> Batch<'a> {
        let fleet = Fleet::start_in(Project::with_config(CONFIG), &[]);
        let mut command = fleet.project.command(FLOODLIT);
        let words = worker_words(&fleet.url, "worker");
        command.args(words.map(|word| if word == "-j1" { SLOTS } else { word }));
        let batch = Batch {
            cases,
            built: tools.path("built"),
            _worker: fleet.join("worker", &mut command),
            fleet,
        };
        let project = batch.project();
        for tool in ["bin/act", "bin/not", "bin/slow"] {
            fs::copy(tools.path(tool), project.path(tool)).unwrap();
        }
        batch.apply(&SHARED_FILES.map(|it| it.0), &project.path("bin"));
        let bash = format!("import lit.formats{BASH}");
        project.write("suite/bash/lit.local.cfg", bash);
        for case in cases {
            batch.write_test(case, &case.lines);
            project.test(&neighbour(case), &[":"]);
            fs::create_dir(batch.inputs(case)).unwrap();
            batch.apply(&case.setup, &batch.inputs(case));
        }
        batch.add_slow_tools();
        batch
    }

    fn project(&self) -> &Project {
        &self.fleet.project
    }

    fn inputs(&self, case: &Case) -> PathBuf {
        let folder = format!("suite/{}/Inputs", case.folder());
        self.project().path(&folder)
    }

    fn apply(&self, changes: &[Change], folder: &Path) {
        for change in changes {
            change.apply(folder, &self.built);
        }
    }

    pub fn write_test(&self, case: &Case, lines: &[impl AsRef<str>]) {
        let folder = self.project().path("out").join(case.folder());
        let expand = |line: &str| line.replace("%{cwd}", folder.to_str().unwrap());
        let lines: Vec<_> = lines.iter().map(|line| expand(line.as_ref())).collect();
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        self.project().test(&case.name(), &lines);
    }

    /// A tool is warmed on its third use, so each gets three tests that sort before the cases.
    fn add_slow_tools(&self) {
        let mut uses = BTreeSet::new();
        for case in self.cases {
            uses.extend(case.slow_tools.iter().map(|tool| (case.shell(), tool)));
        }
        for (index, (shell, tool)) in uses.into_iter().enumerate() {
            let link = self.project().path("bin").join(tool);
            if !link.exists() {
                symlink("slow", link).unwrap();
            }
            for round in 0..3 {
                let name = format!("{shell}/{WARM_UP}/{round}-{index}");
                // The plain tool is also warmed for a test's second command.
                let line = format!("%{{bin}}/{tool}");
                let count = if tool == "slow" { 2 } else { 1 };
                self.project().test(&name, &vec![&*line; count]);
            }
        }
    }

    pub fn edit(&self) {
        self.apply(&SHARED_FILES.map(|it| it.1), &self.project().path("bin"));
        for case in self.cases {
            self.apply(&case.edits, &self.inputs(case));
        }
    }

    pub fn lit(&self, selection: Selection) -> Ran {
        let mut command = self.runner(selection.inherited);
        command.arg(real_lit()).arg(SLOTS);
        self.run(command, selection)
    }

    /// `cache` names the folder for passes and history, which no other mode shares.
    pub fn floodlit(&self, selection: Selection, cache: &str, flags: &[&str]) -> Ran {
        let mut command = self.runner(selection.inherited);
        command.arg(std::ffi::OsString::from(FLOODLIT));
        command.args(["run", "--lit"]).arg(real_lit());
        command
            .arg(format!("--cache-dir=cache/{cache}"))
            .args(flags);
        // The limit only turns a hang into a verdict.
        command.arg("--timeout=30");
        if selection.warms_up {
            let folders = ["bash", "internal"].map(|shell| format!("suite/{shell}/{WARM_UP}"));
            command.args(folders.iter().filter(|it| self.project().path(it).exists()));
        }
        let neighbours = selection.cases.iter().filter(|_| selection.warms_up);
        command.args(neighbours.map(|case| format!("suite/{}.test", neighbour(case))));
        if !flags.iter().any(|flag| flag.starts_with("-j")) {
            command.arg(SLOTS);
        }
        self.run(command, selection)
    }

    pub fn remote(&self, selection: Selection) -> Ran {
        self.floodlit(selection, "remote", &["--coordinator", &self.fleet.url])
    }

    fn runner(&self, inherited: Option<&str>) -> Command {
        let mut command = self.project().command("timeout");
        command.args(["--kill-after=10", "900", "bin/act"]);
        command.args(inherited).arg("exec");
        command
    }

    fn run(&self, mut command: Command, selection: Selection) -> Ran {
        // Every run starts without what earlier ones made.
        remove(&self.project().path("out"));
        command.args(["--order=lexical", "--skip-test-time-recording"]);
        let path = |case: &&Case| format!("suite/{}.test", case.name());
        command.args(selection.cases.iter().map(path));
        Ran::with_results(&mut command)
    }
}

/// A test that passes just before the case. Half the cases fail, and while failures lead, tests
/// start without the shortcuts that are to be tested.
fn neighbour(case: &Case) -> String {
    format!("{}-neighbour/it", case.folder())
}

impl Drop for Batch<'_> {
    /// Some cases make folders that an ordinary user cannot simply remove.
    fn drop(&mut self) {
        remove(&self.project().path("suite"));
        remove(&self.project().path("out"));
    }
}
