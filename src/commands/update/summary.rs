//! What `update` says in the end about each test that failed.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use floodlit_proto::text;
use floodlit_report::{Code, Verdict};

use super::regenerate::Update;

pub struct Entry {
    file: String,
    pub update: Update,
    /// Its code in the run after the update.
    pub code_after: Option<Code>,
}

/// In the order in which they are printed, so that what needs work comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Mended,
    NotRun,
    StillFailing,
    Unchanged,
    NoScript,
    Failed,
    Interrupted,
}

impl Group {
    fn heading(self) -> &'static str {
        match self {
            Group::Mended => "Updated, and now passing",
            Group::NotRun => "Updated, and not run again",
            Group::StillFailing => "Updated, but still failing",
            Group::Unchanged => "Still failing, and their script changes nothing",
            Group::NoScript => "Still failing, with no script named on their first line",
            Group::Failed => "Still failing, and could not be updated",
            Group::Interrupted => "Left as they were after the interruption",
        }
    }
}

impl Entry {
    pub fn new(file: &Path, update: Update) -> Entry {
        let here = env::current_dir().unwrap_or_default();
        Entry {
            file: text::from_os(file.strip_prefix(here).unwrap_or(file)),
            update,
            code_after: None,
        }
    }

    pub fn is_mended(&self) -> bool {
        self.group() == Group::Mended
    }

    fn group(&self) -> Group {
        match (&self.update, self.code_after.as_ref().map(Code::verdict)) {
            (Update::Changed, Some(Verdict::Passed)) => Group::Mended,
            (Update::Changed, Some(Verdict::Failed)) => Group::StillFailing,
            (Update::Changed, _) => Group::NotRun,
            (Update::Unchanged(_), _) => Group::Unchanged,
            (Update::NoScript, _) => Group::NoScript,
            (Update::Failed(_), _) => Group::Failed,
            (Update::Interrupted, _) => Group::Interrupted,
        }
    }
}

pub fn write(entries: &[Entry]) -> String {
    let mut groups: BTreeMap<Group, Vec<String>> = BTreeMap::new();
    for entry in entries {
        let detail = match &entry.update {
            Update::Failed(cause) => format!(": {cause}"),
            Update::Unchanged(output) => output.clone(),
            _ => String::new(),
        };
        let line = format!("  {}{detail}\n", entry.file);
        groups.entry(entry.group()).or_default().push(line);
    }
    let section = |(group, mut lines): (Group, Vec<String>)| {
        lines.sort();
        format!(
            "\n{} ({}):\n{}",
            group.heading(),
            lines.len(),
            lines.concat()
        )
    };
    groups.into_iter().map(section).collect()
}
