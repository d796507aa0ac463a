//! Selecting the tests that a change can have affected.
//!
//! A [`Repository`] lists what changed since a [`Base`]. A [`Scene`] puts those files beside the
//! tests. Then [`inputs`] selects the tests that are or use a changed file, and [`rules`] those that
//! `floodlit.toml` maps it to. A file that neither explains selects everything.

mod describe;
mod git;
mod inputs;
mod layout;
mod rules;
mod scene;
mod suspects;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use floodlit_proto::text;
use floodlit_report::counted;

use crate::parallel::{ask_each, joined};
use crate::{Memory, Selection};
pub use describe::describe_change;
use git::ChangeKind;
pub use git::{Base, GitError, Repository};
use scene::Scene;

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error("cannot use the rules of the floodlit.toml in {}: {cause}", root.display())]
    Rules { root: PathBuf, cause: String },
    #[error("cannot read {}, which GITHUB_EVENT_PATH names: {cause}", file.display())]
    Event {
        file: PathBuf,
        cause: std::io::Error,
    },
}

/// What counts as changed.
#[derive(Clone, Copy, Debug)]
pub struct Since<'a> {
    /// By default the configured base, or the default branch.
    pub revision: Option<&'a str>,
    pub with_untracked: bool,
    /// Files and folders that floodlit writes. They are no change, unless git tracks them.
    pub outputs: &'a [PathBuf],
    /// As the user gave them.
    pub test_paths: &'a [OsString],
}

/// Why a test is selected. It may have several reasons, of which the first found is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Changed,
    Config,
    Reader,
    PossibleReader,
    Rule(String),
    Unwatched,
    Unexplained(String),
}

/// What [`Selection::retain_changed`] did. It displays as a few lines for the user.
#[derive(Debug)]
pub struct ChangedSummary {
    base: Base,
    files: usize,
    selected: BTreeMap<Reason, usize>,
    left_out: usize,
    /// The rules that narrowed the selection, with the files that each explained.
    rules: BTreeMap<String, BTreeSet<String>>,
    /// Set if the base seems wrong, or the tools not rebuilt.
    pub warning: Option<String>,
}

impl Selection {
    /// Keeps the tests that a change can have affected.
    pub fn retain_changed(
        &mut self,
        since: Since,
        memory: &Memory,
    ) -> Result<&ChangedSummary, ChangeError> {
        let scene = Scene::of(self, since)?;
        // By index in the discovery's tests.
        let mut reasons: Vec<Option<Reason>> = vec![None; self.discovery.tests.len()];
        let (explained, suspects) = inputs::select(&scene, memory, &mut reasons);
        let applied = rules::select(&scene, &explained, &mut reasons)?;
        // Last, since it reads each test that is not selected yet.
        suspects.select(&scene, memory, &mut reasons);
        let only_untracked = (scene.changes.iter()).all(|it| it.kind == ChangeKind::Untracked);
        let is_for_cause = |reason: &Reason| *reason != Reason::Unwatched;
        let doubt = match only_untracked && !reasons.iter().flatten().any(is_for_cause) {
            true => scene.repository.doubt(&scene.base)?,
            false => None,
        };
        let warning = doubt.or_else(|| tools::staleness(&scene, &applied.sources));
        let mut summary = ChangedSummary {
            files: scene.changes.len(),
            base: scene.base,
            selected: BTreeMap::new(),
            left_out: 0,
            rules: applied.rules,
            warning,
        };
        self.chosen.retain(|chosen| {
            let reason = reasons[chosen.index].take();
            let is_selected = reason.is_some();
            match reason {
                Some(reason) => *summary.selected.entry(reason).or_default() += 1,
                None => summary.left_out += 1,
            }
            is_selected
        });
        Ok(self.change.insert(summary))
    }

    /// What [`Selection::retain_changed`] did, if it was called.
    pub fn change(&self) -> Option<&ChangedSummary> {
        self.change.as_ref()
    }
}

impl ChangedSummary {
    /// How many tests were left out, and on what grounds.
    pub fn left_out(&self) -> Option<String> {
        let rules = self.rules.iter();
        let rules = rules.map(|(rule, files)| format!("\n  {rule}, for {}", first_of(files)));
        let grounds = match rules.collect::<String>() {
            none if none.is_empty() => "not known to use a changed file".to_owned(),
            rules => format!("on a guess by{rules}"),
        };
        let tests = counted(self.left_out, "test");
        (self.left_out > 0).then(|| format!("--changed left out {tests}, {grounds}"))
    }
}

impl fmt::Display for ChangedSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let selected: usize = self.selected.values().sum();
        write!(
            out,
            "{} changed since {:.12} ({}): {} selected",
            counted(self.files, "file"),
            self.base.commit,
            self.base.branch,
            counted(selected, "test"),
        )?;
        for (reason, count) in &self.selected {
            write!(out, "\n{count:>8} {reason}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reason::Changed => write!(out, "changed"),
            Reason::Config => write!(out, "under a changed config"),
            Reason::Reader => write!(out, "read a changed file"),
            Reason::PossibleReader => {
                write!(out, "may read a changed file, with no history to say")
            }
            Reason::Rule(title) => write!(out, "by the rule '{title}'"),
            Reason::Unwatched => write!(
                out,
                "not watched by git, or read a changed file that is not"
            ),
            Reason::Unexplained(files) => write!(out, "since no rule explains {files}"),
        }
    }
}

/// `a.c and 2 more`.
fn first_of(paths: &BTreeSet<impl AsRef<str> + Ord>) -> String {
    let first = paths.first().map_or("", AsRef::as_ref);
    let first = text::display(first).replace(char::is_control, "?");
    match paths.len() {
        0 | 1 => first,
        count => format!("{first} and {} more", count - 1),
    }
}

/// The way from `root` down to `path`, joined with `/`. Links in both must have been resolved.
pub(crate) fn path_from(root: &Path, path: &Path) -> Option<String> {
    let parts = path.strip_prefix(root).ok()?.iter();
    Some(parts.map(text::from_os).collect::<Vec<_>>().join("/"))
}
