//! Which words of a failed check differ from the line that was found.
//!
//! The work grows with the product of the lines' lengths, which `LINE_LIMIT` bounds.

use std::ops::Range;

use super::mismatch::Mismatch;
use super::pattern::{self, PatternWord, Values};

/// The most words of output that one regex is tried on.
pub(super) const LONGEST_MATCH: usize = 48;
/// Leaving a word of the pattern unmatched is worse than leaving any number of the output's.
const UNMATCHED_PATTERN_WORD: u32 = 1000;

/// A labelled line of a failed check's explanation.
#[derive(Debug)]
pub(crate) struct Row {
    pub label: &'static str,
    pub text: String,
    /// The parts of `text` that differ, in order and apart.
    marks: Vec<Range<usize>>,
}

impl Row {
    /// The text in pieces, of which every second one is marked. The first is not.
    pub fn pieces(&self) -> Vec<&str> {
        let inner = self.marks.iter().flat_map(|mark| [mark.start, mark.end]);
        let cuts: Vec<usize> = [0]
            .into_iter()
            .chain(inner)
            .chain([self.text.len()])
            .collect();
        cuts.windows(2).map(|it| &self.text[it[0]..it[1]]).collect()
    }

    /// A line with `sign` in the columns of the marked pieces, where there can be no colour.
    pub fn pointers(&self, sign: &str) -> Option<String> {
        let pieces = self
            .pieces()
            .into_iter()
            .zip([" ", sign].into_iter().cycle());
        let fill = |(piece, sign): (&str, &str)| sign.repeat(console::measure_text_width(piece));
        let line: String = pieces.map(fill).collect();
        (!self.marks.is_empty()).then(|| line.trim_end().to_owned())
    }
}

/// Words of the pattern that matched nothing, and the words of output that stand in their place.
#[derive(Default)]
struct Gap {
    expected: Range<usize>,
    found: Range<usize>,
}

/// A check's pattern, ready to be compared with lines of output.
pub(super) struct Comparison<'a> {
    mismatch: &'a Mismatch,
    values: &'a Values,
    words: Vec<PatternWord>,
}

impl<'a> Comparison<'a> {
    pub fn new(mismatch: &'a Mismatch, values: &'a Values) -> Comparison<'a> {
        let is_literal = mismatch.directive.contains("{LITERAL}");
        Comparison {
            words: pattern::pattern_words(&mismatch.expected, is_literal, values),
            mismatch,
            values,
        }
    }

    /// The mismatch's rows with their marks, and then the values of the variables that differ.
    pub fn rows(&self) -> Vec<Row> {
        let row = |(label, text): (&'static str, &str)| Row {
            label,
            text: text.replace('\t', " "),
            marks: Vec::new(),
        };
        let mut rows: Vec<Row> = self.mismatch.rows().into_iter().map(row).collect();
        let Some(found) = &self.mismatch.found else {
            return rows;
        };
        if self.mismatch.is_excluded() {
            rows[1].marks.extend(self.find_in(found));
            return rows;
        }
        let gaps = self.mark(&mut rows[1], found);
        if let Some(closest) = &self.mismatch.closest {
            // FileCheck's guess only distracts when the line in the expected place is as near.
            if unmatched(&self.mark(&mut rows[2], closest)).count() >= unmatched(&gaps).count() {
                rows.remove(2);
            }
        }
        if self.shares_nothing(&gaps) {
            return rows;
        }
        let places = |gap: &Gap| span(self.words_of(gap).iter().map(|it| &it.place));
        rows[0].marks = gaps.iter().filter_map(places).collect();
        let mut variables =
            Vec::from_iter(unmatched(&gaps).flat_map(|at| &self.words[at].variables));
        variables.sort_unstable();
        variables.dedup();
        let values = variables.into_iter().map(|&at| &self.values[at]);
        let values = Vec::from_iter(values.map(|(name, value)| format!("{name} = {value}")));
        rows.extend((!values.is_empty()).then(|| row(("with", &values.join(", ")))));
        rows
    }

    /// The words that changed, so that one rename is one cause on whichever line it shows.
    pub fn cause(&self) -> String {
        let whole = self.without_names(&self.words);
        let Some(found) = (self.mismatch.found.as_ref()).filter(|_| !self.mismatch.is_excluded())
        else {
            return format!("{}\n{whole}", self.mismatch.is_excluded());
        };
        let words = pattern::words(found);
        let gaps = self.gaps(found, &words);
        let changes = gaps.iter().map(|gap| {
            let new = words[gap.found.clone()].iter().map(|it| &found[it.clone()]);
            (self.without_names(self.words_of(gap)), without_numbers(new))
        });
        let mut changes: Vec<_> = changes.filter(|(old, new)| old != new).collect();
        changes.sort();
        changes.dedup();
        if changes.is_empty() {
            // Changed numbers are too common to be a cause, unless they are in lines of one form.
            format!("numbers in\n{whole}")
        } else {
            format!("{changes:?}")
        }
    }

    /// Marks the words of `line` that the pattern does not match.
    fn mark(&self, row: &mut Row, line: &str) -> Vec<Gap> {
        let words = pattern::words(line);
        let gaps = self.gaps(line, &words);
        if !self.shares_nothing(&gaps) {
            let places = |gap: &Gap| span(words[gap.found.clone()].iter());
            row.marks = gaps.iter().filter_map(places).collect();
        }
        gaps
    }

    /// Marking all of two lines would tell the reader nothing.
    fn shares_nothing(&self, gaps: &[Gap]) -> bool {
        unmatched(gaps).count() == self.words.len()
    }

    fn words_of(&self, gap: &Gap) -> &[PatternWord] {
        &self.words[gap.expected.clone()]
    }

    fn text_of(&self, word: &PatternWord) -> &str {
        &self.mismatch.expected[word.place.clone()]
    }

    /// Tests that fail alike give their variables different names.
    fn without_names(&self, words: &[PatternWord]) -> String {
        let text = |word| self.text_of(word);
        without_numbers(
            words
                .iter()
                .map(|it| if it.is_literal { text(it) } else { "*" }),
        )
    }

    fn find_in(&self, line: &str) -> Option<Range<usize>> {
        let sources = Vec::from_iter(self.words.iter().map(|word| &*word.source));
        let found = pattern::compile(&sources.join(r"\s*"))?.find(line.as_bytes())?;
        let is_text = line.get(found.range()).is_some_and(|it| !it.is_empty());
        is_text.then(|| found.range())
    }

    /// Matches as many of the pattern's words as can be, in order, and gives what is left.
    fn gaps(&self, line: &str, found: &[Range<usize>]) -> Vec<Gap> {
        let (rows, columns) = (self.words.len(), found.len());
        // From each pair of positions to the end: the least cost, and the next pair on that way.
        let mut best = vec![vec![(0, (0, 0)); columns + 1]; rows + 1];
        for (column, cell) in best[rows][..columns].iter_mut().enumerate() {
            *cell = ((columns - column) as u32, (rows, column + 1));
        }
        let mut matched = vec![vec![false; columns + 1]; rows + 1];
        for (row, word) in self.words.iter().enumerate().rev() {
            let (matches, longest) = self.matcher(word);
            for column in (0..=columns).rev() {
                let cost = best[row + 1][column].0 + UNMATCHED_PATTERN_WORD;
                let mut choice = (cost, (row + 1, column));
                if column < columns && best[row][column + 1].0 < choice.0 {
                    choice = (best[row][column + 1].0 + 1, (row, column + 1));
                }
                for end in column..=columns.min(column + longest) {
                    let text = || span(found[column..end].iter()).map_or("", |it| &line[it]);
                    if best[row + 1][end].0 <= choice.0 && matches(text()) {
                        choice = (best[row + 1][end].0, (row + 1, end));
                        matched[row][column] = true;
                    }
                }
                best[row][column] = choice;
            }
        }

        let (mut gaps, mut at) = (vec![Gap::default()], (0, 0));
        while at != (rows, columns) {
            let is_match = matched[at.0][at.1];
            at = best[at.0][at.1].1;
            match gaps.last_mut().filter(|_| !is_match) {
                Some(gap) => (gap.expected.end, gap.found.end) = at,
                None => gaps.push(Gap {
                    expected: at.0..at.0,
                    found: at.1..at.1,
                }),
            }
        }
        trim_ends(&mut gaps, found);
        gaps.retain(|gap| !gap.expected.is_empty() || !gap.found.is_empty());
        gaps
    }

    /// Says whether a text matches the word, and gives the most words of output that it can take.
    fn matcher(&self, word: &PatternWord) -> (impl Fn(&str) -> bool, usize) {
        let literal = word.is_literal.then(|| self.text_of(word));
        let regex = literal.is_none().then(|| format!("^(?:{})$", word.source));
        let regex = regex.and_then(|source| pattern::compile(&source));
        let matches = move |text: &str| match (literal, &regex) {
            (Some(literal), _) => text == literal,
            (None, Some(regex)) => regex.is_match(text.as_bytes()),
            (None, None) => !text.contains(' '),
        };
        (matches, if word.is_literal { 1 } else { LONGEST_MATCH })
    }
}

/// The positions of the pattern's words that matched nothing.
fn unmatched(gaps: &[Gap]) -> impl Iterator<Item = usize> {
    gaps.iter().flat_map(|gap| gap.expected.clone())
}

/// A pattern may match a part of a line. So before its first match and after its last, only as many
/// words differ as it has unmatched there, with those that touch them.
fn trim_ends(gaps: &mut [Gap], found: &[Range<usize>]) {
    let [first, .., last] = gaps else {
        return;
    };
    let is_attached = |at: usize| found[at - 1].end == found[at].start;
    let mut start = first.found.end.saturating_sub(first.expected.len());
    while (1..first.found.end).contains(&start) && is_attached(start) {
        start -= 1;
    }
    first.found.start = start;
    let mut end = last.found.end.min(last.found.start + last.expected.len());
    while (last.found.start + 1..last.found.end).contains(&end) && is_attached(end) {
        end += 1;
    }
    last.found.end = end;
}

/// From the start of the first place to the end of the last.
fn span<'a>(mut places: impl DoubleEndedIterator<Item = &'a Range<usize>>) -> Option<Range<usize>> {
    let first = places.next()?;
    Some(first.start..places.next_back().unwrap_or(first).end)
}

pub(super) fn without_numbers<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let words = Vec::from_iter(words);
    words.join(" ").replace(|c: char| c.is_ascii_digit(), "")
}
