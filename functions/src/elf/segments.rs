//! The bytes that a program's file puts into memory.

use std::fs::File;
use std::ops::Range;

use memmap2::MmapMut;
use object::LittleEndian as LE;
use object::read::elf::ProgramHeader;
use positioned_io::ReadAt;
use rayon::prelude::*;

use super::{Address, Headers, NotUnderstood, Result};

/// The size of a huge page, so that two threads seldom wait for the same one.
const CHUNK: usize = 2 << 20;

/// They are copied, since a mapping of the file would crash if a linker cut the file short.
pub struct Segments {
    memory: MmapMut,
    /// Each has its address, and its place in `memory`. The zeros at its end are left out.
    places: Vec<(Address, Range<usize>)>,
}

impl Segments {
    pub fn read(headers: &Headers, file: &File) -> Result<Segments> {
        let memory = MmapMut::map_anon(headers.loaded_size() as usize);
        let mut memory = memory.map_err(|_| NotUnderstood::Damaged)?;
        // Filling small pages would take longer than reading the file.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        let (mut places, mut start) = (Vec::new(), 0);
        for load in headers.loads() {
            let place = start..start + load.p_filesz(LE) as usize;
            let chunks = memory[place.clone()].par_chunks_mut(CHUNK).enumerate();
            let read = chunks.try_for_each(|(index, chunk)| {
                let offset = load.p_offset(LE).saturating_add((index * CHUNK) as u64);
                file.read_exact_at(offset, chunk)
            });
            read.map_err(|_| NotUnderstood::Damaged)?;
            start = place.end;
            places.push((load.p_vaddr(LE) as Address, place));
        }
        Ok(Segments { memory, places })
    }

    /// As much of the range as the file holds. The rest is zeros.
    pub fn bytes(&self, range: Range<Address>) -> &[u8] {
        let segment = self.places.iter().rfind(|it| it.0 <= range.start);
        let rest = segment.and_then(|(start, place)| {
            (self.memory).get(place.start + (range.start - start) as usize..place.end)
        });
        let rest = rest.unwrap_or_default();
        &rest[..rest.len().min(range.len())]
    }

    pub fn array<const N: usize>(&self, at: Address) -> Option<[u8; N]> {
        self.bytes(at..at + N as Address).try_into().ok()
    }

    pub(super) fn size(&self) -> usize {
        self.memory.len()
    }
}
