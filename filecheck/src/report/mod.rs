//! FileCheck's diagnostics. A [`Reporter`] turns the checker's events into messages, and into the
//! annotations that [`dump`] draws under the input.

pub mod dump;
mod notes;
pub mod paint;
pub mod source;

use std::ops::Range;

use crate::checker::{Event, Observer, Search, line_starts};
use crate::diagnostic::{Diagnostic, Sequel};
use crate::directive::{Directive, Kind};
use crate::matcher::{Matcher, Miss};
use crate::options::{DumpWhen, Options, Verbosity};
use crate::pattern::Pattern;
use crate::text::show;
use dump::{Annotation, Mark, Origin};
use paint::Painter;
use source::{Severity, Source};

/// Everything that directives and definitions are read from.
pub struct ScriptSources<'a> {
    pub check_file: Source<'a>,
    pub defines: Source<'a>,
    pub implicit_nots: Vec<Source<'a>>,
}

impl ScriptSources<'_> {
    fn print(&self, out: &mut Painter, severity: Severity, at: &[u8], message: &str) {
        let mut sources =
            ([&self.check_file, &self.defines].into_iter()).chain(&self.implicit_nots);
        match sources.find_map(|source| Some((source, source.offset_of(at)?))) {
            Some((source, offset)) => source.print(out, severity, (offset, 0), message),
            None => out.write(format!("{message}\n")),
        }
    }

    pub fn print_error(&self, out: &mut Painter, error: &Diagnostic) {
        match error.at {
            Some(at) => self.print(out, Severity::Error, at, &error.message),
            None => out.write(format!("{}\n", error.message)),
        }
        if error.sequel == Sequel::BlankLine {
            out.write("\n");
        }
    }

    fn origin(&self, directive: &Directive) -> Origin {
        let kind = match directive.kind {
            Kind::End => "eof".into(),
            _ => directive.suffix().unwrap_or("check").to_ascii_lowercase(),
        };
        let holds_it = |source: &Source| source.offset_of(directive.text).is_some();
        let label = match self.check_file.offset_of(directive.text) {
            Some(offset) => format!("{kind}:{}", self.check_file.position(offset).line),
            None => {
                let index = self.implicit_nots.iter().position(holds_it);
                format!("{kind}:imp{}", index.map_or(0, |index| index + 1))
            }
        };
        let identity = directive.text.as_ptr().addr();
        Origin { label, identity }
    }
}

pub struct Reporter<'r> {
    pub options: &'r Options,
    pub sources: &'r ScriptSources<'r>,
    pub input: &'r Source<'r>,
    pub out: &'r mut Painter,
    pub annotations: Vec<Annotation>,
}

impl<'a> Observer<'a> for Reporter<'_> {
    const WANTS_EVERY_FAILURE: bool = true;

    fn observe(&mut self, event: Event<'_, 'a>, matcher: &Matcher<'a>) {
        match event {
            Event::Found(search, found) => self.found(&search, found, matcher),
            Event::Missed(search, miss) => self.missed(&search, &miss, matcher),
            Event::WrongLine {
                pattern,
                gap,
                found,
            } => self.wrong_line(pattern, gap, found),
            Event::Discarded(_) if self.may_dump() => self.revise_last(Mark::Discarded),
            Event::Discarded(earlier) => {
                self.note(earlier, "match discarded, overlaps earlier DAG match here");
            }
        }
    }
}

impl Reporter<'_> {
    /// If so, whatever is not an error goes into the dump alone.
    fn may_dump(&self) -> bool {
        self.options.dump_when() != DumpWhen::Never
    }

    fn note(&mut self, range: Range<usize>, message: &str) {
        (self.input).print(
            self.out,
            Severity::Note,
            (range.start, range.len()),
            message,
        );
    }

    fn note_at(&mut self, offset: usize, message: &str) {
        self.note(offset..offset, message);
    }

    fn annotate(&mut self, pattern: &Pattern, mark: Mark, range: Range<usize>, note: Option<&str>) {
        if self.may_dump() {
            self.annotations.push(Annotation {
                origin: self.sources.origin(&pattern.directive),
                mark,
                start: self.input.position(range.start),
                end: self.input.position(range.end),
                note: note.map(str::to_string),
            });
        }
    }

    /// Changes the mark on the latest annotations, as far back as they are about one pattern.
    fn revise_last(&mut self, mark: Mark) {
        let latest = self.annotations.last().map(|last| last.origin.identity);
        (self.annotations.iter_mut().rev())
            .take_while(|annotation| Some(annotation.origin.identity) == latest)
            .for_each(|annotation| annotation.mark = mark);
    }

    fn headline(&mut self, search: &Search, is_error: bool, outcome: &str) {
        let directive = &search.pattern.directive;
        let mut message = match (directive.kind, directive.suffix()) {
            (Kind::End, _) => "implicit EOF".into(),
            (_, Some(suffix)) => format!("{}-{suffix}", show(directive.prefix)),
            (_, None) => show(directive.prefix).into_owned(),
        };
        if directive.is_literal {
            message += "{LITERAL}";
        }
        let role = match directive.kind {
            Kind::Not => "excluded",
            _ => "expected",
        };
        message += &format!(": {role} string {outcome} in input");
        if directive.count > 1 {
            message += &format!(" ({} out of {})", search.repetition, directive.count);
        }
        let severity = match is_error {
            true => Severity::Error,
            false => Severity::Remark,
        };
        (self.sources).print(self.out, severity, directive.text, &message);
    }

    fn found<'a>(&mut self, search: &Search<'_, 'a>, found: Range<usize>, matcher: &Matcher<'a>) {
        let pattern = search.pattern;
        let (mark, shown_from) = match pattern.directive.kind {
            Kind::Not => (Mark::Excluded, Verbosity::Errors),
            Kind::End => (Mark::Good, Verbosity::Everything),
            _ => (Mark::Good, Verbosity::Matches),
        };
        if self.options.verbosity() < shown_from {
            return;
        }
        let is_error = mark == Mark::Excluded;
        let prints = is_error || !self.may_dump();
        self.annotate(pattern, mark, found.clone(), None);
        if prints {
            self.headline(search, is_error, "found");
            self.note(found.clone(), "found here");
        }
        let substitutions = notes::substitutions(pattern, matcher);
        let substitutions = substitutions.map(|note| (found.start..found.start, note));
        for (range, note) in substitutions.chain(notes::captures(pattern, matcher)) {
            self.annotate(pattern, mark, range.clone(), Some(&note));
            if prints {
                self.note(range, &note);
            }
        }
    }

    fn missed<'a>(&mut self, search: &Search<'_, 'a>, miss: &Miss, matcher: &Matcher<'a>) {
        let (pattern, start) = (search.pattern, search.window.start);
        let is_expected = pattern.directive.kind != Kind::Not;
        let (mark, errors) = match miss {
            Miss::Invalid(errors) => (Mark::InvalidPattern, &errors[..]),
            Miss::NotFound if is_expected => (Mark::Missing, &[][..]),
            Miss::NotFound if self.options.very_verbose => (Mark::RightlyAbsent, &[][..]),
            Miss::NotFound => return,
        };
        let is_error = mark != Mark::RightlyAbsent;
        let prints = is_error || !self.may_dump();
        self.annotate(pattern, mark, search.window.clone(), None);
        for error in errors {
            self.sources.print_error(self.out, error);
            self.annotate(pattern, mark, start..start, Some(&error.message));
        }
        if prints && errors.is_empty() {
            self.headline(search, is_error, "not found");
            self.note_at(start, "scanning from here");
        }
        for note in notes::substitutions(pattern, matcher) {
            self.annotate(pattern, mark, start..start, Some(&note));
            if prints {
                self.note_at(start, &note);
            }
        }
        let searched = &self.input.text[search.window.clone()];
        if is_expected && let Some(offset) = notes::near_miss(pattern, searched) {
            let at = start + offset;
            self.annotate(pattern, Mark::NearMiss, at..at, None);
            self.note_at(at, "possible intended match here");
        }
    }

    fn wrong_line(&mut self, pattern: &Pattern, gap: Range<usize>, found: Range<usize>) {
        let directive = &pattern.directive;
        let next_line = line_starts(&self.input.text[gap.clone()]).next();
        let (problem, skipped_line) = match (directive.kind, next_line) {
            (Kind::Same, _) => ("is not on the same line as the previous match", None),
            (_, None) => ("is on the same line as previous match", None),
            _ => ("is not on the line after the previous match", next_line),
        };
        let (prefix, suffix) = (show(directive.prefix), directive.suffix().unwrap_or(""));
        let message = format!("{prefix}-{suffix}: {problem}");
        (self.sources).print(self.out, Severity::Error, directive.text, &message);
        self.note_at(gap.end, "'next' match was here");
        self.note_at(gap.start, "previous match ended here");
        if let Some(offset) = skipped_line {
            let message = "non-matching line after previous match is here";
            self.note_at(gap.start + offset, message);
        }
        match self.options.verbosity() {
            Verbosity::Errors => self.annotate(pattern, Mark::WrongLine, found, None),
            _ => self.revise_last(Mark::WrongLine),
        }
    }
}
