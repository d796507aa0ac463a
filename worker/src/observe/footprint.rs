//! Which RUN lines touched a test's scratch files, and so whether they may run side by side.

use std::ffi::OsString;
use std::path::Path;

use rustc_hash::FxHashMap;

struct Use {
    first_line: usize,
    by_other_lines: bool,
    written: bool,
}

#[derive(Default)]
pub struct Footprint(FxHashMap<OsString, Use>);

impl Footprint {
    /// Passing through a folder counts as touching it. Returns whether no line had touched the path.
    pub fn touch(&mut self, path: &Path, line: usize, written: bool) -> bool {
        let known = self.0.len();
        let used = self.0.entry(path.into()).or_insert(Use {
            first_line: line,
            by_other_lines: false,
            written: false,
        });
        used.by_other_lines |= used.first_line != line;
        used.written |= written;
        self.0.len() > known
    }

    /// Each with whether it was written.
    pub fn paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        (self.0.iter()).map(|(path, used)| (Path::new(path), used.written))
    }

    /// Whether no line touched a path that another wrote. A line that lists the folder of a written
    /// path reads that path's name, and `is_listed` says which folders were listed.
    pub fn lines_are_apart(&self, is_listed: impl Fn(&Path) -> bool) -> bool {
        let mut written = self.0.iter().filter(|(_, used)| used.written);
        !written.any(|(path, used)| {
            used.by_other_lines || Path::new(path).parent().is_some_and(&is_listed)
        })
    }
}
