//! The text under test, and substring search in it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::Range;

use memchr::memmem;

/// The most bytes that an index hashes at each position.
const GRAM: usize = 8;
/// Building an index costs about as much as scanning the input this many times.
const SCANS_PER_INDEX: usize = 64;
/// Shorter stretches are quicker to scan than to look up.
const SHORT_SCAN: usize = 1024;

pub struct Input<'a> {
    pub text: &'a [u8],
    pub ignore_case: bool,
    /// What patterns are compared with: `text`, in lower case if case is ignored.
    pub searched: Cow<'a, [u8]>,
    /// One for each gram width. A long run of `CHECK-DAG` or `CHECK-NOT` lines searches the same
    /// stretch once a line, which without an index takes quadratic time.
    indexes: [LazyIndex; GRAM],
}

#[derive(Default)]
struct LazyIndex {
    bytes_scanned: Cell<usize>,
    index: OnceCell<GramIndex>,
}

impl<'a> Input<'a> {
    pub fn new(text: &'a [u8], ignore_case: bool) -> Self {
        let searched = if ignore_case {
            Cow::Owned(text.to_ascii_lowercase())
        } else {
            Cow::Borrowed(text)
        };
        Input {
            text,
            ignore_case,
            searched,
            indexes: Default::default(),
        }
    }

    /// Where `needle` first occurs wholly inside `window`. It must not be empty, and must be in
    /// lower case if case is ignored.
    pub fn find(&self, needle: &[u8], window: Range<usize>) -> Option<usize> {
        let text = &self.searched[..window.end];
        let mut from = window.start;
        // Most patterns match within a few bytes, sooner than a searcher could be set up.
        for _ in 0..3 {
            from += memchr::memchr(needle[0], &text[from..])?;
            if text[from..].starts_with(needle) {
                self.charge(needle, from - window.start);
                return Some(from);
            }
            from += 1;
            if from - window.start > SHORT_SCAN {
                break;
            }
        }
        let found = match self.index_for(needle) {
            Some(index) if text.len() - from > SHORT_SCAN => index.find(text, needle, from),
            _ => memmem::find(&text[from..], needle).map(|at| from + at),
        };
        self.charge(needle, found.unwrap_or(window.end) - window.start);
        found
    }

    fn charge(&self, needle: &[u8], bytes: usize) {
        let scanned = &self.indexes[needle.len().min(GRAM) - 1].bytes_scanned;
        scanned.set(scanned.get().saturating_add(bytes));
    }

    fn index_for(&self, needle: &[u8]) -> Option<&GramIndex> {
        let width = needle.len().min(GRAM);
        let lazy = &self.indexes[width - 1];
        let length = self.searched.len();
        let pays = lazy.bytes_scanned.get() / SCANS_PER_INDEX > length.max(SHORT_SCAN);
        let build = || GramIndex::new(&self.searched, width);
        (pays && u32::try_from(length).is_ok()).then(|| lazy.index.get_or_init(build))
    }
}

/// Every position of a text, bucketed by the hash of the `width` bytes that start there.
struct GramIndex {
    width: usize,
    bucket_bits: u32,
    bucket_starts: Vec<u32>,
    /// Ascending within each bucket.
    positions: Vec<u32>,
}

impl GramIndex {
    fn new(text: &[u8], width: usize) -> Self {
        let bucket_bits = (text.len() / 8).max(2).ilog2();
        let mut bucket_starts = vec![0u32; (1 << bucket_bits) + 1];
        for gram in text.windows(width) {
            bucket_starts[bucket_of(gram, bucket_bits)] += 1;
        }
        let mut total = 0;
        for count in &mut bucket_starts {
            total += *count;
            *count = total;
        }
        let mut positions = vec![0; total as usize];
        for (at, gram) in text.windows(width).enumerate().rev() {
            let start = &mut bucket_starts[bucket_of(gram, bucket_bits)];
            *start -= 1;
            positions[*start as usize] = at as u32;
        }
        GramIndex {
            width,
            bucket_bits,
            bucket_starts,
            positions,
        }
    }

    fn positions_like(&self, gram: &[u8]) -> &[u32] {
        let bucket = bucket_of(gram, self.bucket_bits);
        let starts = &self.bucket_starts;
        &self.positions[starts[bucket] as usize..starts[bucket + 1] as usize]
    }

    /// `text` is a prefix of the indexed text.
    fn find(&self, text: &[u8], needle: &[u8], from: usize) -> Option<usize> {
        let grams = needle.windows(self.width);
        let (offset, rarest) = (grams.map(|gram| self.positions_like(gram)).enumerate())
            .min_by_key(|(_, positions)| positions.len())?;
        let first = rarest.partition_point(|&at| (at as usize) < from + offset);
        (rarest[first..].iter().map(|&at| at as usize - offset))
            .take_while(|&start| start < text.len())
            .find(|&start| text[start..].starts_with(needle))
    }
}

fn bucket_of(gram: &[u8], bits: u32) -> usize {
    let word = (gram.iter()).fold(0, |word, &byte| word << 8 | u64::from(byte));
    (word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_a_scan_finds() {
        let text: String = (0..3000).map(|n| format!("v{} = 1\n", n % 1700)).collect();
        let input = Input::new(text.as_bytes(), false);
        for n in 0..3000 {
            let needle = format!("v{n} = 1\nv");
            let needle = &needle.as_bytes()[..if n % 2 == 0 { 4 } else { needle.len() }];
            let window = n * 3..text.len() - n * 2;
            let scanned = memmem::find(&text.as_bytes()[window.clone()], needle);
            assert_eq!(input.find(needle, window), scanned.map(|at| at + n * 3));
        }
        assert!(input.indexes[3].index.get().is_some());
        assert!(input.indexes[GRAM - 1].index.get().is_some());
    }
}
