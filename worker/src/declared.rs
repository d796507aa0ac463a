//! A job's inputs as its commands name them, for platforms that cannot observe.
//!
//! This misses whatever a tool opens without being told to: its libraries, an included file.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::PathBuf;

use floodlit_inputs::{Depth, Evidence, Fact, Reason};
use floodlit_lit_compat::syntax::named_paths;
use floodlit_proto::Job;
use floodlit_store::Files;

/// A named folder counts with all that is in it, up to this many paths for the job.
const MOST_PATHS: usize = 20_000;

/// The facts about every path that the job's commands name, as they are now.
pub fn declared_evidence(job: &Job, files: &Files) -> Evidence {
    let mut facts = BTreeMap::new();
    let collected = named_paths(job).try_for_each(|path| collect_tree(path, files, &mut facts));
    let mut evidence = Evidence::of(job, facts.into_values());
    if let Err(cause) = collected.map_err(|error| error.to_string()) {
        evidence.add_reason(Reason::NotDeclarable { cause });
    }
    evidence
}

fn collect_tree(
    root: PathBuf,
    files: &Files,
    facts: &mut BTreeMap<String, Fact>,
) -> io::Result<()> {
    // A lone slash is far more often a character in a pattern than the whole disk.
    let mut pending = Vec::from_iter(root.parent().is_some().then_some(root));
    while let Some(path) = pending.pop() {
        let known = facts.len();
        let real = files.collect_facts(&path, Depth::Read, facts)?;
        if facts.len() > MOST_PATHS {
            return Err(io::Error::other(format!(
                "its commands name more than {MOST_PATHS} files"
            )));
        }
        if facts.len() > known && real.is_dir() {
            for entry in fs::read_dir(real)? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use floodlit_proto::{Input, Kind, ScriptLine, text};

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
        let own = declared_evidence(&job, &Files::default()).own;
        let found: Vec<_> = own
            .iter()
            .map(|i| (&i.path[root.len()..], Input::from(i.clone()).kind()))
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
