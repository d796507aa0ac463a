//! What a step of GitHub Actions gets besides the files: a summary, and annotations.

use std::env;
use std::fs::OpenOptions;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use floodlit_report::{NotedRun, PageOptions, STEP_SUMMARY_SIZE_LIMIT};

use crate::failure::{is_in_github_actions, print_verbatim, say};

pub struct Actions {
    pub step_summary: Option<PathBuf>,
}

impl Actions {
    pub fn of_this_step() -> Option<Actions> {
        let step_summary = env::var_os("GITHUB_STEP_SUMMARY").filter(|it| !it.is_empty());
        is_in_github_actions().then(|| Actions {
            step_summary: step_summary.map(PathBuf::from),
        })
    }

    /// Nobody asked for these, so a fault is only a warning.
    pub fn write(&self, run: NotedRun, page: &PageOptions) {
        let out = &mut io::stdout().lock();
        let _closed = run.write_annotations(out, page).and_then(|()| out.flush());
        if let Some(file) = &self.step_summary
            && let Err(error) = append_summary(file, run, page)
        {
            let file = file.display();
            say(
                "warning",
                format!("cannot write the step summary '{file}': {error}"),
            );
        }
    }
}

/// Where GitHub shows the repository's files, given a commit and a path.
pub fn files_url() -> Option<String> {
    let [server, repository] =
        ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY"].map(|it| env::var(it).ok());
    Some(format!("{}/{}/blob", server?, repository?))
}

/// A step may run several suites, and they share its limit.
fn append_summary(file: &Path, run: NotedRun, page: &PageOptions) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).open(file)?;
    let used = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    let mut text = Vec::from_iter((used > 0).then_some(b'\n'));
    let room = (STEP_SUMMARY_SIZE_LIMIT - text.len()).saturating_sub(used);
    let page = PageOptions {
        size_limit: Some(room),
        ..page.clone()
    };
    run.write_markdown(&mut text, &page)?;
    // GitHub drops the whole of a summary that is too large.
    if text.len() > STEP_SUMMARY_SIZE_LIMIT.saturating_sub(used) {
        return Err(io::Error::other("it is full"));
    }
    file.write_all(&text)
}

/// While it lives, GitHub takes nothing that a test prints for a workflow command.
pub struct CommandsStopped {
    token: String,
}

impl CommandsStopped {
    pub fn new() -> CommandsStopped {
        // The hasher's keys come from the system's random source.
        let random = RandomState::new();
        let token = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
        let _closed = print_verbatim(&format!("::stop-commands::{token}\n"));
        CommandsStopped { token }
    }
}

impl Drop for CommandsStopped {
    fn drop(&mut self) {
        let _closed = print_verbatim(&format!("::{}::\n", self.token));
    }
}
