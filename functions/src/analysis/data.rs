//! Cuts the data into pieces.
//!
//! A symbol gives a piece's size. Strings, constants and the compiler's own tables have none, so
//! such a piece runs from an address that something holds up to the next one.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::code::Function;
use crate::elf::{Address, Content, Image, Pointer, Section, Segments};
use crate::hash::{Hash, without_trailing_zeros};
use crate::isa::Purpose;
use crate::names::name_key;

/// A string that is longer, and is also used from its middle, counts as several pieces in a row.
const LONGEST_SHARED_STRING: Address = 4096;

/// Bytes that nothing refers to belong to the last piece whose address is taken, if it is this near.
const FARTHEST_OWNER: Address = 256;

pub struct Piece {
    /// The bytes that count. Those of an unnamed piece may reach into the next.
    pub range: Range<Address>,
    pub key: u64,
    pub kind: Kind,
    /// Whoever uses it also reads the next piece.
    pub goes_on: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Named,
    /// A table of the C++ ABI, which is rightly addressed in its middle.
    VirtualTable,
    /// It starts as zeros.
    Empty,
    Text,
    /// Instructions read it, and nothing takes its address.
    Constant,
    JumpTable,
    Unnamed,
    Slot,
    Section,
}

/// An address that something holds.
#[derive(Clone, Copy)]
struct Mention {
    at: Address,
    accessed: u16,
    is_taken: bool,
}

struct Cutter<'a> {
    segments: &'a Segments,
    pointers: &'a [Pointer],
    mentions: &'a [Mention],
    jump_tables: &'a FxHashMap<Address, usize>,
    pieces: Vec<Piece>,
}

pub struct Data {
    /// In the order of their addresses, as are the pointers.
    pub pieces: Vec<Piece>,
    pub pointers: Vec<Pointer>,
    /// By its address, the index of each table's function.
    pub jump_tables: FxHashMap<Address, usize>,
}

pub fn cut(image: &Image, functions: &[Function], mut pointers: Vec<Pointer>) -> Data {
    let (named, mut mentions) = rayon::join(
        || named_pieces(image, functions),
        || mentions(image, functions, &pointers),
    );
    let (entries, jump_tables) = tables_of_offsets(image, functions, &named, &mentions);
    mentions.extend(
        entries
            .iter()
            .filter_map(|it| it.target.map(Mention::taken)),
    );
    pointers.extend(entries);
    rayon::join(
        || merge(&mut mentions),
        || pointers.par_sort_by_key(|it| it.at),
    );
    let mut cutter = Cutter {
        segments: &image.segments,
        pointers: &pointers,
        mentions: &mentions,
        jump_tables: &jump_tables,
        pieces: Vec::new(),
    };
    let mut named = named.into_iter().peekable();
    for section in &image.sections {
        let Range { mut start, end } = section.range;
        match section.content {
            Content::Constants | Content::Variables => {
                while let Some(piece) = named.next_if(|it| it.range.start < end) {
                    cutter.cut_gap(section, start..piece.range.start);
                    start = piece.range.end;
                    cutter.pieces.push(piece);
                }
                cutter.cut_gap(section, start..end);
            }
            Content::Slots => (start..end).step_by(8).for_each(|at| cutter.add_slot(at)),
            Content::Startup | Content::Other => {
                cutter.add(start..end, section.key(), Kind::Section)
            }
            Content::Code | Content::Jumps | Content::Description => {}
        }
    }
    Data {
        pieces: cutter.pieces,
        pointers,
        jump_tables,
    }
}

/// Symbols that overlap make one piece.
fn named_pieces(image: &Image, functions: &[Function]) -> Vec<Piece> {
    let symbols = image
        .symbols
        .iter()
        .filter(|it| !it.is_function && !it.range.is_empty());
    let mut found: Vec<_> = symbols
        .map(|it| (it.range.clone(), it.name, it.source))
        .collect();
    // Clang gives no symbol to the pointer through which a catch finds its type.
    let frames = functions.iter().flat_map(|it| &it.frames);
    let indirect = frames
        .flat_map(|it| &it.targets)
        .filter(|(_, is_indirect)| *is_indirect);
    found.extend(indirect.map(|(at, _)| (*at..at + 8, &b""[..], &b""[..])));
    let mut uses: FxHashMap<u64, u32> = FxHashMap::default();
    let identity = |name, source| Hash(name_key(name)).bytes(source).0;
    found
        .iter()
        .for_each(|(_, name, source)| *uses.entry(identity(name, source)).or_default() += 1);
    let mut pieces = Vec::new();
    for (range, name, source) in found {
        let Some(section) = image
            .section_up_to(range.start)
            .filter(|it| it.range.contains(&range.start))
        else {
            continue;
        };
        // Two variables can differ in nothing but their names.
        let key = match section.content {
            Content::Constants => name_key(name),
            Content::Variables if uses[&identity(name, source)] == 1 => identity(name, source),
            Content::Variables => Hash::default().bytes(name).bytes(source).0,
            _ => continue,
        };
        let kind = match name {
            _ if section.kind == object::elf::SHT_NOBITS => Kind::Empty,
            [b'_', b'Z', b'T', b'V' | b'C' | b'T', ..] => Kind::VirtualTable,
            _ => Kind::Named,
        };
        let range = range.start..range.end.min(section.range.end);
        pieces.push(Piece {
            range,
            key,
            kind,
            goes_on: false,
        });
    }
    pieces.sort_by_key(|it| (it.range.start, it.key));
    pieces.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
    pieces
}

impl Mention {
    fn taken(at: Address) -> Mention {
        Mention {
            at,
            accessed: 0,
            is_taken: true,
        }
    }
}

fn mentions(image: &Image, functions: &[Function], pointers: &[Pointer]) -> Vec<Mention> {
    let references = functions.par_iter().flat_map_iter(|it| &it.scan.references);
    let by_code = references.filter_map(|it| match it.purpose {
        Purpose::Call | Purpose::Jump => None,
        Purpose::Access(accessed @ 1..) => Some(Mention {
            at: it.target,
            accessed,
            is_taken: false,
        }),
        _ => Some(Mention::taken(it.target)),
    });
    let by_data = pointers
        .par_iter()
        .filter_map(|it| it.target.map(Mention::taken));
    let is_in_data = |it: &Mention| {
        matches!(
            image.content_at(it.at),
            Some(Content::Constants | Content::Variables)
        )
    };
    let mut mentions = by_code.chain(by_data).filter(is_in_data).collect();
    merge(&mut mentions);
    mentions
}

fn merge(mentions: &mut Vec<Mention>) {
    mentions.par_sort_by_key(|it| it.at);
    mentions.dedup_by(|next, kept| {
        if next.at == kept.at {
            kept.accessed = kept.accessed.max(next.accessed);
            kept.is_taken |= next.is_taken;
        }
        next.at == kept.at
    });
}

/// Code that can be moved has tables of distances from the table's start: to the cases of a
/// `switch`, and from Clang also to strings. Nothing marks them. Returns their entries.
fn tables_of_offsets(
    image: &Image,
    functions: &[Function],
    named: &[Piece],
    mentions: &[Mention],
) -> (Vec<Pointer>, FxHashMap<Address, usize>) {
    let (mut entries, mut jump_tables) = (Vec::new(), FxHashMap::default());
    let mut tried = rustc_hash::FxHashSet::default();
    let next_named = |at| named.get(named.partition_point(|it| it.range.end <= at));
    for (index, function) in functions.iter().enumerate() {
        let scan = &function.scan;
        let references = scan
            .references
            .iter()
            .filter(|_| scan.has_computed_jump || scan.loads_offsets);
        for start in references
            .filter(|it| matches!(it.purpose, Purpose::Address | Purpose::Index))
            .map(|it| it.target)
        {
            if start % 4 != 0
                || image.content_at(start) != Some(Content::Constants)
                || jump_tables.contains_key(&start)
            {
                continue;
            }
            let own = function.range.start..=function.range.end;
            if image.headers.is_fixed()
                && image
                    .segments
                    .array(start)
                    .map(u64::from_le_bytes)
                    .is_some_and(|it| own.contains(&(it as Address)) && it >> 32 == 0)
            {
                jump_tables.insert(start, index);
                continue;
            }
            let next_mention = mentions.get(mentions.partition_point(|it| it.at <= start));
            let bounds = next_named(start)
                .map(|it| [it.range.start, it.range.end])
                .into_iter()
                .flatten();
            let end = bounds
                .chain(next_mention.map(|it| it.at))
                .chain(image.section_up_to(start).map(|it| it.range.end));
            let end = end.filter(|end| *end > start).min().unwrap_or(start);
            let words = image
                .bytes(start..end)
                .as_chunks()
                .0
                .iter()
                .zip((start..).step_by(4));
            let targets = words.map(|(word, at)| {
                Pointer::plain(at, 4, start.wrapping_add_signed(i32::from_le_bytes(*word)))
            });
            let target = |it: &Pointer| it.target.unwrap_or(start);
            let is_case = |it: &Pointer| {
                own.contains(&target(it)) || image.content_at(target(it)) == Some(Content::Code)
            };
            let cases = targets.clone().take_while(is_case);
            let is_cold = function.name.is_some_and(|it| it.is_cold);
            if scan.has_computed_jump
                && cases
                    .clone()
                    .any(|it| is_cold || own.contains(&target(&it)))
            {
                jump_tables.insert(start, index);
                entries.extend(cases);
            } else if scan.loads_offsets && tried.insert(start) {
                let is_item = |at: Address| {
                    image.content_at(at) == Some(Content::Constants)
                        && !(start..start + 8).contains(&at)
                        && match next_named(at).filter(|it| it.range.start <= at) {
                            Some(piece) => piece.range.start == at,
                            None => starts_with_text(image.bytes(at..at + LONGEST_SHARED_STRING)),
                        }
                };
                // The table's own strings may follow it, since nothing else holds their addresses.
                let items: Vec<_> = targets.take_while(|it| is_item(target(it))).collect();
                let table_end = start + 4 * items.len() as Address;
                // Small numbers could lead into the middle of strings too.
                let starts_one = |at: Address| {
                    let [before, first] = image
                        .segments
                        .array(at.saturating_sub(1))
                        .unwrap_or_default();
                    first != 0 && !(before == b' ' || before.is_ascii_graphic())
                        || next_named(at).is_some_and(|it| it.range.start == at)
                };
                if items.len() > 1
                    && 3 * items.iter().filter(|it| starts_one(target(it))).count() > items.len()
                    && items
                        .iter()
                        .all(|it| !(start..table_end).contains(&target(it)))
                {
                    entries.extend(items);
                }
            }
        }
    }
    (entries, jump_tables)
}

fn is_text(bytes: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !b"\t\n\r\x1b".contains(byte);
    !bytes.iter().any(is_control) && std::str::from_utf8(bytes).is_ok()
}

pub fn is_string(bytes: &[u8]) -> bool {
    matches!(bytes, [text @ .., 0] if (4..4096).contains(&text.len()) && is_text(text))
}

fn starts_with_text(bytes: &[u8]) -> bool {
    is_text(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())])
}

impl Cutter<'_> {
    fn add(&mut self, range: Range<Address>, key: u64, kind: Kind) {
        self.pieces.push(Piece {
            range,
            key,
            kind,
            goes_on: false,
        });
    }

    /// The slot that names a file's own thread-local storage is followed by a variable's offset.
    fn add_slot(&mut self, at: Address) {
        let range = at..at + 8;
        let goes_on =
            (self.pointers_in(&range).iter()).any(|it| it.symbol == 0 && it.target.is_none());
        self.pieces.push(Piece {
            range,
            key: 0,
            kind: Kind::Slot,
            goes_on,
        });
    }

    fn pointers_in(&self, range: &Range<Address>) -> &[Pointer] {
        let first_from = |address| self.pointers.partition_point(|it| it.at < address);
        &self.pointers[first_from(range.start)..first_from(range.end)]
    }

    /// The range without the padding at its end.
    fn filled_end(&self, range: &Range<Address>) -> Address {
        let end = range.start
            + without_trailing_zeros(self.segments.bytes(range.clone())).len() as Address;
        let last_pointer = self.pointers_in(range).last();
        last_pointer.map_or(end, |it| end.max(it.at + Address::from(it.size)))
    }

    /// Cuts the bytes between two symbols.
    fn cut_gap(&mut self, section: &Section, gap: Range<Address>) {
        if gap.is_empty() {
            return;
        }
        let first_from = |address| self.mentions.partition_point(|it| it.at < address);
        let mut mentions = self.mentions[first_from(gap.start)..first_from(gap.end)].to_vec();
        let unmentioned = gap.start..mentions.first().map_or(gap.end, |it| it.at);
        let first_filled = self
            .segments
            .bytes(unmentioned.clone())
            .iter()
            .position(|byte| *byte != 0);
        let first_filled = first_filled.map(|offset| gap.start + offset as Address);
        let first_pointer = self.pointers_in(&unmentioned).first().map(|it| it.at);
        if let Some(start) = first_filled.into_iter().chain(first_pointer).min() {
            mentions.insert(0, Mention::taken(start));
        }
        match (section.content, mentions.first()) {
            (_, None) => {}
            (Content::Constants, _) => self.cut_constants(&mentions, gap.end),
            // Fields of a variable are written one by one, so no address marks where the next starts.
            (_, Some(first)) => self.add(
                first.at..self.filled_end(&(first.at..gap.end)),
                section.key(),
                Kind::Unnamed,
            ),
        }
    }

    /// Whether the bytes are one string, or several and their padding. Small numbers look alike.
    fn holds_strings(&self, range: &Range<Address>) -> bool {
        let mut strings =
            without_trailing_zeros(self.segments.bytes(range.clone())).split(|it| *it == 0);
        let first = strings.next().unwrap_or_default();
        let is_long = |string: &[u8]| string.len() > 1 && is_text(string);
        is_text(first)
            && (first.len() > 1 || strings.find(|it| !it.is_empty()).is_none_or(is_long))
            && self.pointers_in(range).is_empty()
    }

    /// It goes backwards, since a piece may reach to the end of the next.
    fn cut_constants(&mut self, mentions: &[Mention], gap_end: Address) {
        let ends = mentions.iter().skip(1).map(|it| it.at).chain([gap_end]);
        let cells: Vec<_> = mentions
            .iter()
            .zip(ends)
            .map(|(it, end)| it.at..end)
            .collect();
        let access_end = |it: &Mention| it.at + Address::from(it.accessed);
        let accessed_up_to = mentions.iter().scan(0, |end, it| {
            *end = access_end(it).max(*end);
            Some(*end)
        });
        let accessed_up_to: Vec<_> = accessed_up_to.collect();
        let first_piece = self.pieces.len();
        // These are the end of bytes that no instruction names, and of the string in the next cell.
        let (mut unclaimed_end, mut string_end) = (None, None);
        for (index, mention) in mentions.iter().enumerate().rev() {
            let cell = &cells[index];
            let zero = memchr::memchr(0, self.segments.bytes(cell.clone()));
            let zero = zero.map(|offset| cell.start + offset as Address);
            let filled_end = self.filled_end(cell);
            let mut end = access_end(mention);
            if mention.is_taken {
                let unclaimed = unclaimed_end
                    .take()
                    .filter(|end| *end <= cell.end + FARTHEST_OWNER);
                end = end.max(filled_end).max(unclaimed.unwrap_or(0));
            } else if filled_end > accessed_up_to[index] {
                end = filled_end;
                unclaimed_end.get_or_insert(end);
            }
            string_end = match zero {
                _ if !self.holds_strings(cell) => None,
                // The linker lets a string be the tail of another.
                None => string_end,
                Some(zero) => Some(if mention.is_taken { end } else { zero }),
            };
            let kind = match string_end {
                _ if self.jump_tables.contains_key(&cell.start) => Kind::JumpTable,
                _ if !mention.is_taken => Kind::Constant,
                Some(_) => Kind::Text,
                None => Kind::Unnamed,
            };
            let whole_end = string_end
                .filter(|_| kind == Kind::Text)
                .map_or(end, |it| it.max(end));
            let goes_on = whole_end > end + LONGEST_SHARED_STRING;
            // The next piece may be a constant, which would lead no further.
            if let Some(next) = self
                .pieces
                .last_mut()
                .filter(|it| goes_on && it.kind == Kind::Constant)
            {
                next.range.end = whole_end;
            }
            let range = cell.start..if goes_on { cell.end } else { whole_end };
            self.pieces.push(Piece {
                range,
                key: 0,
                kind,
                goes_on,
            });
        }
        self.pieces[first_piece..].reverse();
    }
}
