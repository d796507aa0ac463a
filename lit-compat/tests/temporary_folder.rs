//! The temporary folder is the one that Python's `tempfile` chooses.
#![cfg(unix)]

mod common;

use std::path::Path;
use std::process::Command;

use common::{Folder, NEWEST, load, python};
use floodlit_lit_compat::LoadOptions;

#[test]
fn a_config_can_choose_the_folder() {
    for choice in [
        "os.environ['TMPDIR'] = chosen",
        "os.environ.update(TMPDIR=chosen + '/gone', TEMP=chosen)",
        "tempfile.tempdir = chosen",
    ] {
        let folder = Folder::suite(&format!(
            "import os, tempfile\nchosen = os.path.dirname(__file__)\n{choice}"
        ));
        folder.write("a.t", "RUN: true");
        assert_eq!(
            folder.load(NEWEST).temporary_folder(),
            Some(&*folder.root),
            "{choice}"
        );
    }
}

/// Each environment needs a process of its own, so this test starts itself again.
#[test]
fn a_described_suite_gets_the_folder_that_python_chooses() {
    if let Some(expected) = std::env::var_os("PYTHON_CHOSE") {
        let options = LoadOptions {
            inputs: vec![".".into()],
            ..LoadOptions::default()
        };
        assert_eq!(
            load(&options).temporary_folder(),
            Some(Path::new(&expected))
        );
        return;
    }
    let folder = Folder::new();
    folder.write("floodlit.toml", "[suite]\nsuffixes = ['.t']");
    folder.write("one/file", "");
    folder.write("two/file", "");
    for values in [
        ["one", "two", "two"],
        ["", "two", "one"],
        ["gone", "one/file", "./two/"],
        ["gone", "", ""],
    ] {
        let run = |command: &mut Command| {
            command.envs(["TMPDIR", "TEMP", "TMP"].into_iter().zip(values));
            let output = command.current_dir(&folder.root).output().unwrap();
            assert!(output.status.success(), "{values:?}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let chosen =
            run(python(NEWEST).args(["-c", "import tempfile; print(tempfile.gettempdir())"]));
        let mut again = Command::new(std::env::current_exe().unwrap());
        again
            .arg("a_described_suite")
            .env("PYTHON_CHOSE", chosen.trim_end());
        assert!(run(&mut again).contains("1 passed"));
    }
}
