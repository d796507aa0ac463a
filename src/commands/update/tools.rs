//! Makes an update script find the tools that the test runs.
//!
//! The scripts read the RUN lines as they are written, and look for `llc` or `clang` on PATH. Their
//! flags for a tool's path differ from script to script, and some end up in the test's first line.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, io};

use floodlit_lit_compat::syntax::{loose_words, which};
use floodlit_proto::{Job, text};
use tempfile::TempDir;

use super::platform;

pub struct Tools {
    /// The programs to which the suite's substitutions gave a folder, by name.
    pub programs: BTreeMap<String, PathBuf>,
    /// The test's PATH, after those of the programs that it would not find.
    pub search_path: String,
    _folder: TempDir,
}

impl Tools {
    pub fn of(job: &Job) -> io::Result<Tools> {
        let words = Vec::from_iter(job.lines.iter().flat_map(|it| loose_words(&it.command)));
        let is_own = |word: &String| *word == job.test_file || word.starts_with(&job.scratch_base);
        let paths = (words.iter().filter(|it| !is_own(it))).map(|it| text::to_path(it));
        let mut programs = BTreeMap::new();
        for path in paths.filter(|it| it.is_absolute() && platform::is_program(it)) {
            let name = text::from_os(path.file_name().unwrap_or_default());
            programs.entry(name).or_insert(path);
        }
        // A suite may put `opt-21` for `opt`.
        for (name, path) in programs.clone() {
            if let Some((stem, version)) = name.rsplit_once('-')
                && version.parse::<f32>().is_ok()
                && !words.iter().any(|word| word == stem)
            {
                programs.entry(stem.to_owned()).or_insert(path);
            }
        }
        let own = job.env.get("PATH").map_or("", String::as_str);
        let mut missing = programs.clone();
        missing.retain(|name, path| which(name, own) != Some(text::from_os(path)));
        let folder = tempfile::Builder::new().prefix("floodlit-").tempdir()?;
        let mut all = platform::folders_with(&missing, folder.path())?;
        all.extend(env::split_paths(&text::to_os(own)).filter(|_| !own.is_empty()));
        Ok(Tools {
            programs,
            search_path: text::from_os(env::join_paths(all).map_err(io::Error::other)?),
            _folder: folder,
        })
    }
}
