//! Matches a script against the input: the order, line and overlap rules of the directives.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::directive::Kind;
use crate::matcher::{Matcher, Miss, beyond_limits};
use crate::options::{Options, Verbosity};
use crate::pattern::Pattern;
use crate::script::{Script, is_unordered};
use crate::text::is_line_break;

/// A `CHECK-COUNT` may match the empty string this many times.
const MAX_EMPTY_REPEATS: u32 = 100_000;
/// In a run of `CHECK-DAG` lines this long, a repeated pattern resumes where its twin left off.
const LONG_DAG_GROUP: usize = 32;

/// One search for a pattern.
pub struct Search<'s, 'a> {
    pub pattern: &'s Pattern<'a>,
    pub window: Range<usize>,
    /// Which of a `CHECK-COUNT`'s matches, from 1.
    pub repetition: u32,
}

pub enum Event<'s, 'a> {
    Found(Search<'s, 'a>, Range<usize>),
    Missed(Search<'s, 'a>, Miss<'a>),
    /// The match just found is on the wrong line. `gap` leads up to it from the one before.
    WrongLine {
        pattern: &'s Pattern<'a>,
        gap: Range<usize>,
        found: Range<usize>,
    },
    /// The `CHECK-DAG` match just found overlaps this earlier one.
    Discarded(Range<usize>),
}

pub trait Observer<'a> {
    /// Whether to go on after a failure, to find the others.
    const WANTS_EVERY_FAILURE: bool;

    fn observe(&mut self, event: Event<'_, 'a>, matcher: &Matcher<'a>);
}

/// Wants only the verdict.
pub struct Silent;

impl<'a> Observer<'a> for Silent {
    const WANTS_EVERY_FAILURE: bool = false;

    fn observe(&mut self, _: Event<'_, 'a>, _: &Matcher<'a>) {}
}

/// When `--enable-var-scope` forgets numeric variables.
#[derive(PartialEq)]
pub enum NumericScope {
    /// As LLVM 21 and earlier do, by accident.
    FirstLabelOnly,
    EveryLabel,
}

pub struct Checker<'s, 'a, O> {
    pub script: &'s Script<'a>,
    pub options: &'s Options,
    pub numeric_scope: NumericScope,
    pub matcher: Matcher<'a>,
    pub observer: &'s mut O,
}

/// Throughout, `None` is a failure that the observer has been told of.
impl<'s, 'a, O: Observer<'a>> Checker<'s, 'a, O> {
    pub fn passes(mut self) -> bool {
        let is_label = |pattern: &Pattern| pattern.directive.kind == Kind::Label;
        let mut rest = 0..self.matcher.input.text.len();
        let mut passed = true;
        for (index, block) in self.script.patterns.split_inclusive(is_label).enumerate() {
            // Each label is found first, and bounds the search for the patterns before it.
            let mut region = rest.clone();
            if let Some(label) = block.last().filter(|last| is_label(last)) {
                let Some(found) = self.expect(label, rest.clone(), 1) else {
                    return false;
                };
                (region.end, rest.start) = (found.end, found.end);
            }
            if index > 0 && self.options.enable_var_scope {
                self.matcher.values.forget_local_strings();
                if index == 1 || self.numeric_scope == NumericScope::EveryLabel {
                    self.matcher.values.forget_local_numbers();
                }
            }
            passed &= self.check_block(block, region).is_some();
            if !passed && !O::WANTS_EVERY_FAILURE {
                break;
            }
        }
        passed
    }

    fn tell(&mut self, event: Event<'_, 'a>) {
        self.observer.observe(event, &self.matcher);
    }

    fn check_block(&mut self, block: &'s [Pattern<'a>], mut region: Range<usize>) -> Option<()> {
        for step in block.split_inclusive(|pattern| !is_unordered(pattern)) {
            let (pattern, unordered) = step.split_last()?;
            let mut excluded = [&self.script.implicit_nots[..], &[]];
            for run in unordered.chunk_by(|a, b| a.directive.kind == b.directive.kind) {
                if run[0].directive.kind == Kind::Not {
                    excluded[1] = run;
                } else {
                    let extent = self.match_dag_group(run, region.clone())?;
                    self.exclude(std::mem::take(&mut excluded), region.start..extent.start)?;
                    region.start = extent.end;
                }
            }
            let found = self.match_repeatedly(pattern, region.clone())?;
            let gap = region.start..found.start;
            region.start = found.end;
            self.check_line(pattern, gap.clone(), found)?;
            self.exclude(excluded, gap)?;
        }
        Some(())
    }

    fn expect(
        &mut self,
        pattern: &Pattern<'a>,
        window: Range<usize>,
        repetition: u32,
    ) -> Option<Range<usize>> {
        let result = self.matcher.find(pattern, window.clone());
        let found = result.as_ref().ok().cloned();
        self.tell(outcome(pattern, window, repetition, result));
        found
    }

    fn match_repeatedly(
        &mut self,
        pattern: &Pattern<'a>,
        window: Range<usize>,
    ) -> Option<Range<usize>> {
        let mut extent = self.expect(pattern, window.clone(), 1)?;
        let mut empty_repeats = 0;
        for repetition in 2..=pattern.directive.count {
            let rest = extent.end..window.end;
            if empty_repeats == MAX_EMPTY_REPEATS {
                let miss = Err(beyond_limits(pattern));
                self.tell(outcome(pattern, rest, repetition, miss));
                return None;
            }
            let found = self.expect(pattern, rest, repetition)?;
            empty_repeats += u32::from(found.end == extent.end);
            extent.end = found.end;
        }
        Some(extent)
    }

    fn check_line(
        &mut self,
        pattern: &Pattern<'a>,
        gap: Range<usize>,
        found: Range<usize>,
    ) -> Option<()> {
        let wanted = match pattern.directive.kind {
            Kind::Next | Kind::Empty => 1,
            Kind::Same => 0,
            _ => return Some(()),
        };
        let skipped = &self.matcher.input.text[gap.clone()];
        if line_starts(skipped).take(2).count() == wanted {
            return Some(());
        }
        self.tell(Event::WrongLine {
            pattern,
            gap,
            found,
        });
        None
    }

    fn exclude(&mut self, patterns: [&[Pattern<'a>]; 2], window: Range<usize>) -> Option<()> {
        let mut passed = true;
        for pattern in patterns.into_iter().flatten() {
            let result = self.matcher.find(pattern, window.clone());
            passed &= matches!(result, Err(Miss::NotFound));
            self.tell(outcome(pattern, window.clone(), 1, result));
        }
        passed.then_some(())
    }

    /// From the start of the first match to the end of the last.
    fn match_dag_group(
        &mut self,
        group: &[Pattern<'a>],
        window: Range<usize>,
    ) -> Option<Range<usize>> {
        let shows_discards = self.options.verbosity() == Verbosity::Everything;
        let resumes = group.len() >= LONG_DAG_GROUP && !shows_discards;
        let mut resume_points = HashMap::new();
        let mut taken = BTreeSet::new();
        let (mut first, mut last) = (window.end, window.start);
        for pattern in group {
            let mut own_start = window.start;
            let start = match resumes.then(|| self.matcher.identity(pattern)).flatten() {
                Some(identity) => resume_points.entry(identity).or_insert(window.start),
                None => &mut own_start,
            };
            let found = self.match_dag(pattern, start, window.end, &taken)?;
            (first, last) = (first.min(found.start), last.max(found.end));
            if !self.options.allow_dag_overlap {
                taken.insert((found.end, found.start));
            }
        }
        Some(first..last)
    }

    /// Finds a match that overlaps none of the `(end, start)` pairs in `taken`. Moves `start` past
    /// the matches that a later search for the same pattern is sure to discard in the same way.
    fn match_dag(
        &mut self,
        pattern: &Pattern<'a>,
        start: &mut usize,
        end: usize,
        taken: &BTreeSet<(usize, usize)>,
    ) -> Option<Range<usize>> {
        let shows_discards = self.options.verbosity() == Verbosity::Everything;
        let mut from = *start;
        loop {
            let result = self.matcher.find(pattern, from..end);
            let overlap = result.as_ref().ok().and_then(|found| {
                let &(taken_end, taken_start) = taken.range((found.start + 1, 0)..).next()?;
                (taken_start < found.end).then_some((found.start, taken_start..taken_end))
            });
            let Some((found_start, earlier)) = overlap else {
                let found = result.as_ref().ok().cloned();
                self.tell(outcome(pattern, from..end, 1, result));
                return found;
            };
            if shows_discards {
                self.tell(outcome(pattern, from..end, 1, result));
                self.tell(Event::Discarded(earlier.clone()));
            }
            if from == *start && found_start >= earlier.start {
                *start = earlier.end;
            }
            from = earlier.end;
        }
    }
}

fn outcome<'s, 'a>(
    pattern: &'s Pattern<'a>,
    window: Range<usize>,
    repetition: u32,
    result: Result<Range<usize>, Miss<'a>>,
) -> Event<'s, 'a> {
    let search = Search {
        pattern,
        window,
        repetition,
    };
    match result {
        Ok(found) => Event::Found(search, found),
        Err(miss) => Event::Missed(search, miss),
    }
}

/// The position after each line break. CR and LF together, in either order, are one break.
pub fn line_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut at = 0;
    std::iter::from_fn(move || {
        at += text[at..].iter().position(|&byte| is_line_break(byte))?;
        at += match text[at..] {
            [b'\n', b'\r', ..] | [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        Some(at)
    })
}
