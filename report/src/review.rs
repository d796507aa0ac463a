//! What a reviewer is told beside the results: whose each failure is, and where to look.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::TestRecord;
use crate::text::one_line;

const KNOWN: &str = "also fails on the base branch";
const SINCE: &str = ", since ";
const COMMIT_DIGITS: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Review {
    /// By the failed test's full name. Without a baseline, most failures have none.
    pub standings: HashMap<String, Standing>,
    /// The commit that was tested.
    pub commit: Option<String>,
    /// Where a file of the repository is, given `/COMMIT/PATH`.
    pub files_url: Option<String>,
    /// Where the HTML report is.
    pub report_url: Option<String>,
    pub other_attempts: Vec<OtherAttempt>,
}

/// Whose a failure is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    New,
    /// The test fails on the base too, but in another way. It counts as new.
    Different,
    /// It fails in the same way on the base, and has since that commit.
    Known {
        since: Option<String>,
    },
    Flaky,
    Quarantined,
}

/// An attempt that did not decide its test's verdict, for the timeline.
#[derive(Clone, Debug)]
pub struct OtherAttempt {
    /// The test's full name.
    pub test: String,
    pub worker: Arc<str>,
    pub slot: u32,
    /// Seconds since the Unix epoch.
    pub start: f64,
    pub elapsed: f64,
}

impl Review {
    pub fn standing(&self, test: &TestRecord) -> Option<&Standing> {
        let may_have_one = test.code.is_failure && !self.standings.is_empty();
        may_have_one.then(|| self.standings.get(&test.full_name()))?
    }

    /// Such as `1 new, 2 known and 1 flaky`. `None` if no failure has a standing.
    pub(crate) fn tally(&self, tests: &[&TestRecord]) -> Option<String> {
        let failures = tests.iter().filter(|it| it.code.is_failure);
        let standings = Vec::from_iter(failures.map(|it| self.standing(it)));
        standings.iter().flatten().next()?;
        let count = |word: &str| {
            let has_word = |it: &&Option<&Standing>| it.map_or("other", Standing::word) == word;
            standings.iter().filter(has_word).count()
        };
        let is_compared = count("other") == 0 && count("quarantined") < standings.len();
        let counts = ["new", "known", "flaky", "quarantined", "other"].map(|it| (it, count(it)));
        let shown =
            (counts.iter()).filter(|(word, count)| *count > 0 || *word == "new" && is_compared);
        let mut parts = Vec::from_iter(shown.map(|(word, count)| format!("{count} {word}")));
        let last = parts.pop()?;
        Some(match parts.is_empty() {
            true => last,
            false => format!("{} and {last}", parts.join(", ")),
        })
    }
}

/// The start of a commit's hash, as reports show it.
pub fn short_commit(commit: &str) -> String {
    one_line(&String::from_iter(commit.chars().take(COMMIT_DIGITS)), 100)
}

impl Standing {
    pub fn is_new(&self) -> bool {
        matches!(self, Standing::New | Standing::Different)
    }

    pub(crate) fn word(&self) -> &'static str {
        match self {
            Standing::New | Standing::Different => "new",
            Standing::Known { .. } => "known",
            Standing::Flaky => "flaky",
            Standing::Quarantined => "quarantined",
        }
    }

    /// Undoes `to_string`.
    pub(crate) fn parse(text: &str) -> Option<Standing> {
        use Standing::*;
        let since = text
            .strip_prefix(KNOWN)
            .and_then(|it| it.strip_prefix(SINCE));
        let known = Known {
            since: since.map(str::to_owned),
        };
        [New, Different, known, Flaky, Quarantined]
            .into_iter()
            .find(|it| it.to_string() == text)
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Standing::Different => {
                formatter.write_str("new: it fails in another way on the base branch")
            }
            Standing::Known { since: None } => formatter.write_str(KNOWN),
            Standing::Known {
                since: Some(commit),
            } => {
                write!(formatter, "{KNOWN}{SINCE}{}", short_commit(commit))
            }
            other => formatter.write_str(other.word()),
        }
    }
}
