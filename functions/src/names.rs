//! Names of symbols, as they are compared and as they are shown.

use std::fs::File;

use cpp_demangle::{DemangleOptions, Symbol};
use object::read::ReadCache;
use rustc_hash::FxHashMap;

use crate::elf::Reader;
use crate::hash::Hash;

/// A hash of the name without its numbered parts, such as the end of `CSWTCH.123` or
/// `f.llvm.456`. Those change with the symbol's neighbours.
pub fn name_key(name: &[u8]) -> u64 {
    if memchr::memchr(b'.', name).is_none() {
        return Hash::of(name);
    }
    let parts = name.split(|byte| *byte == b'.');
    let named = parts.filter(|part| !part.iter().all(u8::is_ascii_digit));
    named.fold(Hash::default(), Hash::bytes).0
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FunctionName {
    /// Demangled, and without its parameters, as in `llvm::SIInstrInfo::foldImmediate`.
    pub readable: String,
    pub symbol: String,
}

impl FunctionName {
    fn of(symbol: &[u8]) -> FunctionName {
        let options = DemangleOptions::new().no_params().no_return_type();
        // What follows a dot names a piece that the compiler made of the function.
        let whole = symbol.split(|byte| *byte == b'.').next().unwrap_or(symbol);
        let mangled = Some(whole).filter(|it| it.starts_with(b"_Z"));
        let readable = mangled.and_then(|it| Symbol::new(it).ok()?.demangle(&options).ok());
        let symbol = String::from_utf8_lossy(symbol).into_owned();
        FunctionName {
            readable: readable.unwrap_or_else(|| symbol.clone()),
            symbol,
        }
    }
}

/// The name in `file` for each of `keys`, where it has one.
pub fn find_names(file: &File, keys: &[u64]) -> Vec<Option<FunctionName>> {
    let cache = ReadCache::new(file);
    let symbols = Reader::new(&cache).and_then(|reader| reader.symbols());
    let functions = symbols.iter().flatten().filter(|it| it.is_function);
    let by_key: FxHashMap<_, _> = functions.map(|it| (name_key(it.name), it.name)).collect();
    let name = |key| by_key.get(key).map(|symbol| FunctionName::of(symbol));
    keys.iter().map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_numbers_are_left_out_of_a_name() {
        assert_eq!(name_key(b"CSWTCH.12"), name_key(b"CSWTCH.345"));
        assert_eq!(name_key(b"f.isra.0.cold"), name_key(b"f.isra.1.cold"));
        assert_ne!(name_key(b"f.isra.0"), name_key(b"f.part.0"));
        assert_ne!(name_key(b"f1"), name_key(b"f2"));
    }

    #[test]
    fn a_piece_of_a_function_has_the_function_s_name() {
        let name = FunctionName::of(b"_ZNK4llvm5Value7getNameEv.part.0");
        assert_eq!(name.readable, "llvm::Value::getName");
        assert_eq!(FunctionName::of(b"main").readable, "main");
    }
}
