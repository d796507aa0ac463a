//! Noticing that inputs were laid out under a running test.
//!
//! What a test read is described after the fact. A file that arrived between the test's failing to
//! open it and that description would look as if it had been there, and `not tool FILE` would pass.

use std::collections::HashMap;

use floodlit_proto::{Input, Kind};

/// A point in the history of a [`Root`](super::Root).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

#[derive(Default)]
pub(super) struct Changes {
    pub now: Moment,
    paths: HashMap<String, Moment>,
    /// Folders that gained or lost a name.
    listings: HashMap<String, Moment>,
}

impl Changes {
    pub fn record(&mut self, path: &str) {
        self.now.0 += 1;
        self.paths.insert(path.to_owned(), self.now);
        let folder = &path[..path.rfind('/').unwrap_or(0).max(1)];
        self.listings.insert(folder.to_owned(), self.now);
    }

    pub fn affect(&self, input: &Input, since: Moment) -> bool {
        let is_later = |log: &HashMap<String, Moment>| log.get(&input.path) > Some(&since);
        let was_listed = input.kind() == Kind::Folder && !input.sha256.is_empty();
        is_later(&self.paths) || was_listed && is_later(&self.listings)
    }
}
