//! Finds the hashes of git commits in a program's strings. Each commit changes them.

use std::ops::Range;

use crate::elf::{Address, Content, Image};

const FULL: usize = 40;
/// `git describe` ends with this, and then seven digits or more.
const DESCRIBED: &[u8] = b"-g";
const SHORTEST: usize = 7;

fn is_digit(byte: &u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'a'..=b'f')
}

/// In the order of their addresses.
pub fn find(image: &Image) -> Vec<Range<Address>> {
    let mut found = Vec::new();
    for section in image
        .sections
        .iter()
        .filter(|it| matches!(it.content, Content::Constants | Content::Variables))
    {
        let start = section.range.start;
        let hashes = hashes_in(image.bytes(section.range.clone())).into_iter();
        found.extend(hashes.map(|it| start + it.start as Address..start + it.end as Address));
    }
    found
}

fn hashes_in(bytes: &[u8]) -> Vec<Range<usize>> {
    let digits_from = |at: usize| {
        bytes[at..]
            .iter()
            .take(FULL + 1)
            .take_while(|it| is_digit(it))
            .count()
    };
    let digits_before = |at: usize| {
        bytes[..at]
            .iter()
            .rev()
            .take(FULL + 1)
            .take_while(|it| is_digit(it))
            .count()
    };
    // A whole hash has exactly one byte at a multiple of its length.
    let full = (0..bytes.len())
        .step_by(FULL)
        .filter(|at| is_digit(&bytes[*at]));
    let full = full.map(|at| at - digits_before(at)..at + digits_from(at));
    let described = memchr::memmem::find_iter(bytes, DESCRIBED);
    let described = described.filter(|at| bytes[..*at].last().is_some_and(u8::is_ascii_digit));
    let described = described
        .map(|at| at + DESCRIBED.len())
        .map(|at| at..at + digits_from(at));
    let mut found: Vec<_> = (full.filter(|it| it.len() == FULL))
        .filter(|it| bytes[it.clone()].iter().any(u8::is_ascii_lowercase))
        .chain(described.filter(|it| (SHORTEST..FULL).contains(&it.len())))
        .filter(|it| {
            bytes
                .get(it.end)
                .is_some_and(|next| *next == 0 || b" )-+,\n".contains(next))
        })
        .collect();
    found.sort_by_key(|it| it.start);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_a_whole_hash_or_the_end_of_a_description() {
        let hash = "0123456789abcdef0123456789abcdef01234567";
        for padding in 0..50 {
            let count = |text: &str| hashes_in(format!("{:padding$}{text}\0", "").as_bytes()).len();
            assert_eq!(count(&format!("LLVM (git {hash})")), 1);
            assert_eq!(count("version_120-45-g1a2b3c4d5"), 1);
            assert_eq!(count(&format!("{hash}8")), 0);
            assert_eq!(count(&hash[1..]), 0);
            assert_eq!(count(&"0123456789".repeat(4)), 0);
            assert_eq!(count("no-gdeadbeef"), 0);
        }
    }
}
