//! The explanation of a run's failures, short enough to read without scrolling far.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{MAIN_SEPARATOR, Path};

use console::{Style, Term, truncate_str};

use crate::digest::{Check, Failure, Group, digest, subcommand};
use crate::text::{counted, one_line};
use crate::{Checkout, Code, NotedRun, PageOptions};

const CAUSES_EXPLAINED: usize = 4;
/// These causes follow with a line each.
const CAUSES_LISTED: usize = 6;
/// The tests of one cause that are named.
const TESTS_NAMED: usize = 5;
const LABEL_WIDTH: usize = 10;
const INDENT: usize = 2 + LABEL_WIDTH + 1;
/// Lines are cut to this where the output is no terminal.
const DEFAULT_WIDTH: usize = 160;
const TEXT_LIMIT: usize = 8 << 10;

/// Explains the failures by cause, for a reader at standard output whose current folder is `folder`.
/// The colours and the width are those of standard output. Writes nothing if no test failed.
///
/// The `checkout` of `options` is not used, since the logs come from this machine.
pub fn write_digest(
    out: &mut dyn Write,
    run: NotedRun,
    options: &PageOptions,
    folder: &Path,
) -> io::Result<()> {
    let options = PageOptions {
        checkout: Checkout::seen_from(folder, run.run),
        ..options.clone()
    };
    let groups = digest(run, &options);
    let columns = Term::stdout().size_checked().map(|size| size.1.into());
    let mut page = Page {
        out,
        options: &options,
        folder: format!("{}{MAIN_SEPARATOR}", folder.display()),
        width: columns.unwrap_or(DEFAULT_WIDTH).max(3 * INDENT),
    };
    // A list of one would save hardly any room.
    let are_few = groups.len() <= CAUSES_EXPLAINED + 1;
    let (explained, others) = groups.split_at(if are_few {
        groups.len()
    } else {
        CAUSES_EXPLAINED
    });
    explained.iter().try_for_each(|group| page.explain(group))?;
    page.list(others)
}

struct Page<'a> {
    out: &'a mut dyn Write,
    options: &'a PageOptions,
    /// It ends with a separator.
    folder: String,
    width: usize,
}

impl Page<'_> {
    fn explain(&mut self, group: &Group) -> io::Result<()> {
        let (failure, diagnosis) = (&group[0], &group[0].diagnosis);
        writeln!(self.out, "\n{}", heading(group))?;
        let (place, cause) = (place(failure), self.cause(failure));
        writeln!(self.out, "{}: {cause}", paint(&place, Style::new().bold()))?;
        match (&diagnosis.error, diagnosis.checks().next()) {
            (None, Some(check)) => self.compare(&check, diagnosis.mismatches.len() - 1)?,
            _ => (diagnosis.excerpt.iter()).try_for_each(|line| {
                let line = self.cut(&self.shown(line), 4);
                writeln!(self.out, "    {line}")
            })?,
        }
        let changed = failure.test.changed_functions();
        if !changed.is_empty() {
            self.row("changed", &self.cut(&changed.join(", "), INDENT))?;
        }
        if let Some(run_line) = &diagnosis.run_line {
            let command = self.cut(&self.shown(&run_line.command), INDENT);
            let label = format!("RUN {}", run_line.line);
            self.row(&label, &paint(&command, Style::new().dim()))?;
        }
        self.name_others(group)?;
        self.suggest_commands(group)
    }

    fn compare(&mut self, check: &Check, more: usize) -> io::Result<()> {
        for (index, row) in check.rows.iter().enumerate() {
            let is_pattern = index == 0;
            let (colour, sign) = match is_pattern {
                true => (Style::new().red(), "v"),
                false => (Style::new().green(), "^"),
            };
            let styles = [Style::new(), colour.bold().reverse()];
            let pieces = row.pieces().into_iter().zip(styles.into_iter().cycle());
            let text: String = pieces.map(|(piece, style)| paint(piece, style)).collect();
            let pointers = row.pointers(sign).filter(|_| !console::colors_enabled());
            let mut lines = vec![(row.label, text)];
            lines.extend(pointers.map(|pointers| ("", pointers)));
            if is_pattern {
                lines.reverse();
            }
            (lines.iter()).try_for_each(|(label, text)| self.row(label, text))?;
        }
        if more > 0 {
            let more = format!("and {} in the log", counted(more, "more failed check"));
            self.row("", &paint(&more, Style::new().dim()))?;
        }
        Ok(())
    }

    fn name_others(&mut self, group: &Group) -> io::Result<()> {
        for (index, other) in group.iter().enumerate().take(TESTS_NAMED).skip(1) {
            let label = if index == 1 { "also" } else { "" };
            self.row(label, &paint(&place(other), Style::new()))?;
        }
        match group.len().saturating_sub(TESTS_NAMED) {
            0 => Ok(()),
            more => self.row("", &format!("and {more} more")),
        }
    }

    fn suggest_commands(&mut self, group: &Group) -> io::Result<()> {
        let (failure, options) = (&group[0], self.options);
        let has_failed_line =
            failure.diagnosis.run_line.is_some() && failure.test.code != Code::XPASS;
        let mut commands = vec![match has_failed_line {
            true => ("debug", subcommand(options, "debug", &[&failure.target])),
            false => ("run", failure.reproduce.clone()),
        }];
        let stale = Vec::from_iter(group.iter().filter(|it| it.update.is_some()));
        if stale.len() > TESTS_NAMED {
            commands.push((
                "update all",
                subcommand(options, "update", &folders(&stale)),
            ));
        } else if !stale.is_empty() {
            let targets = Vec::from_iter(stale.iter().map(|it| &*it.target));
            commands.push(("update", subcommand(options, "update", &targets)));
        }
        let cyan = |command: &str| paint(command, Style::new().cyan());
        (commands.iter()).try_for_each(|(label, command)| self.row(label, &cyan(command)))
    }

    fn list(&mut self, groups: &[Group]) -> io::Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let heading = counted(groups.len(), "other cause");
        writeln!(self.out, "\n{}", paint(&heading, heading_style()))?;
        for group in groups.iter().take(CAUSES_LISTED) {
            let place = place(&group[0]);
            let mut cause = self.cause(&group[0]);
            if group.len() > 1 {
                cause.insert_str(0, &format!("({} tests) ", group.len()));
            }
            let cause = self.cut(&cause, console::measure_text_width(&place) + 2);
            writeln!(self.out, "{}: {cause}", paint(&place, Style::new().bold()))?;
        }
        let more = match groups.len().saturating_sub(CAUSES_LISTED) {
            0 => String::new(),
            more => format!("And {more} more. "),
        };
        let hint = format!("{more}--html FILE explains every failure.");
        writeln!(self.out, "{}", paint(&hint, Style::new().dim()))
    }

    fn row(&mut self, label: &str, painted: &str) -> io::Result<()> {
        let label = paint(&format!("{label:LABEL_WIDTH$}"), Style::new().dim());
        writeln!(self.out, "  {label} {painted}")
    }

    fn cause(&self, failure: &Failure) -> String {
        let diagnosis = &failure.diagnosis;
        self.shown(&match (&diagnosis.error, diagnosis.mismatches.first()) {
            (Some(error), _) => error.clone(),
            (None, Some(check)) => format!("{}: {}", check.directive, check.message),
            (None, None) => "Its log is empty".to_owned(),
        })
    }

    /// With the paths under the reader's folder made relative.
    fn shown(&self, text: &str) -> String {
        let words = text.split_inclusive([' ', '=', '\'', '"']);
        let words = words.map(|word| word.strip_prefix(&self.folder).unwrap_or(word));
        one_line(&words.collect::<String>(), TEXT_LIMIT).replace('\t', " ")
    }

    /// To fit on a line of which `taken` columns are used.
    fn cut(&self, text: &str, taken: usize) -> String {
        let room = self.width.saturating_sub(taken).max(INDENT);
        truncate_str(&one_line(text, TEXT_LIMIT), room, "…").into_owned()
    }
}

fn heading_style() -> Style {
    Style::new().red().bold()
}

fn heading(group: &Group) -> String {
    let failure = &group[0];
    let mut heading = match group.len() {
        1 => failure.name.clone(),
        count => format!("{count} tests fail alike, such as {}", failure.name),
    };
    let marks = failure.marks();
    if !marks.is_empty() {
        heading += &format!(" ({})", marks.join(", "));
    }
    paint(&heading, heading_style())
}

/// `FILE:LINE`, which an editor or a terminal can follow.
fn place(failure: &Failure) -> String {
    let (file, line) = failure.place();
    format!("{file}:{line}")
}

/// For each suite, the deepest folder that holds all its failures.
fn folders<'a>(failures: &[&'a Failure]) -> Vec<&'a str> {
    let parent = |path: &'a str| path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let mut folders = BTreeMap::new();
    for failure in failures {
        let target = &*failure.target;
        let folder = (folders.entry(failure.test.suite.id)).or_insert_with(|| parent(target));
        while !Path::new(target).starts_with(*folder) {
            *folder = parent(folder);
        }
    }
    let or_here = |folder: &'a str| if folder.is_empty() { "." } else { folder };
    folders.into_values().map(or_here).collect()
}

/// No escape sequence in `text` reaches the terminal.
fn paint(text: &str, style: Style) -> String {
    match text {
        "" => String::new(),
        text => style.apply_to(one_line(text, TEXT_LIMIT)).to_string(),
    }
}
