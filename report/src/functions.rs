//! What judging tests by the functions that they entered adds to the reports.

use std::sync::LazyLock;

use crate::attempts::split_attempts;
use crate::text::one_line;
use crate::{Review, Run, TestRecord};

/// The name of the shortcut among a record's others.
const BY_FUNCTION: &str = "by-function";
const ENTERED_HEADING: &str = "Changed code that it entered";
const MISS_HEADING: &str = "It had entered no changed code";
const MOST_NAMES: usize = 20;
const NAME_LIMIT: usize = 200;

/// A remark on a whole run, with the names of the functions that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub text: String,
    pub names: Vec<String>,
}

/// A run with its notes, which its methods write into the reports.
#[derive(Clone, Copy)]
pub struct NotedRun<'a> {
    pub run: Run<'a>,
    pub notes: &'a [Note],
    pub review: &'a Review,
}

impl<'a> From<Run<'a>> for NotedRun<'a> {
    fn from(run: Run<'a>) -> NotedRun<'a> {
        static NONE: LazyLock<Review> = LazyLock::new(Review::default);
        NotedRun {
            run,
            notes: &[],
            review: &NONE,
        }
    }
}

/// The first few names, each on one line, and then the count of the rest.
fn shortened(names: &[String]) -> Vec<String> {
    let shown = names
        .iter()
        .take(MOST_NAMES)
        .map(|it| one_line(it, NAME_LIMIT));
    let rest = names.len().checked_sub(MOST_NAMES).filter(|rest| *rest > 0);
    shown
        .chain(rest.map(|rest| format!("and {rest} more")))
        .collect()
}

impl Note {
    pub fn new(text: &str, names: &[String]) -> Note {
        Note {
            text: one_line(text, 2 * NAME_LIMIT),
            names: shortened(names),
        }
    }

    /// The text, and then each name on a line of its own.
    pub fn lines(&self) -> String {
        (self.names.iter()).fold(self.text.clone(), |text, name| text + "\n  " + name)
    }

    /// Undoes [`Note::lines`].
    pub(crate) fn from_lines(lines: &str) -> Note {
        let mut lines = lines.lines().map(|it| one_line(it.trim(), 2 * NAME_LIMIT));
        Note {
            text: lines.next().unwrap_or_default(),
            names: lines.take(MOST_NAMES + 1).collect(),
        }
    }
}

impl TestRecord {
    /// Marks a cached pass that stands although a program has changed.
    pub fn mark_by_function(&mut self) {
        self.cached = true;
        self.shortcuts = [&*self.shortcuts, &[BY_FUNCTION]].concat().into();
    }

    pub fn is_by_function(&self) -> bool {
        self.shortcuts.contains(&BY_FUNCTION)
    }

    /// Adds to a failure's output the functions that its last pass entered, and that have changed.
    pub fn add_changed_functions(&mut self, names: &[String]) {
        self.add_other_attempt(ENTERED_HEADING, &(shortened(names).join("\n") + "\n"));
    }

    pub(crate) fn changed_functions(&self) -> Vec<String> {
        let logs = split_attempts(&self.output).into_iter();
        let names = logs
            .filter(|it| it.heading == Some(ENTERED_HEADING))
            .flat_map(|it| it.text.lines());
        names
            .take(MOST_NAMES + 1)
            .map(|it| one_line(it, NAME_LIMIT))
            .collect()
    }

    /// Marks a failure that `--affected` would not have found.
    pub fn mark_missed(&mut self) {
        let text = "This is a miss: --affected would have passed it. It is never spared by function again.\n";
        self.add_other_attempt(MISS_HEADING, text);
    }

    pub fn is_missed(&self) -> bool {
        let is_miss = |heading| heading == Some(MISS_HEADING);
        self.code.is_failure
            && split_attempts(&self.output)
                .iter()
                .any(|it| is_miss(it.heading))
    }
}

pub(crate) fn count_by_function(run: Run) -> usize {
    run.tests.iter().filter(|it| it.is_by_function()).count()
}
