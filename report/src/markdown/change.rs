//! The comment that sums up a pull request's change.

use std::io::{self, Write};

use super::escape::{code_block, code_span, prose};
use super::largest_fit;
use crate::COMMENT_SIZE_LIMIT;
use crate::text::{counted, head, one_line};

const DIFF_LIMIT: usize = 20 * 1024;
const DESCRIPTION_LIMIT: usize = 8 * 1024;
const LISTED_TESTS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct ChangeSummary {
    /// Such as `org/team`. These are the only mentions that notify anyone.
    pub teams: Vec<String>,
    pub author_name: String,
    pub author_login: Option<String>,
    pub description: String,
    pub files: Vec<ChangedFile>,
    pub diff: String,
    /// Where the whole diff is, for when it is cut.
    pub diff_url: Option<String>,
    /// Full names of the tests that the change selects. `None` leaves the section out.
    pub selected_tests: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub path: String,
    pub status: FileStatus,
    /// Lines. Both are 0 for a binary file.
    pub added: usize,
    pub removed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileStatus {
    Added,
    Modified,
    Removed,
    Renamed,
    Copied,
}

/// Lists as many files and tests as fit in a GitHub comment.
pub fn write_change_summary(out: &mut dyn Write, change: &ChangeSummary) -> io::Result<()> {
    let longest_list = change.files.len().max(LISTED_TESTS);
    let fitting = |text: String| (text.len() <= COMMENT_SIZE_LIMIT).then_some(text);
    let text = largest_fit(0..=longest_list, |n| fitting(render(change, n, 1)))
        // Escaping can make text nine times as long.
        .unwrap_or_else(|| render(change, 0, 4));
    out.write_all(text.as_bytes())
}

/// The description and the diff get their usual room, divided by `squeeze`.
fn render(change: &ChangeSummary, listed: usize, squeeze: usize) -> String {
    let mut text = String::new();
    for team in &change.teams {
        text += &format!("{}\n", mention(team));
    }
    if !text.is_empty() {
        text.push('\n');
    }
    text += &format!("Author: {}", prose(&one_line(&change.author_name, 200)));
    if let Some(login) = &change.author_login {
        text += &format!(" ({})", prose(&one_line(login, 100)));
    }
    text += "\n\n<details>\n<summary>Changes</summary>\n\n";
    text += &description(&change.description, DESCRIPTION_LIMIT / squeeze);
    text += "\n---\n\n";

    let diff_limit = DIFF_LIMIT / squeeze;
    text += &diff_notice(change, diff_limit);
    let files = &change.files;
    text += &format!("{} Affected:\n\n", counted(files.len(), "File"));
    text += &list(files, listed, file_line);
    let diff = head(&change.diff, diff_limit);
    if diff.len() < change.diff.len() {
        text += &code_block("diff", &format!("{diff}...\n[truncated]"));
    } else if !diff.is_empty() {
        text += &code_block("diff", diff);
    }
    text += "</details>\n";

    match change.selected_tests.as_deref() {
        None => {}
        Some([]) => text += "\nThis change selects no tests.\n",
        Some(tests) => {
            let count = counted(tests.len(), "test");
            text += &format!("\n<details>\n<summary>This change selects {count}</summary>\n\n");
            text += &list(tests, listed.min(LISTED_TESTS), |name| code_span(name));
            text += "</details>\n";
        }
    }
    text
}

fn mention(team: &str) -> String {
    let name = team.trim_start_matches('@');
    let is_name = |c: char| c.is_ascii_alphanumeric() || "/_.-:+".contains(c);
    if name.chars().all(is_name) {
        format!("@{name}")
    } else {
        code_span(team)
    }
}

fn description(whole: &str, limit: usize) -> String {
    let kept = head(whole, limit);
    let mut text: String = kept.lines().map(|line| prose(line) + "\n").collect();
    if kept.len() < whole.len() {
        text += "\n(truncated)\n";
    }
    text
}

fn diff_notice(change: &ChangeSummary, limit: usize) -> String {
    let size = |bytes: usize| match bytes as f64 / 1024.0 {
        kib if kib < 1024.0 => format!("{kib:.2} KiB"),
        kib => format!("{:.2} MiB", kib / 1024.0),
    };
    let url = change.diff_url.as_deref().map(link);
    if change.diff.len() <= limit {
        return url.map_or_else(String::new, |url| format!("Full diff: {url}\n\n"));
    }
    let full = url.map_or_else(String::new, |url| format!(", full version: {url}"));
    let (whole, kept) = (size(change.diff.len()), size(limit));
    format!("Patch is {whole}, truncated to {kept} below{full}\n\n")
}

/// GitHub makes a link of a bare address.
fn link(url: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/:._-%?=".contains(c);
    if url.chars().all(is_plain) {
        url.to_owned()
    } else {
        code_span(url)
    }
}

fn list<T>(items: &[T], listed: usize, line: impl Fn(&T) -> String) -> String {
    let shown = items.iter().take(listed);
    let mut text: String = shown.map(|item| format!("- {}\n", line(item))).collect();
    if items.len() > listed {
        text += &format!("- and {} more\n", items.len() - listed);
    }
    text + "\n"
}

fn file_line(file: &ChangedFile) -> String {
    let status = match file.status {
        FileStatus::Added => "added",
        FileStatus::Modified => "modified",
        FileStatus::Removed => "removed",
        FileStatus::Renamed => "renamed",
        FileStatus::Copied => "copied",
    };
    let lines = match (file.added, file.removed) {
        (0, 0) => String::new(),
        (added, 0) => format!(" (+{added})"),
        (0, removed) => format!(" (-{removed})"),
        (added, removed) => format!(" (+{added}-{removed})"),
    };
    format!("({status}) {}{lines}", prose(&file.path))
}
