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
    /// Passing through a folder counts as touching it.
    pub fn touch(&mut self, path: &Path, line: usize, written: bool) {
        let used = self.0.entry(path.into()).or_insert(Use {
            first_line: line,
            by_other_lines: false,
            written: false,
        });
        used.by_other_lines |= used.first_line != line;
        used.written |= written;
    }

    /// Each with whether it was written.
    pub fn paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        (self.0.iter()).map(|(path, used)| (Path::new(path), used.written))
    }

    /// Whether no line touched a path that another wrote.
    pub fn lines_are_apart(&self) -> bool {
        !self
            .0
            .values()
            .any(|used| used.written && used.by_other_lines)
    }
}
