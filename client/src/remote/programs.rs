//! The files that a program needs before it can start.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use floodlit_proto::text;
use floodlit_worker::loader_of;

/// Linux reads no more of a script's first line.
const FIRST_LINE_BYTES: u64 = 256;

pub(crate) enum Start {
    /// The words after `#!`.
    Script(Vec<String>),
    /// `None` for a static program.
    Binary(Option<Linked>),
}

pub(crate) struct Linked {
    pub loader: PathBuf,
    /// Each by the name that was asked for, and where the loader finds it.
    pub libraries: Vec<(String, PathBuf)>,
}

/// `None` if it is no program.
pub(crate) fn start_of(program: &Path, library_path: Option<&str>) -> Option<Start> {
    let file = File::open(program).ok()?;
    let mut first = Vec::new();
    (&file)
        .take(FIRST_LINE_BYTES)
        .read_to_end(&mut first)
        .ok()?;
    if let Some(rest) = first.strip_prefix(b"#!") {
        let rest = text::from_bytes(rest);
        let words = rest.lines().next()?.split_whitespace();
        return Some(Start::Script(words.map(str::to_owned).collect()));
    }
    let linked = |loader: PathBuf| Linked {
        libraries: ask_loader(&loader, program, library_path).unwrap_or_default(),
        loader,
    };
    (first.starts_with(b"\x7fELF")).then(|| Start::Binary(loader_of(&file).map(linked)))
}

fn ask_loader(
    loader: &Path,
    program: &Path,
    library_path: Option<&str>,
) -> Option<Vec<(String, PathBuf)>> {
    // A test's input may name any program as its loader.
    let name = loader.file_name()?.to_str()?;
    if !loader.is_absolute() || !name.starts_with("ld") || !name.contains(".so") {
        return None;
    }
    let mut command = Command::new(loader);
    command.arg("--list").arg(program).env_clear();
    command.envs(library_path.map(|path| ("LD_LIBRARY_PATH", text::to_os(path))));
    let output = command.stdin(Stdio::null()).output().ok()?;
    Some(parse_list(&text::from_bytes(&output.stdout)))
}

/// Lines are `NAME => PATH (ADDRESS)`, or `PATH (ADDRESS)`.
fn parse_list(list: &str) -> Vec<(String, PathBuf)> {
    let library = |line: &str| {
        let (line, _) = line.trim_start().rsplit_once(" (0x")?;
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        (path.starts_with('/')).then(|| (name.to_owned(), text::to_path(path)))
    };
    list.lines().filter_map(library).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_libraries_that_were_found_are_listed() {
        let list = "\tlinux-vdso.so.1 (0x7f00)\n\tliba.so => /my libs/liba.so (0x7f01)\n\
                    \tlibb.so => not found\n\t/lib64/ld.so (0x7f02)\n";
        let expected = [
            ("liba.so", "/my libs/liba.so"),
            ("/lib64/ld.so", "/lib64/ld.so"),
        ];
        let expected = expected.map(|(name, path)| (name.to_owned(), PathBuf::from(path)));
        assert_eq!(parse_list(list), expected);
    }
}
