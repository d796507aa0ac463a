//! Tells what a round writes among the sources from what the user saves meanwhile.
//!
//! Outputs belong in the build tree, or where git ignores them. This is for those that are not, and
//! that would otherwise cancel every round.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use floodlit_proto::{Sha256, sha256_of_reader};

use super::Scope;
use super::snapshot::Change;
use crate::failure::say;
use crate::finding::shown;
use crate::sources;

/// A file that changes during so many rounds in a row is taken for an output.
const SUSPICIOUS_ROUNDS: usize = 3;

pub enum Phase {
    Idle,
    Testing,
    /// With the tools, which it is expected to write.
    Building(BTreeSet<PathBuf>),
}

#[derive(Default)]
pub struct Outputs {
    /// Phases last until [`Outputs::settle`], since their last events come late.
    is_busy: bool,
    tools: BTreeSet<PathBuf>,
    latest: Option<Phase>,
    round: usize,
    known: HashSet<PathBuf>,
    /// For the files that have changed during a round.
    histories: HashMap<PathBuf, History>,
}

#[derive(Default)]
struct History {
    content: Option<Sha256>,
    round: usize,
    rounds_in_a_row: usize,
}

impl Outputs {
    pub fn enter(&mut self, phase: Phase) {
        self.round += usize::from(matches!(self.latest, None | Some(Phase::Idle)));
        match &phase {
            Phase::Idle => {}
            Phase::Testing => self.is_busy = true,
            Phase::Building(tools) => (self.is_busy, self.tools) = (true, tools.clone()),
        }
        self.latest = Some(phase);
    }

    /// Call it when the events so far have been judged.
    pub fn settle(&mut self) {
        self.is_busy = matches!(self.latest, Some(Phase::Testing | Phase::Building(_)));
        if !matches!(self.latest, Some(Phase::Building(_))) {
            self.tools.clear();
        }
    }

    pub fn is_save(&mut self, file: &Path, change: Change, scope: &Scope) -> bool {
        if !self.is_busy {
            self.known.remove(file);
            self.histories.remove(file);
            return true;
        }
        if self.known.contains(file) || self.tools.contains(file) {
            return false;
        }
        let may_be_output = !scope.is_surely_source(file);
        if may_be_output && (change != Change::Edited || sources::is_binary(file)) {
            self.known.insert(file.to_owned());
            return false;
        }
        let history = self.histories.entry(file.to_owned()).or_default();
        let content = hash(file);
        // A build may generate the same code again.
        if content.is_some() && std::mem::replace(&mut history.content, content) == content {
            return false;
        }
        history.content = content;
        history.rounds_in_a_row =
            match self.round - std::mem::replace(&mut history.round, self.round) {
                0 => history.rounds_in_a_row.max(1),
                1 => history.rounds_in_a_row + 1,
                _ => 1,
            };
        if may_be_output && history.rounds_in_a_row >= SUSPICIOUS_ROUNDS {
            let name = shown(file);
            let problem = "changes during every round, so it cancels none from now on";
            say(
                "warning",
                format!("{name} {problem}. If it is an output, have git ignore it"),
            );
            self.known.insert(file.to_owned());
            return false;
        }
        true
    }
}

fn hash(file: &Path) -> Option<Sha256> {
    // Opening a pipe would wait for its writer.
    let opened = file.is_file().then(|| File::open(file))?.ok()?;
    Some(sha256_of_reader(opened).ok()?.0)
}
