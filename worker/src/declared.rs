//! A job's inputs as its commands name them, for platforms that cannot observe.
//!
//! This misses whatever a tool opens without being told to: its libraries, an included file.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use floodlit_proto::{Input, InputSet, Job, Observation, text};
use floodlit_store::{Depth, Files};

use crate::observe::split_inputs;
use crate::shell::which;

/// A named folder counts with all that is in it, up to this many paths for the job.
const MOST_PATHS: usize = 20_000;

pub fn declared_inputs(job: &Job, files: &Files) -> Observation {
    let mut inputs = BTreeMap::new();
    let collected = named_paths(job).try_for_each(|path| collect_tree(path, files, &mut inputs));
    let mut observation = Observation {
        shared: Some(InputSet {
            inputs: inputs.into_values().collect(),
        }),
        incomplete: collected.is_err(),
        uncacheable: collected.err().map(|e| e.to_string()).unwrap_or_default(),
        ..Observation::default()
    };
    split_inputs(&mut observation, job);
    observation
}

/// The test's file, each absolute path in its commands, and each word that names a program.
pub fn named_paths(job: &Job) -> impl Iterator<Item = PathBuf> {
    let search_path = job.env.get("PATH").map_or("", String::as_str);
    let lines = job.lines.iter().flat_map(|line| words(&line.command));
    // What is quoted may be one path, or a command such as that of `sh -c`.
    let lines = lines.flat_map(|word| {
        let is_path = cfg!(windows) && Path::new(&word).is_absolute();
        let inner = (words(&word).into_iter()).filter(|inner| *inner != word && !is_path);
        [inner.collect(), vec![word]].concat()
    });
    let scratch_base = job.scratch_base.replace('\\', "/");
    let is_own = move |path: &str| {
        !scratch_base.is_empty() && path.replace('\\', "/").starts_with(&scratch_base)
    };
    lines
        .chain(job.argv.iter().chain(&job.interpreter).cloned())
        .flat_map(move |word| paths_in(word, search_path))
        .filter(move |path| !is_own(path) && !path.starts_with("/dev/"))
        .map(|path| without_wildcards(&path))
        .chain([text::to_path(&job.test_file)])
}

fn paths_in(word: String, search_path: &str) -> Vec<String> {
    // Such as -I/dir, @/file, --flag=/file and /FoC:\file.
    if word.starts_with(['-', '@'])
        || word.contains('=')
        || (cfg!(windows) && word.starts_with('/'))
    {
        let mut suffixes = word.char_indices().map(|(start, _)| &word[start..]);
        let path = suffixes.find(|suffix| Path::new(suffix).is_absolute());
        return Vec::from_iter(path.map(String::from));
    }
    match (which(&word, search_path), Path::new(&word).is_absolute()) {
        (Some(program), false) => with_shadows(program, search_path),
        (found, true) => vec![found.unwrap_or(word)],
        (None, false) => Vec::new(),
    }
}

/// A program, and the places earlier on the search path where another would be found first.
fn with_shadows(program: String, search_path: &str) -> Vec<String> {
    let found = text::to_path(&program);
    let name = found.file_name().unwrap_or_default();
    let search_path = text::to_os(search_path);
    let places = env::split_paths(&search_path).map(|folder| folder.join(name));
    let earlier = places.take_while(|place| !place.is_file());
    let earlier = earlier.filter(|place| place.is_absolute() && !place.is_dir());
    earlier.map(text::from_os).chain([program]).collect()
}

/// Loosely, so that it serves for every shell.
fn words(command: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for character in command.chars() {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, _) if " \t|&;<>(),".contains(character) => words.push(String::new()),
            _ => words
                .last_mut()
                .into_iter()
                .for_each(|word| word.push(character)),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// For a glob, the folder that it searches.
fn without_wildcards(path: &str) -> PathBuf {
    let is_plain = |part: &std::path::Component| !text::from_os(part).contains(['*', '?']);
    text::to_path(path)
        .components()
        .take_while(is_plain)
        .collect()
}

fn collect_tree(
    root: PathBuf,
    files: &Files,
    inputs: &mut BTreeMap<String, Input>,
) -> io::Result<()> {
    // A lone slash is far more often a character in a pattern than the whole disk.
    let mut pending = Vec::from_iter(root.parent().is_some().then_some(root));
    while let Some(path) = pending.pop() {
        let known = inputs.len();
        let real = files.collect(&path, Depth::Read, inputs)?;
        if inputs.len() > MOST_PATHS {
            return Err(io::Error::other(format!(
                "its commands name more than {MOST_PATHS} files"
            )));
        }
        if inputs.len() > known && real.is_dir() {
            for entry in fs::read_dir(real)? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use floodlit_proto::{Kind, ScriptLine};

    use super::*;

    #[test]
    fn programs_files_folders_and_absent_paths_are_declared() {
        let folder = tempfile::tempdir().unwrap();
        let root = text::from_os(folder.path().canonicalize().unwrap());
        fs::create_dir_all(format!("{root}/my inputs")).unwrap();
        for name in ["tool", "a.ll", "my inputs/b.h", "unrelated"] {
            fs::write(format!("{root}/{name}"), name).unwrap();
        }
        let command =
            format!("tool '-I{root}/my inputs' '-c x {root}/gone' -o {root}/Output/a.ll.tmp");
        let job = Job {
            lines: vec![ScriptLine {
                label: String::new(),
                command,
            }],
            env: [("PATH".into(), format!("{root}/first:{root}"))].into(),
            test_file: format!("{root}/a.ll"),
            scratch_base: format!("{root}/Output/a.ll"),
            directory: root.clone(),
            ..Job::default()
        };
        let own = declared_inputs(&job, &Files::default()).own.unwrap().inputs;
        let found: Vec<_> = own
            .iter()
            .map(|i| (&i.path[root.len()..], i.kind()))
            .collect();
        let expected = [
            ("/a.ll", Kind::File),
            ("/first/tool", Kind::Absent),
            ("/gone", Kind::Absent),
            ("/my", Kind::Absent),
            ("/my inputs", Kind::Folder),
            ("/my inputs/b.h", Kind::File),
            ("/tool", Kind::File),
        ];
        assert_eq!(found, expected);
    }
}
