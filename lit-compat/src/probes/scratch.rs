//! The temporary folder in which probes run: their suite, their tools and their files.
//!
//! The tools write what they were given to one file of notes, so a probe needs no more of the
//! shell than it tests. They are all that is on the probes' `PATH`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use floodlit_proto::text;
use tempfile::TempDir;

use crate::python_text::shlex_quote;

pub const TEST_NAME: &str = "probe.x.test";
const CONFIG: &str = include_str!("../../python/probe_config.py");

/// Each has the settings that [`CONFIG`] gives to its name.
const FOLDERS: &str = "plain a@b&c/d.e bash bash-limit bash-no-pipefail limit no-pipefail none only preamble \
    recursion retries unsupported marked-xfail marked-xfail-not marked-unsupported";

const TOOLS: [(&str, &str); 11] = [
    ("note", r#"printf '[%s]' $# "$@" >>"$notes""#),
    (
        "not",
        r#"case $* in *missing) exit 1; esac; printf '[not %s]' "$@" >>"$notes""#,
    ),
    ("echo", r#"printf 'external %s\n' "$*""#),
    ("exits", r#"exit "$1""#),
    ("dies", r#"ulimit -c 0; kill -"$1" $$"#),
    ("say", r#"echo "out$2"; echo "err$2" >&2; exit "${1:-0}""#),
    ("keep", r#"command -p cat >>"$notes""#),
    (
        "flaky",
        r#"n=0; [ -e tries ] && read n <tries; echo $((n + 1)) >tries; [ "$n" -ge "$1" ]"#,
    ),
    (
        "state",
        r#"{ pwd -P; umask; for it in n s v f; do ulimit -$it; done; } >>"$notes""#,
    ),
    // Python adds LC_CTYPE where lit starts a command through it.
    (
        "variables",
        r#"unset TMP TMPDIR TEMP TEMPDIR LC_CTYPE _; export -p >>"$notes""#,
    ),
    (
        "shout",
        r#"printf '\033[31mred\nmore\033[0m\n\033[1mbold\n\377%070000d\n' 0; exit "${1:-0}""#,
    ),
];

/// A probe finds these under `%in`.
const INPUTS: [(&str, &[u8]); 28] = [
    ("a", b"one two\nthree\n"),
    ("same", b"one two\nthree\n"),
    ("other", b"one two\nfour\n"),
    ("upper", b"ONE two\nthree\n"),
    ("wide", b"one \t two\nthree\n"),
    ("joined", b"onetwo\nthree\n"),
    ("trailing", b"one two \nthree\n"),
    ("leading", b" one two\nthree\n"),
    ("blank", b"one two\n\nthree\n"),
    ("swapped", b"three\none two\n"),
    ("longer", b"one two\nthree\nfour\n"),
    ("unended", b"one two\nthree"),
    ("crlf", b"one two\r\nthree\r\n"),
    ("empty", b""),
    ("bytes", b"\0\x01\t\x1f ~\x7f\x80\x89\x8a\xa0\xff\r\n"),
    ("bytes2", b"\0\x01\t\x1f ~\x7f\x80\x89\x8a\xa0\xfe\r\n"),
    ("ten", b"0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n"),
    ("ten2", b"0\n1\n2\n3\n4\nx\n6\n7\n8\n9\n"),
    ("t1/s/f", b"1\n"),
    ("t2/s/f", b"1\n"),
    ("t3/s/f", b"3\n"),
    ("t4/s", b"file\n"),
    ("t5/s", b""),
    ("t6/a", b""),
    ("t6/s/f", b"1\n"),
    ("t7/s/f", b"1\n"),
    ("t7/z", b""),
    ("t8/s/.f", b""),
];

/// A probe that mentions `own` finds these in its working folder, and may change them.
const OWN_FILES: [&str; 6] = ["b.txt", "a.txt", "B.txt", "c.md", ".dot.txt", "sub/x.txt"];
const OWN_LINKS: [(&str, &str); 4] = [
    ("to-sub", "sub"),
    ("to-a", "a.txt"),
    ("dangling", "nowhere"),
    ("tool", "../../../bin/note"),
];

/// By path: the kind and mode, and the content.
pub type Traces = BTreeMap<PathBuf, (String, Vec<u8>)>;

pub struct Scratch {
    root: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("floodlit-").tempdir()?;
        let root = dunce::canonicalize(folder.path())?;
        let notes = shlex_quote(&text::from_os(root.join("notes")));
        for (name, body) in TOOLS {
            let path = root.join("bin").join(name);
            let script = format!("#!/bin/sh\nnotes={notes}\n{body}\n");
            write(&path, &text::to_bytes(&script))?;
            system::make_executable(&path)?;
        }
        for (name, content) in INPUTS {
            write(&root.join("in").join(name), content)?;
        }
        write(&root.join("suite/lit.cfg.py"), CONFIG.as_bytes())?;
        for name in FOLDERS.split(' ') {
            let local = format!("config.adapt(config, '{name}')");
            let folder = root.join("suite").join(name);
            write(&folder.join("lit.local.cfg"), local.as_bytes())?;
            write(&folder.join(TEST_NAME), b"")?;
        }
        // Real paths then differ from the given ones.
        system::link("suite", &root.join("sources"))?;
        Ok(Self {
            root,
            _folder: folder,
        })
    }

    pub fn suite(&self) -> PathBuf {
        self.root.join("suite")
    }

    /// Gives what `run` returned, with the notes and the files that it left.
    pub fn observe<T>(
        &self,
        folder: &str,
        has_own_files: bool,
        run: impl FnOnce() -> T,
    ) -> io::Result<(T, Traces)> {
        let (notes, out) = (self.root.join("notes"), self.root.join("out").join(folder));
        let scratch_files = out.join("Output");
        if !scratch_files.is_dir() {
            fs::create_dir_all(&scratch_files)?;
        }
        if has_own_files {
            let own = out.join("own");
            for name in OWN_FILES {
                write(&own.join(name), name.as_bytes())?;
            }
            for (name, target) in OWN_LINKS {
                system::link(target, &own.join(name))?;
            }
        }
        let returned = run();
        let mut traces = Traces::new();
        for path in [&notes, &out] {
            collect(path, &mut traces)?;
        }
        for path in traces
            .keys()
            .rev()
            .filter(|it| **it != out && **it != scratch_files)
        {
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?;
        }
        // How the external shell gets its script is each runner's own affair.
        traces.retain(|path, _| path.extension().is_none_or(|it| it != "script"));
        Ok((returned, traces))
    }
}

pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    // Truncating a file makes some file systems wait for the disk.
    if fs::remove_file(path).is_err() {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
    }
    fs::write(path, content)
}

fn collect(path: &Path, traces: &mut Traces) -> io::Result<()> {
    let Ok(found) = path.symlink_metadata() else {
        return Ok(());
    };
    let mut content = Vec::new();
    if found.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| collect(&entry?.path(), traces))?;
    } else if found.is_file() {
        content = fs::read(path)?;
    }
    traces.insert(path.into(), (format!("{:?}", found.permissions()), content));
    Ok(())
}

#[cfg(unix)]
mod system {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::path::Path;
    use std::{fs, io};

    pub fn make_executable(path: &Path) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))
    }

    pub fn link(target: &str, path: &Path) -> io::Result<()> {
        symlink(target, path)
    }
}

#[cfg(not(unix))]
mod system {
    use std::io;
    use std::path::Path;

    pub fn make_executable(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &str, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
