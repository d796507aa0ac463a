//! The paths that a job's commands name, found without running them.

use std::env;
use std::path::{Path, PathBuf};

use floodlit_proto::{Job, text};

use super::{loose_words, which};

/// The test's file, each absolute path in its commands, and each word that names a program.
pub fn named_paths(job: &Job) -> impl Iterator<Item = PathBuf> {
    let search_path = job.env.get("PATH").map_or("", String::as_str);
    let lines = job.lines.iter().flat_map(|line| loose_words(&line.command));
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

/// For a glob, the folder that it searches.
fn without_wildcards(path: &str) -> PathBuf {
    let is_plain = |part: &std::path::Component| !text::from_os(part).contains(['*', '?']);
    text::to_path(path)
        .components()
        .take_while(is_plain)
        .collect()
}
