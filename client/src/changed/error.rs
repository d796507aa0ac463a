//! Why the tests of a change cannot be worked out.

use std::path::PathBuf;

use crate::git::GitError;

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
