//! The test language: from a file's directives to its expanded commands.

pub mod builtins;
mod conditional;
pub mod directives;
pub mod expander;
pub mod features;
pub mod substitution;

/// Why a test has no script.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Stop {
    /// The message of a `ValueError`, which lit catches in some places.
    #[error("{0}")]
    Invalid(String),
    /// The last line of any other exception that lit would raise.
    #[error("{0}")]
    Exception(String),
    /// Only lit itself can tell what this means.
    #[error("{0}")]
    Unsure(String),
}

impl Stop {
    /// Rewords a `ValueError`, as lit does when it raises one again.
    pub fn reword(self, wording: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Invalid(message) => Self::Invalid(wording(message)),
            other => other,
        }
    }
}

/// Well inside Python's own limit on recursion.
const MAX_NESTING: usize = 100;

fn invalid<T>(message: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Invalid(message.into()))
}

fn deeper(depth: usize) -> Result<usize, Stop> {
    if depth == MAX_NESTING {
        return Err(Stop::Unsure(format!(
            "nesting is deeper than {MAX_NESTING} levels"
        )));
    }
    Ok(depth + 1)
}
