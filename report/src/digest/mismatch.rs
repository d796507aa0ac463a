//! Reading FileCheck's diagnostics.

use std::collections::HashMap;
use std::iter::Peekable;

use super::long_lines::without_shared_start;
use super::pattern::Values;
use crate::text::one_line;

pub(super) const LINE_LIMIT: usize = 300;
const MOST_VALUES: usize = 64;
/// FileCheck writes these before its dump of the input.
const HEADINGS: [&str; 4] = [
    "Input file: ",
    "Check file: ",
    "-dump-input=help",
    "Input was:",
];

/// A check that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub file: String,
    pub line: u32,
    /// Such as `CHECK-NEXT`.
    pub directive: String,
    pub message: String,
    /// The check's pattern.
    pub expected: String,
    /// The line of the tool's output that stands where the pattern should have matched.
    pub found: Option<String>,
    /// FileCheck's guess at the intended line, where that is not `found`.
    pub closest: Option<String>,
    /// Where the search began, for a check that nothing resembles.
    pub after: Option<String>,
}

impl Mismatch {
    /// What to show, as `(label, text)`. The pattern is first.
    pub fn rows(&self) -> Vec<(&'static str, &str)> {
        let pattern_label = if self.is_excluded() {
            "excluded"
        } else {
            "expected"
        };
        let found = self.found.as_deref().unwrap_or("(nothing like it)");
        let mut rows = vec![(pattern_label, self.expected.as_str()), ("found", found)];
        rows.extend(self.closest.as_deref().map(|text| ("closest", text)));
        rows.extend(self.after.as_deref().map(|text| ("after", text)));
        for (_, text) in &mut rows {
            if text.is_empty() {
                *text = "(an empty line)";
            }
        }
        rows
    }

    pub(super) fn is_excluded(&self) -> bool {
        self.directive.ends_with("-NOT") || self.message.starts_with("excluded")
    }
}

/// `FILE:LINE:COLUMN: SEVERITY: MESSAGE`, and the source line under it.
struct Diagnostic<'a> {
    file: &'a str,
    line: u32,
    column: usize,
    is_error: bool,
    message: &'a str,
    source: &'a str,
}

impl<'a> Diagnostic<'a> {
    /// Takes the source line, and the carets under it.
    fn take_quote(&mut self, lines: &mut Peekable<impl Iterator<Item = &'a str>>) {
        self.source = lines.next().unwrap_or_default();
        let carets = lines.next_if(|line| line.trim_start().starts_with('^'));
        // Tabs are printed as spaces, which moves the column on.
        let shown = carets.and_then(|it| it.find('^')).map_or(0, |at| at + 1);
        self.column = self.column.max(shown);
    }
}

pub(super) struct Reading<'a> {
    pub mismatches: Vec<Mismatch>,
    /// For each mismatch, those of the variables in its pattern.
    pub values: Vec<Values>,
    /// The lines that FileCheck neither wrote nor quoted.
    pub other_lines: Vec<&'a str>,
}

pub(super) fn read<'a>(output: &[&'a str]) -> Reading<'a> {
    let mut checks: Vec<(Diagnostic, Vec<Diagnostic>)> = Vec::new();
    let mut input = HashMap::new();
    let mut other_lines = Vec::new();
    let mut lines = output.iter().copied().peekable();
    while let Some(line) = lines.next() {
        if line == "<<<<<<" {
            let dump = lines.by_ref().take_while(|line| *line != ">>>>>>");
            for (number, text) in dump.filter_map(dump_line) {
                input.entry(number).or_insert(text);
            }
            continue;
        }
        match (diagnostic(line), checks.last_mut()) {
            (Some(mut error), _) if error.is_error && split_directive(error.message).is_some() => {
                error.take_quote(&mut lines);
                checks.push((error, Vec::new()));
            }
            (Some(mut note), Some((_, notes))) if !note.is_error => {
                note.take_quote(&mut lines);
                notes.push(note);
            }
            (None, Some(_)) if HEADINGS.iter().any(|it| line.starts_with(it)) => {}
            _ => other_lines.push(line),
        }
    }
    let checks = checks.iter();
    let read = checks.filter_map(|(error, notes)| {
        let values: Values = notes.iter().filter_map(value).take(MOST_VALUES).collect();
        Some((mismatch(error, notes, &input, &values)?, values))
    });
    let (mismatches, values) = read.unzip();
    Reading {
        mismatches,
        values,
        other_lines,
    }
}

fn mismatch(
    error: &Diagnostic,
    notes: &[Diagnostic],
    input: &HashMap<u32, &str>,
    values: &Values,
) -> Option<Mismatch> {
    let (directive, message) = split_directive(error.message)?;
    let note = |start: &str| notes.iter().find(|note| note.message.starts_with(start));
    let source = |start: &str| note(start).map(|note| note.source.trim());

    let scan_start = note("scanning from here");
    let in_place = if directive.ends_with("-NEXT") || directive.ends_with("-EMPTY") {
        scan_start.and_then(|note| input.get(&note.line.checked_add(1)?).copied())
    } else if directive.ends_with("-SAME") {
        source("scanning from here").or(source("previous match ended here"))
    } else {
        None
    };
    let closest = source("possible intended match").or(source("'next' match was here"));
    let found = source("found here")
        .or(source("non-matching line after previous match"))
        .or(in_place)
        .or(closest);

    let is_literal = directive.contains("{LITERAL}");
    let cut = |line| without_shared_start(pattern(error).trim(), line, is_literal, values);
    let (expected, found_cut) = cut(found.unwrap_or_default().trim());
    let shown = |text: &str| one_line(text.trim(), LINE_LIMIT);
    Some(Mismatch {
        file: error.file.into(),
        line: error.line,
        directive: shown(directive),
        message: shown(message),
        expected: shown(&expected),
        found: found.map(|_| shown(&found_cut)),
        closest: closest
            .filter(|_| closest != found)
            .map(|it| shown(&cut(it).1)),
        after: scan_start
            .filter(|_| found.is_none())
            .map(|n| shown(n.source)),
    })
}

/// `with "NAME" equal to "VALUE"`.
fn value(note: &Diagnostic) -> Option<(String, String)> {
    let quoted = note.message.strip_prefix("with \"")?.strip_suffix('"')?;
    let (name, value) = quoted.split_once("\" equal to \"")?;
    let value = value.replace("\\\"", "\"").replace("\\\\", "\\");
    Some((one_line(name, LINE_LIMIT), one_line(&value, LINE_LIMIT)))
}

fn diagnostic(line: &str) -> Option<Diagnostic<'_>> {
    let error = line.split_once(": error: ");
    let (place, message) = error.or_else(|| line.split_once(": note: "))?;
    let mut parts = place.rsplitn(3, ':');
    Some(Diagnostic {
        column: parts.next()?.parse().ok()?,
        line: parts.next()?.parse().ok()?,
        file: parts.next()?,
        is_error: error.is_some(),
        message,
        source: "",
    })
}

/// `None` for an error from any tool but FileCheck.
fn split_directive(message: &str) -> Option<(&str, &str)> {
    const COMPLAINTS: [&str; 5] = [
        "expected string not found",
        "excluded string found",
        "is not on the line after",
        "is on the same line",
        "is not on the same line",
    ];
    let (directive, complaint) = message.split_once(": ")?;
    let is_known = COMPLAINTS.iter().any(|known| complaint.starts_with(known));
    is_known.then_some((directive, complaint))
}

/// FileCheck points at a failed check's pattern.
fn pattern<'a>(error: &Diagnostic<'a>) -> &'a str {
    let rest = error.source.get(error.column.saturating_sub(1)..);
    let rest = rest.unwrap_or(error.source);
    match error.file {
        "command line" => rest.strip_suffix('\'').unwrap_or(rest),
        _ => rest,
    }
}

fn dump_line(line: &str) -> Option<(u32, &str)> {
    let (number, text) = line.trim_start().split_once(':')?;
    Some((number.parse().ok()?, text.trim()))
}
