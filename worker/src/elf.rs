//! What a program's file says about how it starts.

use std::fs::File;
use std::path::PathBuf;

use floodlit_proto::text;
use object::Endianness;
use object::elf::FileHeader64;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};

type Header = FileHeader64<Endianness>;

/// The dynamic loader that the kernel starts for it. `None` for a static program, or any other file.
pub fn loader_of(program: &File) -> Option<PathBuf> {
    let data = &ReadCache::new(program);
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let mut segments = header.program_headers(endian, data).ok()?.iter();
    let name = segments.find_map(|segment| segment.interpreter(endian, data).ok()?)?;
    Some(text::to_path(&text::from_bytes(name)))
}

/// Whether it reaches `main` through the C library, where a preloaded library can step in.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub fn starts_through_libc(program: &File) -> Option<bool> {
    let data = &ReadCache::new(program);
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let symbols = sections
        .symbols(endian, data, object::elf::SHT_DYNSYM)
        .ok()?;
    let mut imports = symbols
        .iter()
        .filter(|s| s.st_shndx.get(endian) == object::elf::SHN_UNDEF);
    Some(imports.any(|symbol| symbols.symbol_name(endian, symbol) == Ok(b"__libc_start_main")))
}
