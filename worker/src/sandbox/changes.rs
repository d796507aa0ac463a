//! Noticing that inputs were laid out under a running test.
//!
//! What a test read is described after the fact. A file that arrived between the test's failing to
//! open it and that description would look as if it had been there, and `not tool FILE` would pass.

use std::collections::HashMap;

use floodlit_inputs::{Fact, State};

/// A point in the history of a [`Root`](super::Root).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

#[derive(Default)]
pub(super) struct Changes {
    pub now: Moment,
    /// With what was put there last.
    paths: HashMap<String, (Moment, State)>,
    /// Folders that gained or lost a name.
    listings: HashMap<String, Moment>,
}

impl Changes {
    pub fn record(&mut self, path: &str, laid: &State) {
        self.now.0 += 1;
        let folder = &path[..path.rfind('/').unwrap_or(0).max(1)];
        self.listings.insert(folder.to_owned(), self.now);
        self.paths.insert(path.to_owned(), (self.now, laid.clone()));
    }

    pub fn affect(&self, fact: &Fact, since: Moment) -> bool {
        let was_listed = matches!(fact.state, State::Listing { .. });
        self.laid_at(&fact.path, since).is_some()
            || was_listed && self.listings.get(&fact.path) > Some(&since)
    }

    pub fn contradict(&self, seen: &Fact, since: Moment) -> bool {
        (self.laid_at(&seen.path, since)).is_some_and(|laid| !laid.agrees_with(&seen.state))
    }

    fn laid_at(&self, path: &str, since: Moment) -> Option<&State> {
        let (when, laid) = self.paths.get(path)?;
        (*when > since).then_some(laid)
    }
}
