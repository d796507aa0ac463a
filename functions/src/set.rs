//! Some of the functions of one [`Table`](crate::Table), by their numbers.

use std::cell::RefCell;

use zstd::bulk::Decompressor;

/// It is above the functions of any program that can be read.
const MOST_BYTES: usize = 64 << 20;

thread_local! {
    /// Making one asks the processor for its features, which is slow in a virtual machine.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionSet {
    bits: Vec<u8>,
}

impl FunctionSet {
    /// Adds the functions whose flags are set. A recording has one byte for each function.
    pub fn add_flags(&mut self, flags: &[u8]) {
        self.make_room(flags.len().div_ceil(8));
        let (words, rest) = flags.as_chunks::<8>();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        for (bits, word) in self.bits.iter_mut().zip(words.iter().chain([&last])) {
            // The product has the lowest bit of each byte in its highest byte.
            let lowest = u64::from_le_bytes(*word) & 0x0101_0101_0101_0101;
            *bits |= (lowest.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
    }

    pub fn add_all(&mut self, other: &FunctionSet) {
        self.make_room(other.bits.len());
        (self.bits.iter_mut().zip(&other.bits)).for_each(|(ours, theirs)| *ours |= theirs);
    }

    pub fn insert(&mut self, function: usize) {
        self.make_room(function / 8 + 1);
        self.bits[function / 8] |= 1 << (function % 8);
    }

    pub fn contains(&self, function: usize) -> bool {
        (self.bits.get(function / 8)).is_some_and(|bits| bits >> (function % 8) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        !self.meets(self)
    }

    pub fn meets(&self, other: &FunctionSet) -> bool {
        let common = self.bits.iter().zip(&other.bits);
        common.fold(0, |any, (ours, theirs)| any | ours & theirs) != 0
    }

    pub fn common(&self, other: &FunctionSet) -> FunctionSet {
        let bits = self
            .bits
            .iter()
            .zip(&other.bits)
            .map(|(ours, theirs)| ours & theirs);
        FunctionSet {
            bits: bits.collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let bytes = self.bits.iter().enumerate().filter(|(_, bits)| **bits != 0);
        (bytes.flat_map(|(index, _)| index * 8..index * 8 + 8)).filter(|it| self.contains(*it))
    }

    /// `numbering` is that of the table, and [`FunctionSet::decode`] accepts no other.
    pub fn encode(&self, numbering: u64) -> Vec<u8> {
        let plain = [&numbering.to_le_bytes(), &self.bits[..]].concat();
        zstd::bulk::compress(&plain, 1).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8], numbering: u64) -> Option<FunctionSet> {
        let (own_numbering, set) = FunctionSet::decode_any(bytes)?;
        (own_numbering == numbering).then_some(set)
    }

    /// With the numbering that it was encoded under.
    pub fn decode_any(bytes: &[u8]) -> Option<(u64, FunctionSet)> {
        let size = zstd::zstd_safe::get_frame_content_size(bytes).ok()??;
        let size = MOST_BYTES.min(size as usize);
        let plain = DECOMPRESSOR
            .with_borrow_mut(|it| it.decompress(bytes, size))
            .ok()?;
        let (numbering, bits) = plain.split_first_chunk()?;
        let bits = bits.to_vec();
        Some((u64::from_le_bytes(*numbering), FunctionSet { bits }))
    }

    fn make_room(&mut self, bytes: usize) {
        self.bits.resize(self.bits.len().max(bytes), 0);
    }
}

impl FromIterator<usize> for FunctionSet {
    fn from_iter<T: IntoIterator<Item = usize>>(functions: T) -> FunctionSet {
        let mut set = FunctionSet::default();
        functions.into_iter().for_each(|it| set.insert(it));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_come_back_only_under_their_own_numbering() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..100 {
            let flags: Vec<u8> = (0..length).map(|_| random.u8(..4) / 3).collect();
            let mut set = FunctionSet::default();
            set.add_flags(&flags);
            let decoded = FunctionSet::decode(&set.encode(7), 7).unwrap();
            assert!(decoded.iter().eq((0..length).filter(|it| flags[*it] == 1)));
            assert_eq!(decoded.is_empty(), !flags.contains(&1));
            assert_eq!(FunctionSet::decode(&set.encode(7), 8), None);
            assert_eq!(
                FunctionSet::decode(set.encode(7).split_last().unwrap().1, 7),
                None
            );
        }
    }
}
