//! Fixtures for tests of the binary: a suite in a temporary folder, a run of it, and its results.
//!
//! A test crate takes them with `#[path = "../support/mod.rs"] mod support;`.

// Each test crate uses its own part of this module.
#![allow(dead_code)]

#[cfg(unix)]
pub mod browser;
pub mod link;
#[cfg(unix)]
pub mod terminal;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const FLOODLIT: &str = env!("CARGO_BIN_EXE_floodlit");

/// A program that `scripts/test` installs and names in `variable`.
pub fn required_program(variable: &str) -> PathBuf {
    match std::env::var_os(variable) {
        Some(path) => path.into(),
        None => panic!("{variable} is not set: run the tests with scripts/test"),
    }
}

pub fn real_lit() -> PathBuf {
    required_program("FLOODLIT_TEST_LIT")
}

pub fn real_filecheck() -> PathBuf {
    required_program("FLOODLIT_TEST_FILECHECK")
}

/// A folder with the suite in `suite/`, its output in `out/`, tools in `bin/` (first on the tests'
/// `PATH`) and a cache of its own in `cache/`. Tests end in `.test`, and the suite is named `demo`.
pub struct Project {
    root: PathBuf,
    _folder: TempDir,
}

impl Project {
    pub fn new() -> Project {
        Project::with_config("")
    }

    /// `extra` is Python, added to the end of `suite/lit.cfg.py`.
    pub fn with_config(extra: &str) -> Project {
        let folder = tempfile::Builder::new().prefix("floodlit-test-").tempdir();
        let folder = folder.unwrap();
        let root = if cfg!(windows) {
            folder.path().to_owned()
        } else {
            folder.path().canonicalize().unwrap()
        };
        let project = Project {
            root,
            _folder: folder,
        };
        fs::create_dir(project.path("bin")).unwrap();
        project.configure(extra);
        project
    }

    /// Writes the config again, with another ending.
    pub fn configure(&self, extra: &str) {
        let config = "\
import os
import lit.formats
root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
config.name = 'demo'
config.suffixes = ['.test']
config.excludes = ['Inputs']
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.join(root, 'suite')
config.test_exec_root = os.path.join(root, 'out')
config.environment['PATH'] = os.path.join(root, 'bin') + os.pathsep + config.environment['PATH']
config.substitutions.append(('%{root}', root))
";
        self.write("suite/lit.cfg.py", format!("{config}{extra}\n"));
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap()).into_owned()
    }

    /// Writes `suite/NAME.test` with a RUN line for each command.
    pub fn test(&self, name: &str, commands: &[&str]) -> PathBuf {
        let lines: String = commands.iter().map(|run| format!("RUN: {run}\n")).collect();
        self.write(&format!("suite/{name}.test"), lines)
    }

    /// Writes a shell script that can be run.
    #[cfg(unix)]
    pub fn script(&self, relative: &str, body: &str) -> PathBuf {
        let path = self.write(relative, format!("#!/bin/sh\n{body}\n"));
        self.set_mode(relative, 0o755);
        path
    }

    /// Builds a program or a library from C.
    pub fn compile(&self, relative: &str, source: &str, flags: &[&str]) {
        let mut cc = self.command("cc");
        cc.arg(self.write("source.c", source));
        Ran::of(cc.arg("-o").arg(self.path(relative)).args(flags)).expect_exit(0);
    }

    #[cfg(unix)]
    pub fn set_mode(&self, relative: &str, mode: u32) {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
        fs::set_permissions(self.path(relative), permissions).unwrap();
    }

    /// Sets the time of a file or folder, in seconds since the Unix epoch.
    pub fn set_time(&self, relative: &str, seconds: u64) {
        let time = std::time::UNIX_EPOCH + Duration::from_secs(seconds);
        let file = fs::File::open(self.path(relative)).unwrap();
        file.set_modified(time).unwrap();
    }

    /// The binary, in the project's folder, with its cache, lit 23, and none of the caller's
    /// settings for lit or floodlit.
    pub fn floodlit(&self) -> Command {
        self.with_settings(self.command(FLOODLIT))
    }

    /// As [`Project::floodlit`], from a shell that has run `setup`, such as `ulimit -n 64`.
    pub fn floodlit_after(&self, setup: &str) -> Command {
        self.floodlit_under(&["sh", "-c", &format!("{setup} && exec \"$@\""), "sh"])
    }

    /// As [`Project::floodlit`], started by the program that `words` name.
    pub fn floodlit_under(&self, words: &[&str]) -> Command {
        let mut command = self.with_settings(self.command(words[0]));
        command.args(&words[1..]).arg(FLOODLIT);
        command
    }

    fn with_settings(&self, mut command: Command) -> Command {
        command.env("FLOODLIT_CACHE_DIR", self.path("cache"));
        command.env("FLOODLIT_LIT", real_lit());
        command
    }

    /// Any program, set up as [`Project::floodlit`] is.
    pub fn command(&self, program: impl Into<OsString>) -> Command {
        let mut command = Command::new(program.into());
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if ["LIT_", "FLOODLIT_", "FILECHECK_", "GITHUB_"]
                .iter()
                .any(|prefix| text.starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.root).stdin(Stdio::null());
        command
    }

    /// Runs the whole suite with `flags`.
    pub fn run(&self, flags: &[&str]) -> Ran {
        Ran::with_results(self.floodlit().arg("suite").args(flags))
    }

    /// Runs the binary with just these words. The result has no `tests`.
    pub fn call(&self, words: &[&str]) -> Ran {
        Ran::of(self.floodlit().args(words))
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Ran {
    /// `None` after a signal.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// From `-o`, by path in the suite, less any `.test`.
    pub tests: BTreeMap<String, TestResult>,
}

#[derive(Clone, Debug)]
pub struct TestResult {
    pub code: String,
    pub output: String,
    pub cached: bool,
    pub by_function: bool,
    pub worker: String,
    pub shortcuts: Vec<String>,
}

impl TestResult {
    pub fn used(&self, shortcut: &str) -> bool {
        self.shortcuts.iter().any(|name| name == shortcut)
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        Ran::from_output(command.output().unwrap())
    }

    pub fn from_output(output: Output) -> Ran {
        Ran {
            exit_code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            tests: BTreeMap::new(),
        }
    }

    /// Runs floodlit or lit with `-o` added, and reads that file.
    pub fn with_results(command: &mut Command) -> Ran {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("results.json");
        let mut ran = Ran::of(command.arg("-o").arg(&file));
        if file.exists() {
            ran.tests = read_results(&file);
        }
        ran
    }

    #[track_caller]
    pub fn expect_exit(&self, code: i32) -> &Ran {
        let (stdout, stderr) = (&self.stdout, &self.stderr);
        assert_eq!(self.exit_code, Some(code), "\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn test(&self, name: &str) -> &TestResult {
        match self.tests.get(name) {
            Some(test) => test,
            None => panic!("no result for {name}:\n{}\n{}", self.stdout, self.stderr),
        }
    }

    pub fn codes(&self) -> BTreeMap<&str, &str> {
        let tests = self.tests.iter();
        tests.map(|(name, test)| (&**name, &*test.code)).collect()
    }

    /// The tests that the cache did not serve, sorted.
    pub fn executed(&self) -> Vec<&str> {
        let executed = self.tests.iter().filter(|(_, test)| !test.cached);
        executed.map(|(name, _)| &**name).collect()
    }
}

/// Reads the JSON that `-o` writes.
pub fn read_results(file: &Path) -> BTreeMap<String, TestResult> {
    let document: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut results = BTreeMap::new();
    for test in document["tests"].as_array().unwrap() {
        let full_name = text(&test["name"]);
        let (_, path) = full_name.split_once(" :: ").unwrap();
        let ours = &test["floodlit"];
        let shortcuts = ours["shortcuts"].as_array().into_iter().flatten();
        let result = TestResult {
            code: text(&test["code"]),
            output: text(&test["output"]),
            cached: ours["cached"] == true,
            by_function: ours["by_function"] == true,
            worker: text(&ours["worker"]),
            shortcuts: shortcuts.map(text).collect(),
        };
        let name = path.strip_suffix(".test").unwrap_or(path).to_owned();
        let earlier = results.insert(name, result);
        assert!(earlier.is_none(), "{full_name} is reported twice");
    }
    results
}

/// Polls until `condition` holds. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// An ending for a config, with which its tests run under bash.
pub const BASH: &str = "
import inspect
options = {'execute_external': True}
if 'force_execute_external' in inspect.signature(lit.formats.ShTest).parameters:
    options['force_execute_external'] = True
config.test_format = lit.formats.ShTest(**options)
";

/// C that makes a program slow enough to start that it is worth warming.
pub const SLOW_START: &str = "
#define _GNU_SOURCE
#include <unistd.h>
__attribute__((constructor(101))) static void start_slowly(void) {
  for (int page = 0; page < 800; page++) *(char *)sbrk(4096) = 1;
}
";

/// Whether the process exists, and has not ended.
pub fn is_running(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
