//! Suites in temporary folders, and the real lits that read them.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use floodlit_lit_compat::{Discovery, LoadOptions, Plan, Test, find_tests};
use floodlit_proto::Job;

pub const NEWEST: &str = "FLOODLIT_TEST_LIT";
pub const OLDEST: &str = "FLOODLIT_TEST_LIT18";
pub const CONFIG: &str = "import lit.formats\nconfig.name = 'demo'\nconfig.suffixes = ['.t']\n\
    config.test_format = lit.formats.ShTest()\n";

pub fn lit(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} must name lit's script; scripts/test sets it"))
        .into()
}

/// The Python of the virtual environment that a lit is in.
pub fn python(variable: &str) -> Command {
    Command::new(lit(variable).with_file_name("python"))
}

pub struct Folder {
    pub root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Folder {
    pub fn new() -> Self {
        let guard = tempfile::Builder::new().prefix("a é ").tempdir().unwrap();
        Self {
            root: floodlit_lit_compat::python_text::real_path(guard.path()),
            _guard: guard,
        }
    }

    /// A suite whose config ends with `more`.
    pub fn suite(more: &str) -> Self {
        let folder = Self::new();
        folder.write("lit.cfg.py", format!("{CONFIG}{more}\n"));
        folder
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn options(&self, variable: &str) -> LoadOptions {
        let inputs = vec![self.root.clone()];
        LoadOptions {
            inputs,
            lit: Some(lit(variable)),
            ..LoadOptions::default()
        }
    }

    pub fn load(&self, variable: &str) -> Discovery {
        load(&self.options(variable))
    }
}

pub fn load(options: &LoadOptions) -> Discovery {
    let mut discovery = find_tests(options).unwrap();
    discovery.tests.sort_by_key(Test::full_name);
    discovery
}

pub fn job(test: &Test) -> Job {
    match test.plan() {
        Plan::Run { job, .. } => job,
        other => panic!("{test:?} does not run: {other:?}"),
    }
}
