//! A change as its reviewers see it: author, description, files, diff and teams.

use std::path::Path;

use floodlit_config::Config;
use floodlit_proto::text;
use floodlit_report::{ChangeSummary, ChangedFile, FileStatus};
use serde_json::Value;

use super::error::ChangeError;
use crate::git::{Base, GitError, Repository, real_path};
use crate::paths::path_from;

/// Describes what differs between `base` and the tracked files of the work tree. The author and
/// the description come from the commits, unless `event`, a file of GitHub's, has a pull request.
pub fn describe_change(
    repository: &Repository,
    base: &Base,
    config: &Config,
    event: Option<&Path>,
) -> Result<ChangeSummary, ChangeError> {
    let range = format!("{}..HEAD", base.commit);
    let log = |format| {
        let log = ["log", "--no-merges", "--no-show-signature", "--reverse"];
        let log = repository.git(&[&log[..], &[format, &range, "--"]].concat());
        log.map(|log| text::display(&log).trim().to_owned())
    };
    let author_name = match log("--format=%aN")?.lines().next() {
        Some(first) => first.to_owned(),
        None => repository.git(&["config", "user.name"]).unwrap_or_default(),
    };
    let patch = [
        "-M",
        "--submodule=short",
        "--src-prefix=a/",
        "--dst-prefix=b/",
    ];
    let files = changed_files(repository, base)?;
    let mut summary = ChangeSummary {
        teams: teams(repository, config, &files),
        author_name: author_name.trim().to_owned(),
        description: log("--format=%B")?,
        diff: text::display(&repository.diff(&base.commit, &patch)?).into_owned(),
        files,
        ..ChangeSummary::default()
    };
    if let Some(file) = event {
        add_pull_request(&mut summary, file).map_err(|cause| ChangeError::Event {
            file: file.to_owned(),
            cause,
        })?;
    }
    Ok(summary)
}

fn changed_files(repository: &Repository, base: &Base) -> Result<Vec<ChangedFile>, GitError> {
    let mut files = Vec::new();
    let listing = repository.diff(&base.commit, &["-M", "-z", "--numstat"])?;
    let mut fields = listing.split_terminator('\0');
    while let Some(entry) = fields.next() {
        let mut columns = entry.splitn(3, '\t');
        // A binary file has dashes here.
        let mut lines = || columns.next().and_then(|it| it.parse().ok()).unwrap_or(0);
        let (added, removed) = (lines(), lines());
        let (path, status) = match columns.next().unwrap_or_default() {
            "" => (fields.nth(1).unwrap_or_default(), FileStatus::Renamed),
            path => (path, FileStatus::Modified),
        };
        files.push(ChangedFile {
            path: text::display(path).into_owned(),
            status,
            added,
            removed,
        });
    }
    let listing = repository.diff(&base.commit, &["-M", "-z", "--name-status"])?;
    let mut fields = listing.split_terminator('\0');
    let mut statuses = std::collections::HashMap::new();
    while let Some(letter) = fields.next() {
        let path = fields.nth(usize::from(letter.starts_with('R')));
        statuses.insert(text::display(path.unwrap_or_default()), letter);
    }
    for file in &mut files {
        match statuses.get(&*file.path) {
            Some(&"A") => file.status = FileStatus::Added,
            Some(&"D") => file.status = FileStatus::Removed,
            _ => {}
        }
    }
    Ok(files)
}

fn teams(repository: &Repository, config: &Config, files: &[ChangedFile]) -> Vec<String> {
    let root = real_path(&config.root);
    let from_config = |it: &ChangedFile| path_from(&root, &repository.root().join(&it.path));
    let paths: Vec<String> = files.iter().filter_map(from_config).collect();
    let teams = config.summary.teams.iter();
    let concerned = teams.filter(|(_, globs)| paths.iter().any(|path| globs.matches(path)));
    concerned.map(|(team, _)| team.clone()).collect()
}

fn add_pull_request(summary: &mut ChangeSummary, file: &Path) -> std::io::Result<()> {
    let event: Value = serde_json::from_slice(&std::fs::read(file)?)?;
    let request = &event["pull_request"];
    let text = |value: &Value| value.as_str().map(str::to_owned);
    if request.is_object() {
        summary.author_login = text(&request["user"]["login"]);
        summary.description = text(&request["body"]).unwrap_or_default();
        summary.diff_url = text(&request["diff_url"]);
    }
    Ok(())
}
