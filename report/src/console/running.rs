//! The tests that have started and have no verdict.

use std::io::{self, Write};
use std::time::Duration;

use crate::TestRecord;
use crate::text::{counted, one_line};

const NAME_LIMIT: usize = 500;
const MOST_STOPPED_NAMES: usize = 20;

#[derive(Clone, Debug)]
pub struct RunningTest {
    name: String,
    elapsed: Duration,
}

impl RunningTest {
    /// `elapsed` counts from the start of its first attempt.
    pub fn new(full_name: &str, elapsed: Duration) -> RunningTest {
        let name = one_line(full_name, NAME_LIMIT).replace('\t', " ");
        RunningTest { name, elapsed }
    }

    pub(super) fn is(&self, test: &TestRecord) -> bool {
        self.name == test.full_name()
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Its time and its name in `width` columns. A name is cut at its start, which says the least.
    pub(super) fn line(&self, width: usize) -> String {
        let time = format!("{:>7}  ", whole_seconds(self.elapsed));
        let room = width.saturating_sub(time.len());
        let fits = |name: &str| console::measure_text_width(name) < room;
        if fits(&self.name) {
            return time + &self.name;
        }
        let mut endings = self.name.char_indices().map(|(at, _)| &self.name[at..]);
        format!("{time}…{}", endings.find(|it| fits(it)).unwrap_or_default())
    }
}

/// `5s`, `1m 12s`.
pub(super) fn whole_seconds(time: Duration) -> String {
    humantime::format_duration(Duration::from_secs(time.as_secs())).to_string()
}

/// Names the tests that were running when a run ended early. Writes nothing if there are none.
pub fn write_stopped(out: &mut dyn Write, tests: &[RunningTest]) -> io::Result<()> {
    if !tests.is_empty() {
        writeln!(out, "Stopped {}:", counted(tests.len(), "running test"))?;
    }
    for test in tests.iter().take(MOST_STOPPED_NAMES) {
        writeln!(out, "{}", test.line(usize::MAX))?;
    }
    match tests.len().saturating_sub(MOST_STOPPED_NAMES) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more"),
    }
}
