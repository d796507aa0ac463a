//! The input, with a line of marks under it for each search.

use std::collections::HashMap;
use std::ops::Range;

use super::paint::{Painter, Style};
use super::source::Position;
use crate::options::{DumpFilter, DumpWhen, Options, Verbosity};

const DEFAULT_CONTEXT: u32 = 5;
const ELLIPSIS_HEIGHT: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Good,
    Excluded,
    WrongLine,
    Discarded,
    RightlyAbsent,
    Missing,
    InvalidPattern,
    NearMiss,
}

impl Mark {
    /// Its first character, its colour, and what is written after it.
    fn look(self) -> (u8, Style, &'static str) {
        match self {
            Mark::Good => (b'^', Style::Green, ""),
            Mark::Excluded => (b'!', Style::Red, "error: no match expected"),
            Mark::WrongLine => (b'!', Style::Red, "error: match on wrong line"),
            Mark::Discarded => (b'!', Style::Cyan, "discard: overlaps earlier match"),
            Mark::RightlyAbsent => (b'X', Style::Green, ""),
            Mark::Missing => (b'X', Style::Red, "error: no match found"),
            Mark::InvalidPattern => (b'X', Style::Red, "error: match failed for invalid pattern"),
            Mark::NearMiss => (b'?', Style::Magenta, "possible intended match"),
        }
    }

    fn is_error(self) -> bool {
        !matches!(self, Mark::Good | Mark::Discarded | Mark::RightlyAbsent)
    }
}

/// The pattern that an annotation is about.
pub struct Origin {
    pub label: String,
    pub identity: usize,
}

pub struct Annotation {
    pub origin: Origin,
    pub mark: Mark,
    pub start: Position,
    pub end: Position,
    /// Replaces the mark's own.
    pub note: Option<String>,
}

impl Annotation {
    fn last_line(&self) -> usize {
        let ends_before_line = self.end.column == 1 && self.end.line > self.start.line;
        self.end.line - usize::from(ends_before_line)
    }

    fn columns_on(&self, line: usize) -> Range<usize> {
        let first = if line == self.start.line {
            self.start.column
        } else {
            1
        };
        if line == self.end.line {
            first..self.end.column.max(first + 1)
        } else {
            first..usize::MAX
        }
    }

    /// The lines that it asks to have shown.
    fn selected_lines(&self, filter: DumpFilter) -> Range<usize> {
        let first = self.start.line;
        match filter {
            DumpFilter::Error if !self.mark.is_error() => first..first,
            DumpFilter::Error | DumpFilter::Annotation => first..first + 1,
            DumpFilter::AnnotationFull | DumpFilter::All => first..self.last_line() + 1,
        }
    }
}

pub fn print(out: &mut Painter, options: &Options, input: &[u8], mut annotations: Vec<Annotation>) {
    number_repeated_labels(&mut annotations);
    let mut lines: Vec<&[u8]> = input.split_inclusive(|&byte| byte == b'\n').collect();
    let labels = annotations.iter().map(|each| each.origin.label.len());
    let margin = labels.fold(lines.len().to_string().len(), usize::max) + 3;
    // A mark can sit at the end of the input, after the last newline.
    let marked_lines = annotations.iter().map(Annotation::last_line);
    lines.resize(marked_lines.fold(lines.len(), usize::max), b"");

    let mut under: Vec<Vec<&Annotation>> = vec![Vec::new(); lines.len()];
    for annotation in &annotations {
        for marks in &mut under[annotation.start.line - 1..annotation.last_line()] {
            marks.push(annotation);
        }
    }
    let shown = shown_lines(options, &annotations, lines.len());
    let mut dump = Dump {
        out,
        margin,
        highlights_unmatched: options.verbosity() > Verbosity::Errors,
    };
    dump.out.write("Input was:\n<<<<<<\n");
    // Invisible, but it keeps coloured output identical to LLVM's.
    dump.out.styled(Style::Bold, "");
    let mut first = 0;
    for run in shown.chunk_by(|a, b| a == b) {
        let indexes = first..first + run.len();
        first = indexes.end;
        let height = run.len() + under[indexes.clone()].iter().map(Vec::len).sum::<usize>();
        if run[0] || height <= ELLIPSIS_HEIGHT {
            indexes.for_each(|index| dump.line(index + 1, lines[index], &under[index]));
        } else {
            dump.ellipsis();
        }
    }
    dump.out.write(">>>>>>\n");
}

fn number_repeated_labels(annotations: &mut [Annotation]) {
    let mut totals: HashMap<usize, usize> = HashMap::new();
    for annotation in annotations.iter() {
        *totals.entry(annotation.origin.identity).or_default() += 1;
    }
    totals.retain(|_, total| *total > 1);
    for annotation in annotations.iter_mut().rev() {
        if let Some(remaining) = totals.get_mut(&annotation.origin.identity) {
            *remaining -= 1;
            annotation.origin.label += &format!("'{remaining}");
        }
    }
}

fn shown_lines(options: &Options, annotations: &[Annotation], count: usize) -> Vec<bool> {
    let filter = options.dump_filter.unwrap_or(match options.dump_when() {
        DumpWhen::Always => DumpFilter::All,
        _ => DumpFilter::Error,
    });
    let context = options.dump_context.unwrap_or(DEFAULT_CONTEXT) as usize;
    let mut shown = vec![filter == DumpFilter::All; count];
    let selections = annotations.iter().map(|each| each.selected_lines(filter));
    for lines in selections.filter(|lines| !lines.is_empty()) {
        let end = (lines.end - 1).saturating_add(context).min(count);
        shown[(lines.start - 1).saturating_sub(context)..end].fill(true);
    }
    shown
}

struct Dump<'a> {
    out: &'a mut Painter,
    margin: usize,
    highlights_unmatched: bool,
}

impl Dump<'_> {
    fn ellipsis(&mut self) {
        for _ in 0..ELLIPSIS_HEIGHT {
            (self.out).styled(Style::Grey, format!("{:>1$}", ".", self.margin));
            self.out.write("\n");
        }
    }

    fn line(&mut self, number: usize, text: &[u8], annotations: &[&Annotation]) {
        (self.out).styled(Style::Grey, format!("{number:>0$}: ", self.margin));
        self.out.switch_to(Style::Bold);
        let highlights = self.highlights_unmatched && self.out.has_color;
        if highlights {
            self.out.switch_to(Style::OnCyan);
        }
        let mut was_matched = false;
        for (column, &byte) in (1..).zip(text) {
            let covers = |each: &&Annotation| {
                each.mark == Mark::Good && each.columns_on(number).contains(&column)
            };
            let is_matched = highlights && annotations.iter().any(covers);
            match (was_matched, is_matched) {
                (false, true) => self.out.switch_to(Style::Plain),
                (true, false) => self.out.switch_to(Style::OnCyan),
                _ => {}
            }
            was_matched = is_matched;
            self.out.write([if byte == b'\n' { b' ' } else { byte }]);
        }
        self.out.switch_to(Style::Plain);
        self.out.write("\n");
        for annotation in annotations {
            self.marks(annotation, number, text.len());
        }
    }

    fn marks(&mut self, annotation: &Annotation, line: usize, line_length: usize) {
        let (lead, style, note) = annotation.mark.look();
        let (lead, note) = match &annotation.note {
            _ if line != annotation.start.line => (b'~', ""),
            Some(own) if annotation.start == annotation.end => (b' ', own.as_str()),
            Some(own) => (lead, own.as_str()),
            None => (lead, note),
        };
        let columns = annotation.columns_on(line);
        let mut cells = vec![b' '; columns.start - 1];
        cells.push(lead);
        cells.resize((columns.end - 1).min(line_length).max(cells.len()), b'~');
        if !note.is_empty() {
            cells.resize(line_length.max(cells.len()) + 1, b' ');
            cells.extend(note.bytes());
        }
        let label = format!("{:<1$}  ", annotation.origin.label, self.margin);
        (self.out).styled(style, [label.as_bytes(), &cells, b"\n"].concat());
    }
}

/// For `-dump-input=help`. LLVM's tests match how its first and last lines start.
pub fn print_legend(out: &mut Painter) {
    out.write(
        "The following description was requested by -dump-input=help.

The dump shows the input, with a line of marks under it for each search.
-dump-input says when it appears, -dump-input-filter and -dump-input-context
say how much of it, and -v and -vv add the searches that went well.
FILECHECK_OPTS can hold any of these.

",
    );
    for (sample, meaning) in [
        ("7:", "input line 7, with its newline shown as a space"),
        ("next:9", "the CHECK-NEXT on line 9 of the check file"),
        ("dag:9'2", "the third result for that directive"),
        ("not:imp1", "the first -implicit-check-not"),
        ("^~~", "a good match"),
        ("!~~", "a match that is excluded, misplaced or discarded"),
        ("X~~", "text that was searched without a match"),
        ("?", "the nearest thing to a match"),
        ("...", "lines left out"),
    ] {
        out.write("  - ");
        out.styled(Style::Bold, sample);
        out.write(format!("{:1$}{meaning}\n", "", 10 - sample.len()));
    }
    out.write("  - colors ");
    for (style, meaning, separator) in [
        (Style::Green, "success", ", "),
        (Style::Red, "error", ", "),
        (Style::Magenta, "fuzzy match", ", "),
        (Style::Cyan, "discarded match", ", "),
        (Style::OnCyan, "unmatched input", "\n"),
    ] {
        out.styled(style, meaning);
        out.write(separator);
    }
}
