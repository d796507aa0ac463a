//! Which parent a command is forked from.
//!
//! Children of one parent share an address layout, and LLVM seeds its hashes from an address. A test
//! that compares two runs of a tool, to show that its output does not depend on that, would always
//! pass if both came from one parent.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use floodlit_lit_compat::syntax::{Command, Word, is_filecheck};
use floodlit_proto::Job;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const LAYOUTS: u32 = 2;
/// A program whose name ends so may compare files.
const COMPARERS: [&str; 3] = ["diff", "cmp", "sum"];

#[derive(Default)]
pub struct Layouts {
    test_compares: bool,
    kept_runs: Mutex<FxHashMap<String, u32>>,
}

impl Layouts {
    pub fn for_test<'a>(job: &Job, mut commands: impl Iterator<Item = &'a Command>) -> Layouts {
        Layouts {
            test_compares: commands.any(|command| may_compare(command, job)),
            kept_runs: Mutex::default(),
        }
    }

    /// Runs whose output is kept take turns between the layouts. In a test that plainly compares
    /// files, no layout is used twice: further runs get `None`, and start afresh.
    pub fn choose(&self, program: &str, output_is_kept: bool) -> Option<u32> {
        if !output_is_kept {
            return Some(0);
        }
        let mut kept_runs = self.kept_runs.lock();
        let runs = kept_runs.entry(program.to_owned()).or_default();
        let earlier = std::mem::replace(runs, *runs + 1);
        (earlier < LAYOUTS || !self.test_compares).then_some(earlier % LAYOUTS)
    }
}

fn names_scratch(word: &Word, job: &Job) -> bool {
    word.text.contains(&job.scratch_base)
}

fn may_compare(command: &Command, job: &Job) -> bool {
    let is_comparer = |word: &Word| {
        let name = word.text.trim_end_matches(".py");
        !name.starts_with('-') && COMPARERS.iter().any(|ending| name.ends_with(ending))
    };
    let checks_against_output = is_filecheck(&command.words[0].text)
        && !command.words.iter().any(|word| word.text == job.test_file)
        && command.words.iter().any(|word| names_scratch(word, job));
    checks_against_output || command.words.iter().any(is_comparer)
}

/// False only for a pipeline whose output goes to FileCheck and nowhere else.
pub fn output_is_kept(pipeline: &[Command], job: &Job, directory: &str) -> bool {
    let leaves_a_file = |command: &Command| {
        let mut targets = command.redirects.iter().filter(|r| r.operator != "<");
        command.words.iter().any(|word| names_scratch(word, job))
            || targets.any(|r| {
                !r.target
                    .as_ref()
                    .is_some_and(|t| t.is("1") || t.is("/dev/null"))
            })
    };
    directory != job.directory
        || !pipeline
            .last()
            .is_some_and(|last| is_filecheck(&last.words[0].text))
        || pipeline.iter().any(leaves_a_file)
}
