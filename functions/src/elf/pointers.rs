//! Finds the bytes of data that hold an address.

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::Rela;

use super::{Address, Content, Image, NotUnderstood, Result, address};
use crate::hash::Hash;
use crate::isa::Relocation;

#[derive(Clone, Copy)]
pub struct Pointer {
    pub at: Address,
    pub size: u8,
    /// `None` if it leads out of this file.
    pub target: Option<Address>,
    /// What the loader does, beside finding `target`.
    pub meaning: u64,
    /// The index of its dynamic symbol, or 0.
    pub symbol: u32,
}

/// The meaning of a pointer that is the result of the function at its target.
const RESOLVED: u64 = 1;

impl Pointer {
    pub fn is_resolved(&self) -> bool {
        self.meaning == RESOLVED
    }

    pub fn plain(at: Address, size: u8, target: Address) -> Pointer {
        Pointer {
            at,
            size,
            target: Some(target),
            meaning: 0,
            symbol: 0,
        }
    }
}

impl Image<'_> {
    /// In the order of their places, with one for each place.
    pub fn pointers(&self) -> Result<Vec<Pointer>> {
        let mut pointers = Vec::new();
        for section in &self.sections {
            let bytes = self.bytes(section.range.clone());
            if section.kind == elf::SHT_RELA {
                for entry in bytes.chunks_exact(size_of::<Rela64<LE>>()) {
                    pointers.extend(self.relocated(object::from_bytes(entry)?.0)?);
                }
            } else if section.kind == elf::SHT_RELR {
                self.add_packed(bytes, &mut pointers)?;
            }
        }
        if self.headers.is_fixed() {
            self.add_guessed(&mut pointers);
        }
        // The first slot has the address of the dynamic section, and the loader does not move it.
        let dynamic = self.sections.iter().find(|it| it.kind == elf::SHT_DYNAMIC);
        let dynamic = dynamic.map_or(0, |it| it.range.start);
        let tables = self
            .sections
            .iter()
            .filter(|it| it.content == Content::Slots);
        let has_it =
            |at: &Address| self.segments.array(*at) == Some(u64::from(dynamic).to_le_bytes());
        let first_slots = tables
            .map(|it| it.range.start)
            .filter(|at| dynamic != 0 && has_it(at));
        pointers.extend(first_slots.map(|at| Pointer::plain(at, 8, dynamic)));
        // The sort is stable, so a relocation wins over a guess.
        pointers.sort_by_key(|it| it.at);
        pointers.dedup_by_key(|it| it.at);
        Ok(pointers)
    }

    fn relocated(&self, entry: &Rela64<LE>) -> Result<Option<Pointer>> {
        let (kind, index) = (entry.r_type(LE, false), entry.r_sym(LE, false));
        let addend = entry.r_addend(LE).cast_unsigned();
        let symbol = self.dynamic.symbols.get(index as usize);
        let named = symbol.map_or(Hash::default(), |it| it.meaning);
        let (target, meaning) = match self.headers.isa.relocation(kind) {
            None => return Err(NotUnderstood::Uses("an unknown kind of relocation")),
            Some(Relocation::Nothing) => return Ok(None),
            Some(Relocation::Relative) if address(addend).is_some() => (address(addend), 0),
            Some(Relocation::Resolver) => (Some(address(addend).ok_or(())?), RESOLVED),
            Some(Relocation::Symbol) => (symbol.and_then(|it| it.address), named.number(addend).0),
            Some(_) => (None, named.number(addend).number(kind).0),
        };
        let at = address(entry.r_offset(LE)).ok_or(())?;
        if matches!(self.content_at(at), Some(Content::Code | Content::Jumps)) {
            return Err(NotUnderstood::Uses("relocations in its code"));
        }
        Ok(Some(Pointer {
            at,
            size: 8,
            target,
            meaning,
            symbol: if symbol.is_some() { index } else { 0 },
        }))
    }

    /// An even word of this format is a place. An odd one has a bit for each of the next 63.
    fn add_packed(&self, words: &[u8], pointers: &mut Vec<Pointer>) -> Result<()> {
        let mut next = 0;
        for word in words.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)) {
            let (first, bits, count) = match word & 1 {
                0 => (word, 1, 1),
                _ => (next, word >> 1, 63),
            };
            let first = address(first).ok_or(())?;
            for at in (0..count)
                .filter(|it| bits >> it & 1 == 1)
                .map(|it| first + 8 * it)
            {
                let value = u64::from_le_bytes(self.segments.array(at).ok_or(())?);
                pointers.extend(address(value).map(|target| Pointer::plain(at, 8, target)));
            }
            next = (first + 8 * count).into();
            if pointers.len() > self.segments.size() {
                return Err(NotUnderstood::Damaged);
            }
        }
        Ok(())
    }

    /// Nothing marks the pointers of a program with fixed addresses. A number that is taken for one
    /// counts by what lies there, which another number would not lead to.
    fn add_guessed(&self, pointers: &mut Vec<Pointer>) {
        use Content::{Code, Description, Jumps};
        let extent = self.headers.extent.start..=self.headers.extent.end;
        let sections = self.sections.iter();
        for section in sections.filter(|it| ![Code, Jumps, Description].contains(&it.content)) {
            let start = section.range.start.next_multiple_of(8);
            let words = self.bytes(start..section.range.end).as_chunks().0;
            for (word, at) in words.iter().zip((start..).step_by(8)) {
                let target = address(u64::from_le_bytes(*word)).filter(|it| extent.contains(it));
                pointers.extend(target.map(|target| Pointer::plain(at, 8, target)));
            }
        }
    }
}
