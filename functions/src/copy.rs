//! Writes a copy of a program in which each function sets a flag when it is entered.
//!
//! All code and data stay at their addresses, so unwinding and symbols work as before. Each
//! function starts with a jump to a stub, which lies outside the original program.
//!
//! The copy of a library is a whole library, which the loader is given in place of the original.
//! The kernel has already mapped a program, so its copy is only code, which the process maps over
//! its own. Either then sends a [`Request`](crate::Request) for memory in which its flags outlive it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use object::elf::{self, ProgramHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, U32, U64};

use crate::Table;
use crate::bootstrap::{Bootstrap, Mapping, RequestCall};
use crate::elf::{Dynamic, Headers, Reader};
use crate::isa::Places;

const PAGE: u64 = 4096;
/// A loader that honours it puts a large library where huge pages can hold it.
const HUGE_PAGE: u64 = 2 << 20;
/// For the code that starts a process, before the first stub.
const STARTER_SIZE: usize = 512;
const USUAL_STUB_SIZE: u64 = 24;
const CHUNK: u64 = 1 << 20;
/// A program's heap follows it, so its stubs are far from it, and still within reach of a jump.
const FIXED_PROGRAM_FLAGS: i64 = 0x6000_0000;
const MOVABLE_PROGRAM_FLAGS: i64 = -0x3000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The kernel starts it.
    Program,
    /// The dynamic loader opens it.
    Library,
}

/// What it takes to use a copy. Its addresses are those before the loader moves the program.
pub struct CopyLayout {
    /// A whole number of pages, with a byte for each function at the start.
    pub flags_size: u64,
    pub flags: i64,
    pub entry: u64,
    /// For a program, the code with which a new process must start, and its address.
    pub starter: Vec<u8>,
    pub starter_address: u64,
}

fn unfit(cause: &str) -> io::Error {
    io::Error::other(cause)
}

impl Table {
    /// About how many bytes [`Table::write_copy`] writes.
    pub fn copy_size(&self, role: Role) -> u64 {
        let stubs = self.sites.len() as u64 * USUAL_STUB_SIZE + self.function_count() as u64;
        let end = match role {
            Role::Program => self.sites.last().copied().unwrap_or(0),
            Role::Library => self.loaded_end,
        };
        u64::from(end) + stubs + 2 * self.stub_alignment() + 2 * PAGE
    }

    /// Most calls go through a stub, so a large library's stubs get whole huge pages.
    fn stub_alignment(&self) -> u64 {
        if u64::from(self.loaded_end) >= 2 * HUGE_PAGE {
            HUGE_PAGE
        } else {
            PAGE
        }
    }

    /// `original` must be the file that the table was made from. In the copy, each byte's offset is
    /// its address.
    pub fn write_copy(
        &self,
        original: &File,
        mut copy: &File,
        role: Role,
        call: RequestCall,
    ) -> io::Result<CopyLayout> {
        let cache = ReadCache::new(original);
        let reader = Reader::new(&cache).map_err(io::Error::other)?;
        let headers = &reader.headers;
        let is_code = |it: &&ProgramHeader64<LE>| it.p_flags(LE) & elf::PF_X != 0;
        let segments: Vec<_> = (headers.loads())
            .filter(|it| role == Role::Library || is_code(it))
            .collect();
        let mut bootstrap = self.lay_out(headers, &segments, role)?;
        let mut stubs = vec![0; STARTER_SIZE];
        for segment in &segments {
            self.copy_segment(headers, segment, &bootstrap, [original, copy], &mut stubs)?;
        }
        bootstrap.stubs.length = stubs.len() as u64;
        let (mut starter, mut changes) = (Vec::new(), Vec::new());
        let own_starter = match role {
            Role::Program => {
                (headers.isa.start_program(&bootstrap, call)).map(|[first, second]| {
                    starter = first;
                    second
                })
            }
            Role::Library => {
                let dynamic = Dynamic::read(&reader).map_err(io::Error::other)?;
                let (init, field) = dynamic.init.ok_or_else(|| unfit("it has no DT_INIT"))?;
                changes.push((field.into(), bootstrap.stubs.address.to_le_bytes().to_vec()));
                changes.push((
                    0,
                    library_headers(headers, &bootstrap, self.stub_alignment(), &mut stubs),
                ));
                headers.isa.start_library(&bootstrap, call, init.into())
            }
        };
        let own_starter = own_starter.filter(|it| it.len() <= STARTER_SIZE);
        let own_starter = own_starter.ok_or_else(|| unfit("its start cannot be assembled"))?;
        stubs[..own_starter.len()].copy_from_slice(&own_starter);
        changes.push((bootstrap.stubs.offset, stubs));
        for (offset, bytes) in changes {
            copy.seek(SeekFrom::Start(offset))?;
            copy.write_all(&bytes)?;
        }
        Ok(CopyLayout {
            flags_size: bootstrap.flags.length,
            flags: bootstrap.flags.address,
            entry: headers.file.e_entry(LE),
            starter_address: bootstrap.code.address as u64,
            starter,
        })
    }

    fn lay_out(
        &self,
        headers: &Headers,
        segments: &[&ProgramHeader64<LE>],
        role: Role,
    ) -> io::Result<Bootstrap> {
        let flags_size = (self.function_count().max(1) as u64).next_multiple_of(PAGE);
        let (code, flags, stubs_offset) = match (role, segments) {
            (Role::Program, [code]) => {
                let start = code.p_vaddr(LE) / PAGE * PAGE;
                let end = (code.p_vaddr(LE) + code.p_memsz(LE)).next_multiple_of(PAGE);
                let code = Mapping {
                    address: start as i64,
                    length: end - start,
                    offset: start,
                };
                match headers.is_fixed() {
                    true => (code, FIXED_PROGRAM_FLAGS, end),
                    false => (code, MOVABLE_PROGRAM_FLAGS, end),
                }
            }
            (Role::Library, _) if !headers.is_fixed() && headers.extent.start == 0 => {
                let end = u64::from(headers.extent.end).next_multiple_of(PAGE);
                let stubs = (end + flags_size).next_multiple_of(self.stub_alignment());
                (Mapping::default(), (stubs - flags_size) as i64, stubs)
            }
            _ => return Err(unfit("its segments are laid out in an unusual way")),
        };
        Ok(Bootstrap {
            code,
            stubs: Mapping {
                address: flags + flags_size as i64,
                length: 0,
                offset: stubs_offset,
            },
            flags: Mapping {
                address: flags,
                length: flags_size,
                offset: 0,
            },
        })
    }

    /// It goes a chunk at a time, which keeps the bytes in the processor's cache.
    fn copy_segment(
        &self,
        headers: &Headers,
        segment: &ProgramHeader64<LE>,
        bootstrap: &Bootstrap,
        [mut original, mut copy]: [&File; 2],
        stubs: &mut Vec<u8>,
    ) -> io::Result<()> {
        let mut start = segment.p_vaddr(LE);
        let end = start + segment.p_filesz(LE);
        original.seek(SeekFrom::Start(segment.p_offset(LE)))?;
        copy.seek(SeekFrom::Start(start))?;
        let first_site_from = |address| self.sites.partition_point(|it| u64::from(*it) < address);
        let mut chunk = Vec::new();
        while start < end {
            // A chunk ends where a site starts, or far from any.
            let sites = first_site_from(start)..first_site_from(end.min(start + CHUNK));
            let next_site = self.sites.get(sites.end).map_or(end, |it| u64::from(*it));
            let chunk_end = next_site.min(start + 2 * CHUNK).min(end);
            chunk.resize((chunk_end - start) as usize, 0);
            original.read_exact(&mut chunk)?;
            for site in sites {
                let address = u64::from(self.sites[site]);
                let places = Places {
                    code: address as i64,
                    stub: bootstrap.stubs.address + stubs.len() as i64,
                    flag: bootstrap.flags.address + i64::from(self.site_flags[site]),
                };
                let code = &mut chunk[(address - start) as usize..];
                let done =
                    headers
                        .isa
                        .redirect(code, self.site_lengths[site].into(), places, stubs);
                done.ok_or_else(|| unfit("one of its functions cannot be redirected"))?;
            }
            copy.write_all(&chunk)?;
            start = chunk_end;
        }
        Ok(())
    }
}

/// Puts program headers with two more segments after the stubs. Returns the file's new header.
fn library_headers(
    headers: &Headers,
    bootstrap: &Bootstrap,
    alignment: u64,
    stubs: &mut Vec<u8>,
) -> Vec<u8> {
    let segment = |kind, flags, address: u64, size, alignment| ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, flags),
        p_offset: U64::new(LE, address),
        p_vaddr: U64::new(LE, address),
        p_paddr: U64::new(LE, address),
        p_filesz: U64::new(LE, size),
        p_memsz: U64::new(LE, size),
        p_align: U64::new(LE, alignment),
    };
    stubs.resize(stubs.len().next_multiple_of(8), 0);
    let (start, flags) = (bootstrap.stubs.offset, &bootstrap.flags);
    let place = start + stubs.len() as u64;
    let size = ((headers.programs.len() + 2) * size_of::<ProgramHeader64<LE>>()) as u64;
    let mut programs = headers.programs.to_vec();
    for program in &mut programs {
        program.p_offset = program.p_vaddr;
        if program.p_type(LE) == elf::PT_PHDR {
            *program = segment(elf::PT_PHDR, elf::PF_R, place, size, 8);
        }
    }
    let length = (place + size - start).next_multiple_of(alignment);
    programs.extend([
        segment(
            elf::PT_LOAD,
            elf::PF_R | elf::PF_W,
            flags.address as u64,
            flags.length,
            PAGE,
        ),
        segment(
            elf::PT_LOAD,
            elf::PF_R | elf::PF_X,
            start,
            length,
            alignment,
        ),
    ]);
    stubs.extend(object::bytes_of_slice(&programs));
    stubs.resize(length as usize, 0);
    let mut file = *headers.file;
    file.e_phoff.set(LE, place);
    file.e_phnum.set(LE, programs.len() as u16);
    file.e_shoff.set(LE, 0);
    file.e_shnum.set(LE, 0);
    file.e_shstrndx.set(LE, 0);
    object::bytes_of(&file).to_vec()
}
