//! Whether the failures are explained after a run, and with which commands.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use floodlit_client::Selection;
use floodlit_proto::text;
use floodlit_report::console::write_digest;
use floodlit_report::{PageOptions, Run};

use crate::flags::Flags;

pub struct Digest {
    options: PageOptions,
    /// The current folder, from which every path is given.
    folder: PathBuf,
}

impl Digest {
    pub fn if_wanted(flags: &Flags, selection: &Selection) -> Option<Digest> {
        let by_default = || io::stdout().is_terminal() && !flags.output.console.terse_summary;
        if !flags.output.digest.unwrap_or_else(by_default) {
            return None;
        }
        let folder = std::env::current_dir().unwrap_or_default();
        let options = PageOptions {
            run_command: run_command(flags, &folder),
            suite_folders: suite_folders(selection, &folder),
            ..PageOptions::default()
        };
        Some(Digest { options, folder })
    }

    pub fn write(&self, out: &mut dyn Write, run: Run) -> io::Result<()> {
        write_digest(out, run, &self.options, &self.folder)
    }
}

/// With the flags that say how the configs are read.
fn run_command(flags: &Flags, folder: &Path) -> Option<String> {
    let options = flags.load_options();
    let lit = options.lit.iter().map(|it| ("--lit", text::from_os(it)));
    let path = options.path.iter().map(|it| ("--path", shown(it, folder)));
    let prefix = (options.config_prefix.iter()).map(|it| ("--config-prefix", it.clone()));
    let params = options.params.iter().map(|it| ("--param", it.clone()));
    let mut words = vec!["floodlit".to_owned(), "-v".to_owned()];
    for (flag, value) in lit.chain(path).chain(prefix).chain(params) {
        words.extend([flag.to_owned(), text::display(&value).into_owned()]);
    }
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

/// By suite id, where its first config is. A test's own path may lead to no site config.
fn suite_folders(selection: &Selection, folder: &Path) -> HashMap<usize, String> {
    let mut folders = HashMap::new();
    for test in selection.tests().filter(|test| !test.is_gtest_shard()) {
        if let Some(suite) = test.config_files().first().and_then(|it| it.parent()) {
            (folders.entry(test.suite().id)).or_insert_with(|| shown(suite, folder));
        }
    }
    folders
}

fn shown(path: &Path, folder: &Path) -> String {
    match path.strip_prefix(folder).unwrap_or(path).to_string_lossy() {
        here if here.is_empty() => ".".to_owned(),
        path => path.replace(MAIN_SEPARATOR, "/"),
    }
}
