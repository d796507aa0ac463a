//! All that one attempt depended on.

use std::sync::Arc;

use floodlit_proto::{Job, Observation, text};

use crate::{Fact, Reason, State};

/// A library that is only loaded has about the same few functions entered by every test.
const FEW_FUNCTIONS_BYTES: usize = 40;

/// The facts are kept even when there is a reason against them, since `why`, `--changed` and the
/// choice of files to ship all learn from a part of the truth.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The facts about the test's own folders, and the functions that it entered.
    pub own: Vec<Fact>,
    /// The rest: tools and libraries, which are the same for many tests.
    pub shared: Arc<[Fact]>,
    /// If it is set, a pass with this evidence is not stored.
    pub reason: Option<Reason>,
}

impl Evidence {
    /// Sets the facts about the job's own folders apart, so that the rest can be stored once.
    pub fn of(job: &Job, facts: impl IntoIterator<Item = Fact>) -> Evidence {
        let test_file = text::to_path(&job.test_file);
        let test_folder = text::from_os(test_file.parent().unwrap_or(&test_file));
        let is_own =
            |path: &str| path.starts_with(&test_folder) || path.starts_with(&job.directory);
        let (own, shared): (_, Vec<_>) = facts.into_iter().partition(|fact| {
            is_own(&fact.path)
                || matches!(&fact.state, State::Entered { functions, .. } if functions.len() > FEW_FUNCTIONS_BYTES)
                || matches!(&fact.state, State::Modified { than, .. } if is_own(than))
        });
        let (shared, reason) = (shared.into(), None);
        Evidence {
            own,
            shared,
            reason,
        }
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.own.iter().chain(&*self.shared)
    }

    /// The facts that hold only on this machine, and only until their files are written again.
    pub fn stamped(&self) -> impl Iterator<Item = &Fact> {
        (self.facts()).filter(|it| matches!(it.state, State::Stamped { .. }))
    }

    /// The functions that were entered in the file of a `Content` fact, if it was only run.
    pub fn functions_entered(&self, file: &Fact) -> Option<&[u8]> {
        let State::Content { hash: content, .. } = &file.state else {
            return None;
        };
        self.facts().find_map(|fact| match &fact.state {
            State::Entered { hash, functions } if hash == content && fact.path == file.path => {
                Some(&**functions)
            }
            _ => None,
        })
    }

    /// Keeps the first reason, unless only the new one says that facts are missing.
    pub fn add_reason(&mut self, reason: Reason) {
        if self.reason.is_none() || reason.leaves_facts_incomplete() && !self.is_incomplete() {
            self.reason = Some(reason);
        }
    }

    pub fn is_incomplete(&self) -> bool {
        (self.reason.as_ref()).is_some_and(Reason::leaves_facts_incomplete)
    }
}

impl From<Observation> for Evidence {
    fn from(observation: Observation) -> Evidence {
        let (wording, incomplete) = (observation.uncacheable, observation.incomplete);
        Evidence {
            own: Fact::from_set(observation.own.unwrap_or_default()),
            shared: Fact::from_set(observation.shared.unwrap_or_default()).into(),
            reason: match wording.is_empty() {
                true => incomplete.then_some(Reason::NotRecorded),
                false => Some(Reason::Reported {
                    wording,
                    incomplete,
                }),
            },
        }
    }
}

impl From<&Evidence> for Observation {
    fn from(evidence: &Evidence) -> Observation {
        Observation {
            own: Some(Fact::to_set(&evidence.own)),
            shared: Some(Fact::to_set(&evidence.shared)),
            uncacheable: evidence.reason.iter().map(Reason::to_string).collect(),
            incomplete: evidence.is_incomplete(),
            ..Observation::default()
        }
    }
}
