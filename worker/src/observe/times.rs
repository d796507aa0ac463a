//! The order in time of the files whose times an attempt asked for.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

use floodlit_inputs::{Fact, State};
use floodlit_proto::text;

/// The threads that did each of these to one file.
#[derive(Default)]
pub struct TimeUses {
    pub asked_for_times: BTreeSet<i32>,
    pub opened: BTreeSet<i32>,
}

impl TimeUses {
    /// A shell looks a program up, and has a child start it. That is no mere look.
    fn is_only_looked_at(&self, found: &Metadata) -> bool {
        #[cfg(unix)]
        let is_program = std::os::unix::fs::MetadataExt::mode(found) & 0o111 != 0;
        #[cfg(not(unix))]
        let is_program = found.is_file();
        !self.asked_for_times.is_subset(&self.opened) && (!is_program || self.opened.is_empty())
    }
}

/// make and `test -nt` compare the times of files that they never open. So if there is such a file,
/// each file whose times were asked for must keep its place after the next older one.
pub fn order_in_time<'a>(
    files: impl Iterator<Item = (&'a Path, &'a Metadata, &'a TimeUses)>,
) -> Vec<Fact> {
    let timed = Vec::from_iter(files.filter(|(_, _, uses)| !uses.asked_for_times.is_empty()));
    if !(timed.iter()).any(|(_, found, uses)| uses.is_only_looked_at(found)) {
        return Vec::new();
    }
    let times = timed
        .into_iter()
        .filter_map(|(path, found, _)| Some((found.modified().ok()?, text::from_os(path))));
    let mut times: Vec<(SystemTime, String)> = times.collect();
    times.sort();
    let pairs = times.iter().zip(times.iter().skip(1));
    let facts = pairs.map(|((earlier, than), (time, path))| Fact {
        path: path.clone(),
        state: State::Modified {
            is_later: time > earlier,
            than: than.clone(),
        },
    });
    facts.collect()
}
