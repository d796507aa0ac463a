//! What the dynamic loader reads: the libraries that a file needs, and its imports and exports.

use object::LittleEndian as LE;
use object::elf;
use object::read::SymbolIndex;
use object::read::elf::{Dyn, ProgramHeader, Sym};

use super::{Address, Headers, NotUnderstood, Reader, Result, address, string_at};
use crate::hash::Hash;

#[derive(Default)]
pub struct Dynamic<'a> {
    /// By the index that relocations give.
    pub symbols: Vec<DynamicSymbol<'a>>,
    pub needed: Vec<&'a [u8]>,
    pub own_name: Option<&'a [u8]>,
    /// A hash of all else that steers the loader.
    pub settings: Hash,
    /// The function that the loader calls first, and the address of the field that names it.
    pub init: Option<(Address, Address)>,
    pub fini: Option<Address>,
    is_movable_program: bool,
}

pub struct DynamicSymbol<'a> {
    pub name: &'a [u8],
    pub is_defined: bool,
    pub is_weak: bool,
    /// `None` for an import, and for a variable that each thread has.
    pub address: Option<Address>,
    /// A hash of its name, version and kind.
    pub meaning: Hash,
    pub version: &'a [u8],
}

impl<'a> Dynamic<'a> {
    pub fn read(reader: &Reader<'a>) -> Result<Dynamic<'a>> {
        let mut dynamic = Dynamic::default();
        let mut programs = reader.headers.programs.iter();
        let Some(segment) = programs.find(|it| it.p_type(LE) == elf::PT_DYNAMIC) else {
            return Ok(dynamic);
        };
        let (symbols, strings) = reader.symbol_table(elf::SHT_DYNSYM)?;
        if symbols.is_empty() {
            return Err(NotUnderstood::Stripped);
        }
        let start = address(segment.p_vaddr(LE)).ok_or(())?;
        let entries = segment.dynamic(LE, reader.data)?.unwrap_or_default();
        for (entry, at) in entries.iter().zip((u64::from(start)..).step_by(16)) {
            let (tag, value) = (entry.tag32(LE).ok_or(())?, entry.d_val(LE));
            let settings = dynamic.settings.number(tag);
            match tag {
                elf::DT_NULL => break,
                elf::DT_TEXTREL => return Err(NotUnderstood::Uses("relocations in its code")),
                elf::DT_INIT => dynamic.init = address(value).zip(address(at + 8)),
                elf::DT_FINI => dynamic.fini = address(value),
                elf::DT_NEEDED
                | elf::DT_SONAME
                | elf::DT_RPATH
                | elf::DT_RUNPATH
                | elf::DT_AUXILIARY
                | elf::DT_FILTER
                | elf::DT_AUDIT
                | elf::DT_DEPAUDIT => {
                    let name = string_at(strings, value)?;
                    dynamic.settings = settings.bytes(name);
                    match tag {
                        elf::DT_NEEDED => dynamic.needed.push(name),
                        elf::DT_SONAME => dynamic.own_name = Some(name),
                        _ => {}
                    }
                }
                elf::DT_FLAGS | elf::DT_FLAGS_1 => {
                    dynamic.settings = settings.number(value);
                    dynamic.is_movable_program |=
                        tag == elf::DT_FLAGS_1 && value & u64::from(elf::DF_1_PIE) != 0;
                }
                elf::DT_SYMBOLIC | elf::DT_BIND_NOW => dynamic.settings = settings,
                // The others give the place or the size of a section.
                _ => {}
            }
        }
        let versions = reader
            .sections
            .versions(LE, reader.data)?
            .unwrap_or_default();
        for (index, symbol) in symbols.iter().enumerate() {
            let name = string_at(strings, symbol.st_name(LE).into())?;
            let number = versions.version_index(LE, SymbolIndex(index));
            let version = versions.version(number)?.map_or(&b""[..], |it| it.name());
            let is_defined = !symbol.is_undefined(LE);
            let has_address = is_defined
                && symbol.st_type() != elf::STT_TLS
                && symbol.st_shndx(LE) != elf::SHN_ABS;
            let kind = [
                symbol.st_info(),
                symbol.st_other(),
                number.is_hidden().into(),
            ];
            let value = if is_defined && !has_address {
                symbol.st_value(LE)
            } else {
                0
            };
            dynamic.symbols.push(DynamicSymbol {
                name,
                is_defined,
                is_weak: [elf::STB_WEAK, elf::STB_GNU_UNIQUE].contains(&symbol.st_bind()),
                address: address(symbol.st_value(LE)).filter(|_| has_address),
                meaning: Hash::default()
                    .bytes(name)
                    .bytes(version)
                    .bytes(&kind)
                    .number(value),
                version,
            });
        }
        Ok(dynamic)
    }

    pub fn is_program(&self, headers: &Headers) -> bool {
        let has_loader = headers
            .programs
            .iter()
            .any(|it| it.p_type(LE) == elf::PT_INTERP);
        headers.is_fixed() || has_loader || self.is_movable_program
    }
}

impl DynamicSymbol<'_> {
    /// Whether it imports a function that finds other symbols by their names, or loads code that can.
    pub fn is_lookup(&self) -> bool {
        !self.is_defined && matches!(self.name, b"dlsym" | b"dlvsym" | b"dlopen" | b"dlmopen")
    }
}
