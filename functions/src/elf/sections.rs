//! What each part of the loaded bytes is for.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{ProgramHeader, SectionHeader};

use super::{Address, NotUnderstood, Reader, Result, span};
use crate::hash::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Code,
    /// The linker's jumps to imported functions. Each stands for the slot that it jumps through.
    Jumps,
    /// The linker's pointers, of which each is used alone.
    Slots,
    Constants,
    Variables,
    /// What every process uses: its constructors, its notes and the first values of its threads.
    Startup,
    /// The linker's description of the rest, which counts through what it describes.
    Description,
    /// A section of the program's own, which code may walk from end to end.
    Other,
}

pub struct Section {
    pub name: Vec<u8>,
    pub range: Range<Address>,
    pub content: Content,
    pub kind: u32,
}

impl Section {
    /// The section that holds the address, or else the last one before it.
    pub fn up_to(sections: &[Section], address: Address) -> Option<&Section> {
        let after = sections.partition_point(|it| it.range.start <= address);
        sections.get(after.checked_sub(1)?)
    }

    pub fn key(&self) -> u64 {
        Hash::of(&self.name)
    }
}

/// The loaded sections.
pub fn read(reader: &Reader) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for header in reader.sections.iter() {
        let (kind, flags) = (header.sh_type(LE), header.sh_flags(LE) as u32);
        let takes_no_room = kind == elf::SHT_NOBITS && flags & elf::SHF_TLS != 0;
        if flags & elf::SHF_ALLOC == 0 || takes_no_room || header.sh_size(LE) == 0 {
            continue;
        }
        let name = reader.sections.section_name(LE, header)?;
        let range = span(header.sh_addr(LE), header.sh_size(LE))?;
        let holds_it = |start: u64, size: u64| {
            start <= range.start.into() && u64::from(range.end) <= start + size
        };
        let mut loads = reader.headers.loads();
        let load = loads.find(|it| holds_it(it.p_vaddr(LE), it.p_memsz(LE)));
        let load = load.ok_or(())?;
        let content = content(name, kind, flags)?;
        let is_variable = matches!(content, Content::Variables | Content::Other);
        if !is_variable
            && content != Content::Description
            && kind != elf::SHT_NOBITS
            && !holds_it(load.p_vaddr(LE), load.p_filesz(LE))
        {
            return Err(NotUnderstood::Damaged);
        }
        if load.p_flags(LE) & (elf::PF_W | elf::PF_X) == elf::PF_W | elf::PF_X {
            return Err(NotUnderstood::Uses("code that can be written to"));
        }
        sections.push(Section {
            name: name.to_vec(),
            range,
            content,
            kind,
        });
    }
    sections.sort_by_key(|it| it.range.start);
    match (sections.windows(2)).all(|pair| pair[0].range.end <= pair[1].range.start) {
        true => Ok(sections),
        false => Err(NotUnderstood::Damaged),
    }
}

fn content(name: &[u8], kind: u32, flags: u32) -> Result<Content> {
    let is_among = |names: &[&str]| {
        let rest = |known: &&str| name.strip_prefix(known.as_bytes());
        (names.iter().filter_map(rest)).any(|rest| matches!(rest, [] | [b'.', ..]))
    };
    let is_writable = flags & elf::SHF_WRITE != 0;
    Ok(match kind {
        // These programs read or rewrite their own code.
        _ if is_among(&[".gopclntab"]) => return Err(NotUnderstood::Uses("Go's runtime")),
        _ if is_among(&["xray_instr_map", "__patchable_function_entries"]) => {
            return Err(NotUnderstood::Uses("code that is patched as it runs"));
        }
        elf::SHT_REL => return Err(NotUnderstood::Uses("an unknown kind of relocation")),
        elf::SHT_HASH
        | elf::SHT_GNU_HASH
        | elf::SHT_DYNSYM
        | elf::SHT_STRTAB
        | elf::SHT_DYNAMIC
        | elf::SHT_RELA
        | elf::SHT_RELR
        | elf::SHT_GNU_VERSYM
        | elf::SHT_GNU_VERDEF
        | elf::SHT_GNU_VERNEED => Content::Description,
        _ if is_among(&[".eh_frame", ".eh_frame_hdr", ".gcc_except_table"])
            || is_among(&[".note.gnu.build-id", ".relro_padding", ".sframe"]) =>
        {
            Content::Description
        }
        elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY | elf::SHT_NOTE => {
            Content::Startup
        }
        _ if flags & elf::SHF_TLS != 0 || is_among(&[".interp", ".ctors", ".dtors"]) => {
            Content::Startup
        }
        elf::SHT_NOBITS if is_among(&[".bss", ".lbss", ".dynbss"]) => Content::Variables,
        elf::SHT_PROGBITS if is_among(&[".plt", ".iplt"]) => Content::Jumps,
        elf::SHT_PROGBITS if flags & elf::SHF_EXECINSTR != 0 => Content::Code,
        elf::SHT_PROGBITS if is_among(&[".got"]) => Content::Slots,
        elf::SHT_PROGBITS if is_among(&[".data.rel.ro"]) => Content::Constants,
        elf::SHT_PROGBITS if is_among(&[".rodata", ".lrodata"]) && !is_writable => {
            Content::Constants
        }
        elf::SHT_PROGBITS if is_among(&[".data", ".ldata"]) => Content::Variables,
        _ => Content::Other,
    })
}
