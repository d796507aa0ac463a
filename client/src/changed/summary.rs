//! What `--changed` selected, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use floodlit_proto::text;
use floodlit_report::counted;

use crate::git::Base;

/// Why a test is selected. It may have several reasons, of which the first found is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Changed,
    Config,
    Reader,
    PossibleReader,
    Rule(String),
    EnteredChange,
    Unwatched,
    Unexplained(String),
}

/// What [`Selection::retain_changed`](crate::Selection::retain_changed) did. It displays as a few lines for the user.
#[derive(Clone, Debug)]
pub struct ChangedSummary {
    pub(super) base: Base,
    pub(super) files: usize,
    pub(super) selected: BTreeMap<Reason, usize>,
    pub(super) left_out: usize,
    /// The rules that narrowed the selection, with the files that each explained.
    pub(super) rules: BTreeMap<String, BTreeSet<String>>,
    /// Set if the base seems wrong, or the tools not rebuilt.
    pub warning: Option<String>,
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
            Reason::EnteredChange => write!(out, "entered code that has changed"),
            Reason::Unwatched => write!(
                out,
                "not watched by git, or read a changed file that is not"
            ),
            Reason::Unexplained(files) => write!(out, "since no rule explains {files}"),
        }
    }
}

/// `a.c and 2 more`.
pub(super) fn first_of(paths: &BTreeSet<impl AsRef<str> + Ord>) -> String {
    let first = paths.first().map_or("", AsRef::as_ref);
    let first = text::display(first).replace(char::is_control, "?");
    match paths.len() {
        0 | 1 => first,
        count => format!("{first} and {} more", count - 1),
    }
}
