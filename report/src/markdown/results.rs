//! The test results comment, and how it shrinks to fit.

use std::io::{self, Write};

use super::bounded::Bounded;
use super::escape::{code_span, prose};
use super::failed_attempts::section;
use super::failure::{self, SHORTEST_LOG};
use super::largest_fit;
use super::remarks::remarks;
use crate::digest::{Failure, Group, digest, failed_attempts};
use crate::text::{counted, one_line};
use crate::{Counts, Note, NotedRun, PageOptions, Run};

/// Even when names are left out, this many failures are explained, in this share of the room.
const LEAST_EXPLAINED: usize = 3;
const LEAST_EXPLAINED_SHARE: usize = 8;

/// The share of the room that failures cannot take from tests that passed only without shortcuts.
const FAILED_ATTEMPTS_SHARE: usize = 8;

/// The share of the room that the notes on the run may take.
const NOTES_SHARE: usize = 4;

/// Counts, then each failure explained, then folded logs by suite, and last the tests that passed
/// only without shortcuts.
///
/// To fit `size_limit`, logs are cut and then dropped, then explanations, and names last.
pub fn write_markdown(out: &mut dyn Write, run: Run, options: &PageOptions) -> io::Result<()> {
    NotedRun::from(run).write_markdown(out, options)
}

impl NotedRun<'_> {
    pub fn write_markdown(self, out: &mut dyn Write, options: &PageOptions) -> io::Result<()> {
        write(out, self, options)
    }
}

fn write(
    out: &mut dyn Write,
    noted @ NotedRun { run, notes, .. }: NotedRun,
    options: &PageOptions,
) -> io::Result<()> {
    let groups = digest(noted, options);
    let mut by_suite: Vec<&Failure> = groups.iter().flatten().collect();
    by_suite.sort_by_key(|failure| (&failure.test.suite.name, &failure.test.path));
    let counts = counts(Counts::of(run.tests));
    let title = prose(&options.title());
    let limit = options.size_limit.unwrap_or(usize::MAX);
    let attempts = failed_attempts(noted, options);
    let reserved = section(&attempts, limit / FAILED_ATTEMPTS_SHARE).len();
    let page = Page {
        opening: format!(
            "# {title}\n\n{counts}\n{}{}",
            remarks(noted, &by_suite),
            fitting_notes(notes, limit / NOTES_SHARE)
        ),
        groups: &groups,
        by_suite,
        limit: limit - reserved,
    };
    let text = page.fullest().unwrap_or(counts);
    let last_section = section(&attempts, limit.saturating_sub(text.len()));
    write!(out, "{text}{last_section}")
}

fn counts(counts: Counts) -> String {
    let mut text = format!("* {} passed\n", counted(counts.passed, "test"));
    for (count, verb) in [(counts.skipped, "skipped"), (counts.failed, "failed")] {
        if count > 0 {
            text += &format!("* {} {verb}\n", counted(count, "test"));
        }
    }
    text
}

fn fitting_notes(notes: &[Note], limit: usize) -> String {
    let mut text = String::new();
    for note in notes {
        let (remark, names) = (prose(&note.text), failure::names(&note.names));
        if text.len() + remark.len() + names.len() + 3 <= limit {
            text += &format!("{remark} {names}\n\n");
        }
    }
    text
}

struct Page<'a> {
    opening: String,
    groups: &'a [Group<'a>],
    by_suite: Vec<&'a Failure<'a>>,
    limit: usize,
}

/// How much of a page to write. Failures are explained and named in order of rank.
#[derive(Clone, Copy)]
struct Plan {
    log_limit: Option<usize>,
    explained: usize,
    named: usize,
}

impl Page<'_> {
    fn fullest(&self) -> Option<String> {
        let all = self.by_suite.len();
        let render = |log_limit, explained, named| {
            self.render(Plan {
                log_limit,
                explained,
                named,
            })
        };
        let least = self.least_explained();
        let log_limits = SHORTEST_LOG..=self.limit;
        render(Some(usize::MAX), all, all)
            .or_else(|| largest_fit(log_limits, |limit| render(Some(limit), all, all)))
            .or_else(|| largest_fit(0..=all, |explained| render(None, explained, all)))
            .or_else(|| largest_fit(least..=all, |named| render(None, least, named)))
    }

    fn least_explained(&self) -> usize {
        let size = |count: usize| -> usize {
            let first = self.by_suite.iter().filter(|failure| failure.rank < count);
            first.map(|failure| failure::explained(failure).len()).sum()
        };
        let mut counts = (1..=LEAST_EXPLAINED.min(self.by_suite.len())).rev();
        let fitting = counts.find(|&count| size(count) <= self.limit / LEAST_EXPLAINED_SHARE);
        fitting.unwrap_or(0)
    }

    /// `None` as soon as the text is over the limit.
    fn render(&self, plan: Plan) -> Option<String> {
        let mut text = Bounded::new(self.limit);
        text.push(&self.opening)?;
        if self.by_suite.is_empty() {
            return Some(text.text);
        }
        if plan.named > 0 {
            text.push("## What Failed\n\n")?;
            self.push_groups(&mut text, plan)?;
        }
        match (plan.log_limit, self.by_suite.len() - plan.named) {
            (Some(log_limit), _) => self.push_logs(&mut text, log_limit)?,
            (None, 0) => text.push("\nThe logs were left out, to fit the size limit.\n")?,
            (None, unnamed) => {
                let tests = counted(unnamed, "failed test");
                text.push(&format!(
                    "\nThe logs and the names of {tests} were left out, to fit the size limit.\n"
                ))?;
            }
        }
        Some(text.text)
    }

    fn push_groups(&self, text: &mut Bounded, plan: Plan) -> Option<()> {
        let mut in_shared_cause = false;
        for group in self.groups.iter().filter(|g| g[0].rank < plan.named) {
            if group.len() > 1 {
                let (count, cause) = (group.len(), code_span(&one_line(group[0].cause(), 100)));
                text.end_list()?;
                text.push(&format!("### {count} tests fail alike: {cause}\n\n"))?;
            } else if in_shared_cause {
                text.end_list()?;
                text.push("### Other failures\n\n")?;
            }
            in_shared_cause = group.len() > 1;
            for failure in group.iter().filter(|failure| failure.rank < plan.named) {
                if failure.rank < plan.explained {
                    text.end_list()?;
                    text.push(&failure::explained(failure))?;
                } else {
                    text.push(&failure::name_only(failure))?;
                }
            }
        }
        Some(())
    }

    fn push_logs(&self, text: &mut Bounded, log_limit: usize) -> Option<()> {
        text.push("## Failed Tests\n(click on a test name to see its output)\n\n")?;
        let same_suite = |a: &&Failure, b: &&Failure| a.test.suite.name == b.test.suite.name;
        for suite in self.by_suite.chunk_by(same_suite) {
            let name = prose(&one_line(&suite[0].test.suite.name, 200));
            text.push(&format!("### {name}\n"))?;
            for failure in suite {
                text.push(&failure::folded_log(failure, log_limit))?;
            }
        }
        Some(())
    }
}
