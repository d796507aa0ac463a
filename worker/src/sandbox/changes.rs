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
    /// With what was put there last.
    paths: HashMap<String, (Moment, Input)>,
    /// Folders that gained or lost a name.
    listings: HashMap<String, Moment>,
}

impl Changes {
    pub fn record(&mut self, laid: Input) {
        self.now.0 += 1;
        let path = laid.path.clone();
        let folder = &path[..path.rfind('/').unwrap_or(0).max(1)];
        self.listings.insert(folder.to_owned(), self.now);
        self.paths.insert(path, (self.now, laid));
    }

    pub fn affect(&self, input: &Input, since: Moment) -> bool {
        let was_listed = input.kind() == Kind::Folder && !input.sha256.is_empty();
        self.laid_at(input, since).is_some()
            || was_listed && self.listings.get(&input.path) > Some(&since)
    }

    pub fn contradict(&self, seen: &Input, since: Moment) -> bool {
        self.laid_at(seen, since).is_some_and(|laid| {
            let both_read = !laid.sha256.is_empty() && !seen.sha256.is_empty();
            (laid.kind, laid.mode) != (seen.kind, seen.mode)
                || both_read && laid.sha256 != seen.sha256
        })
    }

    fn laid_at(&self, input: &Input, since: Moment) -> Option<&Input> {
        let (when, laid) = self.paths.get(&input.path)?;
        (*when > since).then_some(laid)
    }
}
