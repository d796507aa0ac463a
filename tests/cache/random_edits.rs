//! After any edit, a run with the cache gives the verdicts of a plain run.
//!
//! `FLOODLIT_TEST_STEPS` and `FLOODLIT_TEST_SEED` make it longer, or different.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use fastrand::Rng;

use crate::support::{Project, Ran};

/// Each can pass and can fail. `%{data}` is the folder that is edited.
const TESTS: [(&str, &str); 22] = [
    ("reads", "grep -q good %{data}/a/x"),
    ("reads-large", "grep -q good %{data}/large"),
    ("builtin-reads", "cat %{data}/a/y | grep -q good"),
    ("redirects", "grep -q good < %{data}/b/x"),
    ("compares", "diff %{data}/a/x %{data}/b/x"),
    ("expects-absence", "not cat %{data}/b/y"),
    ("follows-file-link", "grep -q good %{data}/file-link"),
    (
        "follows-folder-link",
        "grep -q good %{data}/folder-link/../folder-link/x",
    ),
    ("reads-link", "readlink %{data}/file-link | grep -q a/"),
    ("lists", "ls %{data}/a | grep y"),
    ("globs", "echo %{data}/b/* | grep b/x"),
    ("tests-mode", "test -x %{data}/a/x"),
    ("tests-size", "test -s %{data}/a/y"),
    ("names-error", "not head %{data}/c/x 2>&1 | grep -q such"),
    ("reads-below", "grep -q good %{data}/c/x"),
    ("walks", "not grep -rq evil %{data}/a"),
    (
        "links-to-scratch",
        "ln -s %{data}/b %t && grep -q good %t/../a/y",
    ),
    ("was-edited", "grep ^good %s"),
    ("finds-tool", "tool"),
    (
        "shell-finds-tool",
        "sh -c 'cd %{data}/b && tool && test -e y'",
    ),
    ("reads-variable", "sh -c 'test $MOOD%world = good'"),
    ("uses-config", "test %word = good"),
];

/// A pass that a step leaves alone waits for a later one, with more edits behind it.
const TESTS_IN_A_STEP: usize = 3;

/// Separate projects take their steps together, since starting a run costs more than a step.
const WORLDS: usize = 8;

const FILES: [&str; 4] = ["data/a/x", "data/a/y", "data/b/x", "data/b/y"];
const TOOLS: [&str; 2] = ["bin/tool", "later-bin/tool"];

struct World {
    project: Project,
    random: Rng,
    mood: &'static str,
    number: usize,
}

impl World {
    fn new(number: usize, seed: u64) -> World {
        let world = World {
            project: Project::new(),
            random: Rng::with_seed(seed),
            mood: "good",
            number,
        };
        world.configure("good");
        for file in FILES {
            world.overwrite(file, "good".into());
        }
        for (name, command) in TESTS {
            world.overwrite(&world.test_file(name), format!("RUN: {command}\n"));
        }
        world
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn word(&mut self) -> &'static str {
        self.pick(&["good", "evil"])
    }

    /// In place, and with the modification time put back.
    fn overwrite(&self, name: &str, content: String) {
        let before = fs::metadata(self.project.path(name));
        let path = self.project.write(name, content);
        if let Ok(before) = before {
            let file = File::open(path).unwrap();
            file.set_modified(before.modified().unwrap()).unwrap();
        }
    }

    fn remove(&self, name: &str) {
        if self.project.path(name).symlink_metadata().is_ok() {
            fs::remove_file(self.project.path(name)).unwrap();
        }
    }

    fn link(&mut self, name: &str, targets: &[&'static str]) {
        self.remove(name);
        symlink(self.pick(targets), self.project.path(name)).unwrap();
    }

    fn configure(&self, word: &str) {
        let (root, number) = (self.project.root().display(), self.number);
        let settings = format!(
            "[suite]
             suffixes = ['.test']
             exec_root = '../out'
             pass_environment = ['MOOD{number}']
             environment = {{ PATH = '{root}/bin:{root}/later-bin:/usr/bin:/bin' }}
             substitutions = {{ '%world' = '{number}', '%word' = '{word}', '%{{data}}' = '{root}/data' }}"
        );
        self.project.write("edited/floodlit.toml", settings);
    }

    /// Makes `data/c` a folder, a file, a link or nothing.
    fn change_kind(&mut self, word: &str) {
        let _ = fs::remove_dir_all(self.project.path("data/c"));
        self.remove("data/c");
        match self.random.u8(..4) {
            0 => self.overwrite("data/c/x", word.into()),
            1 => self.overwrite("data/c", word.into()),
            2 => self.link("data/c", &["a", "b", "c"]),
            _ => {}
        }
    }

    fn edit(&mut self) {
        let (file, tool, word) = (self.pick(&FILES), self.pick(&TOOLS), self.word());
        match self.random.u8(..17) {
            0..3 => self.overwrite(file, word.into()),
            3 => self.overwrite(file, String::new()),
            4 => self.remove(file),
            5 => self.overwrite("data/large", word.repeat(50_000)),
            6 => self.link("data/file-link", &["a/x", "b/x", "b/y"]),
            7 => self.link("data/folder-link", &["a", "b", "nowhere"]),
            8 => {
                let mode = if self.random.bool() { 0o755 } else { 0o644 };
                let name = self.pick(&[FILES[0], FILES[0], tool]);
                if self.project.path(name).exists() {
                    self.project.set_mode(name, mode);
                }
            }
            9 => {
                self.overwrite(tool, format!("#!/bin/sh\ntest {word} = good\n"));
                self.project.set_mode(tool, 0o755);
            }
            10 => self.remove(tool),
            11 => self.mood = word,
            12 => self.configure(word),
            13 => {
                let path = |name| self.project.path(&format!("data/{name}"));
                for (from, to) in [("a", "moving"), ("b", "a"), ("moving", "b")] {
                    fs::rename(path(from), path(to)).unwrap();
                }
            }
            14 | 15 => self.change_kind(word),
            _ => {
                let test = format!("RUN: grep ^good %s\n{word}\n");
                self.overwrite(&self.test_file("was-edited"), test);
            }
        }
    }

    fn test_file(&self, name: &str) -> String {
        format!("edited/{name}.{}.test", self.number)
    }

    /// Makes a few edits, and returns the tests to compare.
    fn step(&mut self) -> Vec<PathBuf> {
        for _ in 0..self.random.u8(1..4) {
            self.edit();
        }
        let chosen = self.random.choose_multiple(TESTS, TESTS_IN_A_STEP);
        let path = |(name, _): &(&str, _)| self.project.path(&self.test_file(name));
        chosen.iter().map(path).collect()
    }
}

fn run(worlds: &[World], tests: &[PathBuf], flags: &[&str]) -> Ran {
    let mut command = worlds[0].project.floodlit();
    command.envs(
        worlds
            .iter()
            .map(|it| (format!("MOOD{}", it.number), it.mood)),
    );
    Ran::with_results(command.arg("-j1").args(tests).args(flags))
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn cached_verdicts_equal_plain_ones() {
    let steps = setting("FLOODLIT_TEST_STEPS", 400);
    let seed = setting("FLOODLIT_TEST_SEED", 1);
    let mut seeds = Rng::with_seed(seed);
    let worlds = (0..WORLDS).map(|number| World::new(number, seeds.u64(..)));
    let mut worlds: Vec<_> = worlds.collect();

    let (mut hits, mut passes) = (0, 0);
    let mut were_cached = BTreeSet::new();
    let mut failed_after_a_hit = BTreeSet::new();
    for step in (0..steps).step_by(WORLDS) {
        let chosen: Vec<_> = worlds.iter_mut().flat_map(World::step).collect();
        let (cached, plain) = (
            run(&worlds, &chosen, &[]),
            run(&worlds, &chosen, &["--plain"]),
        );
        assert_eq!(plain.tests.len(), chosen.len(), "{plain:?}");
        assert_eq!(cached.codes(), plain.codes(), "seed {seed}, step {step}");
        for (name, test) in cached.tests {
            passes += u64::from(test.code == "PASS");
            hits += u64::from(test.cached);
            if test.cached {
                were_cached.insert(name);
            } else if test.code == "FAIL" && were_cached.contains(&name) {
                failed_after_a_hit.insert(name.split('.').next().unwrap().to_owned());
            }
        }
    }
    let turned = failed_after_a_hit.len();
    println!("{steps} steps, {hits} hits in {passes} passes, {turned} tests failed after a hit");
    // Otherwise the comparison proves little.
    assert!(hits * 4 > passes, "{hits} hits in {passes} passes");
    assert!(turned > TESTS.len() / 2, "{failed_after_a_hit:?}");
}
