//! The hash behind every fingerprint. It guards against accidents, and not against an attacker.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A hash of all that has been added, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hash(pub u64);

impl Hash {
    pub fn of(bytes: &[u8]) -> u64 {
        Hash::default().bytes(bytes).0
    }

    #[must_use]
    pub fn bytes(self, bytes: &[u8]) -> Hash {
        Hash(xxh3_64_with_seed(bytes, self.0))
    }

    #[must_use]
    pub fn number(self, number: impl Into<u64>) -> Hash {
        self.bytes(&number.into().to_le_bytes())
    }

    /// For things whose order does not matter.
    #[must_use]
    pub fn unordered(self, hashes: impl IntoIterator<Item = u64>) -> Hash {
        self.number(hashes.into_iter().fold(0, u64::wrapping_add))
    }
}

pub fn without_trailing_zeros(bytes: &[u8]) -> &[u8] {
    let last = bytes.iter().rposition(|byte| *byte != 0);
    &bytes[..last.map_or(0, |last| last + 1)]
}
