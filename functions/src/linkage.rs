//! The names by which programs and libraries reach each other.

use std::fs::File;

use object::read::ReadCache;
use rustc_hash::FxHashSet;

use crate::elf::{Dynamic, NotUnderstood, Reader};
use crate::hash::Hash;

/// What one file defines and imports. A stripped file has this too.
#[derive(Default)]
pub struct Linkage {
    /// Each has the hashes of names.
    pub(crate) defined: FxHashSet<u64>,
    pub(crate) imported: FxHashSet<u64>,
    pub(crate) weakly_imported: FxHashSet<u64>,
    /// The names of the libraries that the loader adds for it.
    pub needed: Vec<Vec<u8>>,
    pub own_name: Option<Vec<u8>>,
    pub is_program: bool,
    /// It imports `dlsym`, and so can reach a name that no table shows.
    pub looks_up_names: bool,
}

impl Linkage {
    pub fn of(file: &File) -> Result<Linkage, NotUnderstood> {
        let cache = ReadCache::new(file);
        let reader = Reader::new(&cache)?;
        let dynamic = Dynamic::read(&reader)?;
        let mut linkage = Linkage {
            needed: dynamic.needed.iter().map(|it| it.to_vec()).collect(),
            own_name: dynamic.own_name.map(<[u8]>::to_vec),
            is_program: dynamic.is_program(&reader.headers),
            ..Linkage::default()
        };
        for symbol in &dynamic.symbols {
            linkage.looks_up_names |= symbol.is_lookup();
            let names = match (symbol.is_defined, symbol.is_weak) {
                (true, _) => &mut linkage.defined,
                (false, false) => &mut linkage.imported,
                (false, true) => &mut linkage.weakly_imported,
            };
            names.insert(Hash::of(symbol.name));
        }
        Ok(linkage)
    }
}
