//! Reads a program's file. Every address and size is checked here, so that the rest can trust them.

mod dynamic;
mod pointers;
mod sections;
mod segments;
pub mod unwind;

use std::fs::File;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};

pub use crate::address::{Address, address};
use crate::isa::{self, InstructionSet};
pub use dynamic::{Dynamic, DynamicSymbol};
pub use pointers::Pointer;
pub use sections::{Content, Section};
pub use segments::Segments;

const MOST_SEGMENTS: usize = 64;

pub type Data<'a> = &'a ReadCache<&'a File>;
type Header = FileHeader64<LE>;

/// It displays as the end of "the file counts as a whole, since …".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotUnderstood {
    #[error("it is no ELF program or library")]
    NotAProgram,
    #[error("it is for another processor")]
    OtherProcessor,
    #[error("it is stripped")]
    Stripped,
    #[error("it is damaged, or cannot be read")]
    Damaged,
    #[error("it takes more than 1 GiB of memory")]
    TooLarge,
    #[error("it uses {0}")]
    Uses(&'static str),
}

impl From<object::Error> for NotUnderstood {
    fn from(_: object::Error) -> Self {
        NotUnderstood::Damaged
    }
}

/// The `object` crate has this error for bytes that lie outside the file.
impl From<()> for NotUnderstood {
    fn from((): ()) -> Self {
        NotUnderstood::Damaged
    }
}

pub type Result<T> = std::result::Result<T, NotUnderstood>;

fn span(start: u64, size: u64) -> Result<Range<Address>> {
    let ends = address(start).zip(address(start.saturating_add(size)));
    ends.map(|(start, end)| start..end)
        .ok_or(NotUnderstood::TooLarge)
}

/// The bytes that a [`Table`](crate::Table) of this file would be made from. It reads only headers.
pub fn loaded_size(file: &File) -> Result<u64> {
    let cache = ReadCache::new(file);
    let reader = Reader::new(&cache)?;
    let mut sections = reader.sections.iter();
    if !sections.any(|it| it.sh_type(LE) == elf::SHT_SYMTAB) {
        return Err(NotUnderstood::Stripped);
    }
    Ok(reader.headers.loaded_size())
}

/// It reads a file's parts as they are asked for, on one thread.
pub struct Reader<'a> {
    pub headers: Headers<'a>,
    data: Data<'a>,
    sections: SectionTable<'a, Header, Data<'a>>,
}

pub struct Headers<'a> {
    pub file: &'a Header,
    pub programs: &'a [ProgramHeader64<LE>],
    pub isa: &'static dyn InstructionSet,
    /// From the first loaded byte to the last.
    pub extent: Range<Address>,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// The source file of a symbol that only this file can name. Empty for any other.
    pub source: &'a [u8],
    pub range: Range<Address>,
    /// A symbol without a type counts as a function where it lies in code.
    pub is_function: bool,
    pub is_typed: bool,
}

impl<'a> Headers<'a> {
    fn read(data: Data<'a>) -> Result<Headers<'a>> {
        if object::ReadRef::read_bytes_at(data, 0, 4) != Ok(&elf::ELFMAG) {
            return Err(NotUnderstood::NotAProgram);
        }
        let file = Header::parse(data).map_err(|_| NotUnderstood::OtherProcessor)?;
        let isa = isa::of_machine(file.e_machine(LE)).filter(|_| file.is_little_endian());
        let isa = isa.ok_or(NotUnderstood::OtherProcessor)?;
        if ![elf::ET_EXEC, elf::ET_DYN].contains(&file.e_type(LE)) {
            return Err(NotUnderstood::NotAProgram);
        }
        let mut headers = Headers {
            programs: file.program_headers(LE, data)?,
            extent: 0..0,
            file,
            isa,
        };
        let mut extent: Option<Range<Address>> = None;
        for load in headers.loads() {
            let range = span(load.p_vaddr(LE), load.p_memsz(LE))?;
            let is_in_order = extent.as_ref().is_none_or(|it| it.end <= range.start);
            if !is_in_order || load.p_filesz(LE) > load.p_memsz(LE) {
                return Err(NotUnderstood::Damaged);
            }
            extent = Some(extent.map_or(range.start, |it| it.start)..range.end);
        }
        let extent = extent.filter(|_| headers.programs.len() <= MOST_SEGMENTS);
        headers.extent = extent.ok_or(NotUnderstood::Damaged)?;
        Ok(headers)
    }

    pub fn loads(&self) -> impl Iterator<Item = &'a ProgramHeader64<LE>> + use<'a> {
        (self.programs.iter()).filter(|it| it.p_type(LE) == elf::PT_LOAD)
    }

    /// Whether it is always loaded at the same addresses, and so has them as plain numbers.
    pub fn is_fixed(&self) -> bool {
        self.file.e_type(LE) == elf::ET_EXEC
    }

    fn loaded_size(&self) -> u64 {
        self.loads().map(|it| it.p_filesz(LE)).sum()
    }
}

impl<'a> Reader<'a> {
    pub fn new(data: Data<'a>) -> Result<Reader<'a>> {
        let headers = Headers::read(data)?;
        Ok(Reader {
            sections: headers.file.sections(LE, data)?,
            headers,
            data,
        })
    }

    /// The functions and variables that the full symbol table defines.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let (table, names) = self.symbol_table(elf::SHT_SYMTAB)?;
        let (mut symbols, mut source) = (Vec::with_capacity(table.len()), &b""[..]);
        for symbol in table {
            let name = string_at(names, symbol.st_name(LE).into())?;
            let section = symbol.st_shndx(LE);
            let is_defined = section != elf::SHN_UNDEF && section != elf::SHN_ABS;
            let is_private = symbol.is_local() && symbol.st_visibility() == elf::STV_DEFAULT;
            match symbol.st_type() {
                elf::STT_FILE => source = name,
                elf::STT_NOTYPE if name.is_empty() => {}
                kind @ (elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT | elf::STT_NOTYPE)
                    if is_defined =>
                {
                    // A symbol of a section that is not loaded has no address.
                    if let Ok(range) = span(symbol.st_value(LE), symbol.st_size(LE)) {
                        symbols.push(Symbol {
                            name,
                            source: if is_private { source } else { b"" },
                            is_function: kind != elf::STT_OBJECT,
                            is_typed: kind != elf::STT_NOTYPE,
                            range,
                        });
                    }
                }
                _ => {}
            }
        }
        Ok(symbols)
    }

    /// With its names, which are read at once.
    fn symbol_table(&self, kind: u32) -> Result<(&'a [elf::Sym64<LE>], &'a [u8])> {
        let Some(table) = self.sections.iter().find(|it| it.sh_type(LE) == kind) else {
            return Ok((&[], &[]));
        };
        let names = self.sections.section(table.link(LE))?;
        Ok((
            table.data_as_array(LE, self.data)?,
            names.data(LE, self.data)?,
        ))
    }
}

fn string_at(strings: &[u8], offset: u64) -> Result<&[u8]> {
    // With the limit, a table that lacks its zeros cannot cost its whole length for each name.
    const LONGEST: usize = 64 << 10;
    let rest = strings.get(offset as usize..).ok_or(())?;
    Ok(&rest[..memchr::memchr(0, &rest[..rest.len().min(LONGEST)]).ok_or(())?])
}

/// A program as it lies in memory before it starts.
pub struct Image<'a> {
    pub headers: Headers<'a>,
    pub segments: Segments,
    /// In the order of their addresses, and apart from each other.
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol<'a>>,
    pub dynamic: Dynamic<'a>,
}

impl<'a> Image<'a> {
    /// `data` caches `file`.
    pub fn read(data: Data<'a>, file: &File) -> Result<Image<'a>> {
        let reader = Reader::new(data)?;
        let mut segments = Err(NotUnderstood::Damaged);
        let (symbols, dynamic) = rayon::in_place_scope(|scope| {
            scope.spawn(|_| segments = Segments::read(&reader.headers, file));
            (reader.symbols(), Dynamic::read(&reader))
        });
        let symbols = symbols?;
        if !symbols.iter().any(|it| it.is_function && it.is_typed) {
            return Err(NotUnderstood::Stripped);
        }
        let dynamic = dynamic?;
        let names = symbols.iter().map(|it| it.name);
        let mut names = names.chain(dynamic.symbols.iter().map(|it| it.name));
        if names.any(|name| name.starts_with(b"__") && name.ends_with(b"san_init")) {
            return Err(NotUnderstood::Uses("a sanitizer"));
        }
        Ok(Image {
            segments: segments?,
            sections: sections::read(&reader)?,
            headers: reader.headers,
            symbols,
            dynamic,
        })
    }

    pub fn is_program(&self) -> bool {
        self.dynamic.is_program(&self.headers)
    }

    pub fn bytes(&self, range: Range<Address>) -> &[u8] {
        self.segments.bytes(range)
    }

    pub fn section_up_to(&self, address: Address) -> Option<&Section> {
        Section::up_to(&self.sections, address)
    }

    pub fn content_at(&self, address: Address) -> Option<Content> {
        let section = self.section_up_to(address)?;
        section.range.contains(&address).then_some(section.content)
    }
}
