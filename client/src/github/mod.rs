//! Keeping one comment on a pull request up to date.
//!
//! [`GitHub`] makes the requests, and waits out rate limits. A [`Comment`] starts with a hidden
//! marker, by which [`GitHub::post`] finds it again.

mod api;
mod comment;

use std::time::Duration;

pub use api::GitHub;
pub use comment::{Comment, Posted};

#[derive(Debug, thiserror::Error)]
pub enum GitHubError {
    /// Nothing was sent.
    #[error("{0}")]
    Usage(String),
    #[error("no answer from {url}: {cause}\nhint: check the address and the network")]
    Unreachable { url: String, cause: String },
    #[error("GitHub answered {status} to {request}: {message}\nhint: {}", hint(*status))]
    Refused {
        request: String,
        status: u16,
        message: String,
    },
    #[error(
        "GitHub's rate limit asks for a wait of {} seconds more\n\
         hint: try again later, or raise --max-wait",
        .0.as_secs()
    )]
    RateLimited(Duration),
    #[error("{0}\nhint: check that the address is that of GitHub's API")]
    Unexpected(String),
}

impl GitHubError {
    fn status(&self) -> Option<u16> {
        match self {
            GitHubError::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// The request may have taken effect or not, and may work another time.
    fn is_passing(&self) -> bool {
        matches!(self, GitHubError::Unreachable { .. }) || self.status() >= Some(500)
    }
}

fn hint(status: u16) -> &'static str {
    match status {
        401 => "the token is wrong or has expired",
        403 => {
            "the token needs `pull-requests: write`. For a pull request from a fork it is \
             read-only: post from a `workflow_run` workflow instead"
        }
        404 | 410 => "check the repository and the number, and that the token can see them",
        500.. => "try again later",
        _ => "check the comment, and that the pull request is not locked",
    }
}
