//! All that is kept of one build of a program.

use std::fs::File;
use std::io::Read;

use prost::Message;

use crate::FunctionSet;
use crate::names::{FunctionName, find_names};

/// It changes whenever a table of the same file would come out differently.
pub(crate) const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 1 << 30;

/// Functions are numbered by their flags. After those that stand for a function's entry come those
/// that stand for the constants which a function gives to a call that never returns.
#[derive(Clone, PartialEq, Message)]
pub struct Table {
    #[prost(uint32, tag = "1")]
    pub(crate) format: u32,
    /// One hash for each of [`WHOLE_PARTS`].
    #[prost(fixed64, repeated, tag = "2")]
    pub(crate) whole: Vec<u64>,
    #[prost(fixed64, repeated, tag = "3")]
    pub(crate) fingerprints: Vec<u64>,
    /// The [`name_key`](crate::names::name_key) of each function.
    #[prost(fixed64, repeated, tag = "4")]
    pub(crate) names: Vec<u64>,
    /// How many of the flags stand for an entry.
    #[prost(uint32, tag = "5")]
    pub(crate) entries: u32,
    /// The functions that can call `dlsym`.
    #[prost(uint32, repeated, tag = "6")]
    pub(crate) lookups: Vec<u32>,

    /// The fingerprint of each part of the program that can count as nearby, and 0 for the others.
    #[prost(fixed64, repeated, tag = "7")]
    pub(crate) parts: Vec<u64>,
    /// Triples of a holder of addresses, and the first and the end of the parts near one of those.
    /// Holders are the functions, then the root, and then all else that can lead to such parts.
    #[prost(uint32, repeated, tag = "8")]
    pub(crate) nearby: Vec<u32>,
    /// Pairs of a holder and another that includes it, in order.
    #[prost(uint32, repeated, tag = "9")]
    pub(crate) includers: Vec<u32>,

    #[prost(message, repeated, tag = "10")]
    pub(crate) exports: Vec<Export>,
    /// The hashes of the names without which it cannot be loaded.
    #[prost(fixed64, repeated, tag = "11")]
    pub(crate) imports: Vec<u64>,
    /// A hash of the commit hashes in its strings, which no fingerprint covers.
    #[prost(fixed64, tag = "12")]
    pub(crate) commits: u64,

    /// The places that a recording copy redirects, in order.
    #[prost(fixed32, repeated, tag = "13")]
    pub(crate) sites: Vec<u32>,
    #[prost(bytes = "vec", tag = "14")]
    pub(crate) site_lengths: Vec<u8>,
    #[prost(uint32, repeated, tag = "15")]
    pub(crate) site_flags: Vec<u32>,
    #[prost(uint32, tag = "16")]
    pub(crate) loaded_end: u32,
    #[prost(fixed64, tag = "17")]
    pub(crate) numbering: u64,
}

/// What every test of a program depends on. Each is the subject of "… changed".
pub(crate) const WHOLE_PARTS: [&str; 3] = [
    "the libraries that it needs, or how it is loaded,",
    "what it does on starting and ending, or the first values of its threads,",
    "bytes that no function refers to",
];

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Export {
    #[prost(fixed64, tag = "1")]
    pub name: u64,
    /// It covers the content of data, and of code that is not recorded.
    #[prost(fixed64, tag = "2")]
    pub fingerprint: u64,
    /// It is an inline function or the like, of which C++ requires every definition to be the same.
    #[prost(bool, tag = "3")]
    pub is_interchangeable: bool,
    /// Its number in [`Table::nearby`], or 0.
    #[prost(uint32, tag = "4")]
    pub holder: u32,
}

impl Table {
    pub fn function_count(&self) -> usize {
        self.fingerprints.len()
    }

    /// It tells this table's numbers of functions from any other's.
    pub fn numbering(&self) -> u64 {
        self.numbering
    }

    /// Whether one of the functions can reach any export by its name.
    pub fn has_lookup_among(&self, functions: &FunctionSet) -> bool {
        self.lookups
            .iter()
            .any(|it| functions.contains(*it as usize))
    }

    /// Each function with the name that it has in `file`, which may be a later build.
    pub fn names(
        &self,
        functions: &FunctionSet,
        file: &File,
    ) -> Vec<(usize, Option<FunctionName>)> {
        let keys: Vec<_> = functions
            .iter()
            .filter_map(|it| self.names.get(it).copied())
            .collect();
        functions.iter().zip(find_names(file, &keys)).collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        zstd::bulk::compress(&self.encode_to_vec(), 1).unwrap_or_default()
    }

    /// `None` if they are damaged, or of another format.
    pub fn from_bytes(bytes: &[u8]) -> Option<Table> {
        let mut plain = Vec::new();
        let mut decoder = zstd::Decoder::new(bytes).ok()?.take(MOST_BYTES);
        decoder.read_to_end(&mut plain).ok()?;
        Table::decode(&*plain).ok().filter(Table::is_consistent)
    }

    fn is_consistent(&self) -> bool {
        let is_function = |number: &u32| (*number as usize) < self.function_count();
        let is_data = |it: &[u32; 3]| it[1] <= it[2] && it[2] as usize <= self.parts.len();
        self.format == FORMAT
            && self.whole.len() == WHOLE_PARTS.len()
            && self.names.len() == self.function_count()
            && [self.site_lengths.len(), self.site_flags.len()] == [self.sites.len(); 2]
            && self.sites.is_sorted()
            && self.site_flags.iter().chain(&self.lookups).all(is_function)
            && self.nearby.as_chunks().0.iter().all(is_data)
    }
}
