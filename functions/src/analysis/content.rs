//! Hashes one part, with each address in it replaced by what it means.

use std::ops::Range;

use super::code::Function;
use super::data::{Kind, Piece, is_string};
use super::layout::{Layout, Place};
use crate::elf::{Address, Content as SectionContent, Section};
use crate::hash::{Hash, without_trailing_zeros};
use crate::isa::{Purpose, Reference};

/// How far a table may lie after the address from which it is indexed, as in `table[c - 'a']`.
const FARTHEST_TABLE: Address = 4096;
/// The same where an instruction adds an index to a fixed address, as in `table[opcode - 5000]`.
const FARTHEST_INDEXED_TABLE: Address = 1 << 20;
const MOST_PIECES_SEARCHED: usize = 1024;
/// The same where the address is a symbol's, as when `table[i - 1]` follows a small variable.
const NEAREST_TABLE: Address = 16;
/// How far an unnamed table may go on past an address that cuts it.
const LONGEST_CUT_TABLE: Address = 1024;

const UNREACHABLE: u64 = u64::MAX;

#[derive(Default)]
pub struct Content {
    /// It does not cover the content of `included`.
    pub hash: Hash,
    /// The parts that count with their content, in the order in which it refers to them.
    pub included: Vec<u32>,
    /// The parts that count only once they have changed, since it depends on the order of linking
    /// which they are. Most are data that one of its addresses may also be meant for.
    pub nearby: Vec<Range<u32>>,
    pub looks_up_names: bool,
}

pub struct Hasher<'a> {
    pub content: Content,
    layout: &'a Layout<'a>,
}

impl<'a> Hasher<'a> {
    pub fn new(layout: &'a Layout<'a>) -> Hasher<'a> {
        Hasher {
            content: Content::default(),
            layout,
        }
    }

    pub fn part(layout: &Layout, part: usize) -> Content {
        let mut hasher = Hasher::new(layout);
        match part.checked_sub(layout.functions.len()) {
            None => hasher.add_function(&layout.functions[part]),
            Some(index) => hasher.add_piece(index, &layout.data.pieces[index]),
        }
        hasher.content
    }

    pub fn add_number(&mut self, number: impl Into<u64>) {
        self.content.hash = self.content.hash.number(number);
    }

    fn add_bytes(&mut self, range: Range<Address>) {
        self.content.hash = self.content.hash.bytes(self.layout.segments.bytes(range));
    }

    pub fn add_address(&mut self, address: Address) {
        self.add_address_of(None, address);
    }

    fn add_address_of(&mut self, user: Option<&Function>, address: Address) {
        match self.layout.is_unreachable(address, user) {
            true => self.add_number(UNREACHABLE),
            false => self.add_place(self.layout.place_of(address), address),
        }
    }

    fn add_place(&mut self, place: Place, address: Address) {
        match place {
            Place::Part { part, offset } => {
                let function = self.layout.functions.get(part).filter(|_| offset == 0);
                match function.and_then(|it| Some((it, self.identity_of(it)?))) {
                    Some((function, identity)) => {
                        self.add_number(identity);
                        let part = part as u32;
                        self.content
                            .nearby
                            .extend((!function.is_recorded).then_some(part..part + 1));
                    }
                    None => {
                        self.add_number(offset);
                        self.content.included.push(part as u32);
                    }
                }
            }
            Place::Elsewhere(None) => self.add_number(address),
            Place::Elsewhere(Some(section)) => {
                let Range { start, end } = section.range;
                self.add_number(section.key());
                // Only the two ends of a section have a meaning. Anything between may be a number.
                match address {
                    _ if address >= end => self.add_number(address - end + 1),
                    _ if address == start => self.add_number(0u32),
                    _ => self.add_number(address),
                }
            }
        }
    }

    /// `None` for a function that counts by its content.
    fn identity_of(&self, function: &Function) -> Option<u64> {
        let name = function
            .name
            .filter(|_| self.layout.counts_by_name(function));
        name.map(|it| it.identity)
    }

    fn add_function(&mut self, function: &Function) {
        let key = function.name.map_or(0, |it| it.key);
        self.add_number(self.identity_of(function).unwrap_or(key));
        let mut arguments = function.scan.arguments.iter().peekable();
        let mut done = function.range.start;
        for reference in function.scan.references.iter().map(Some).chain([None]) {
            let next = reference.map_or(function.range.end, |it| it.at);
            while let Some(argument) = arguments.next_if(|it| it.at < next) {
                let end = argument.at + Address::from(argument.length);
                self.add_bytes(done..end - Address::from(argument.size));
                done = end;
            }
            self.add_bytes(done..next);
            if let Some(reference) = reference {
                self.add_reference(reference, function);
                done = next + Address::from(reference.size);
            }
        }
        for frame in &function.frames {
            self.add_number(frame.start - function.range.start);
            self.add_number(frame.hash.0);
            frame
                .targets
                .iter()
                .for_each(|(target, _)| self.add_address(*target));
        }
        // Compiled code runs off its end only where its behaviour is undefined.
        if function.scan.falls_through && !function.name.is_some_and(|it| it.is_mangled) {
            self.add_address(function.limit);
        }
    }

    fn add_reference(&mut self, reference: &Reference, function: &Function) {
        let (layout, target) = (self.layout, reference.target);
        if function.name.is_some_and(|it| it.is_glue)
            && matches!(
                reference.purpose,
                Purpose::Address | Purpose::Comparison | Purpose::Index
            )
        {
            return;
        } else if let Some(index) = layout.piece_up_to(target.saturating_sub(1))
            && let Piece { range, kind, .. } = &layout.data.pieces[index]
            && range.end == target
            && (reference.purpose == Purpose::Comparison
                || *kind == Kind::Section && !matches!(reference.purpose, Purpose::Access(_)))
            && function
                .scan
                .references
                .iter()
                .take(256)
                .any(|it| range.contains(&it.target))
        {
            // A loop over a table stops at its end, whatever follows.
            let part = layout.functions.len() + index;
            if *kind != Kind::Section {
                self.add_nearby_pieces(
                    index + 1..layout.piece_up_to(target).map_or(0, |it| it + 1),
                );
            }
            return self.add_place(
                Place::Part {
                    part,
                    offset: target - range.start,
                },
                target,
            );
        }
        match layout.is_number(reference, function) {
            true => self.add_number(target),
            false => self.add_address_of(Some(function), target),
        }
        match reference.purpose {
            Purpose::Address if self.is_string_for_import(reference, function) => {}
            Purpose::Address => self.add_nearby(target, false),
            Purpose::Index => self.add_nearby(target, true),
            _ => {}
        }
    }

    /// Whether the address is a whole string's, and the function is about to call an import.
    fn is_string_for_import(&self, reference: &Reference, function: &Function) -> bool {
        const ARGUMENTS: usize = 4;
        let (layout, references) = (self.layout, &function.scan.references);
        let is_import = |target| {
            Section::up_to(layout.sections, target).is_some_and(|it| {
                matches!(it.content, SectionContent::Jumps | SectionContent::Slots)
            })
        };
        let piece = layout
            .piece_up_to(reference.target)
            .map(|it| &layout.data.pieces[it]);
        piece.is_some_and(|it| {
            it.kind == Kind::Text && it.range.start == reference.target && it.range.len() > 2
        }) && {
            let later = references[references.partition_point(|it| it.at <= reference.at)..].iter();
            let call = later
                .take(ARGUMENTS)
                .find(|it| it.purpose != Purpose::Address);
            call.is_some_and(|it| is_import(it.target))
        }
    }

    /// A compiler may address a table from before its start, and a program may hold only its end.
    fn add_nearby(&mut self, address: Address, is_indexed: bool) {
        let layout = self.layout;
        let index = layout.piece_up_to(address);
        let piece = index
            .map(|it| &layout.data.pieces[it])
            .filter(|it| address <= it.range.end);
        let is_start = piece.is_some_and(|it| it.range.start == address && !it.range.is_empty());
        let is_code = layout.is_in_code(address) || layout.behind_jump(address) != address;
        // Within the first distance all data counts, and within the second only tables do.
        let (reach, reach_of_tables) = match piece.map(|it| it.kind) {
            Some(Kind::Section | Kind::Slot) => return,
            Some(Kind::JumpTable) if is_start => (0, 0),
            _ if is_indexed && is_start => (FARTHEST_TABLE, 0),
            _ if is_indexed => (FARTHEST_TABLE, FARTHEST_INDEXED_TABLE),
            Some(Kind::VirtualTable | Kind::Empty | Kind::JumpTable) => (0, 0),
            _ if is_code => return,
            // Only the tail of a string follows no zero.
            Some(Kind::Text)
                if is_start && layout.segments.bytes(address.saturating_sub(1)..address) == [0] =>
            {
                (0, 0)
            }
            Some(Kind::Text) => (0, NEAREST_TABLE),
            Some(Kind::Named) if is_start => (0, NEAREST_TABLE),
            // Among constants, it may be this very address that made the piece start here.
            Some(Kind::Unnamed) if is_start => (
                0,
                if piece.is_some_and(|it| it.key == 0) {
                    FARTHEST_TABLE
                } else {
                    0
                },
            ),
            _ => (FARTHEST_TABLE, 0),
        };
        let up_to = |reach| layout.piece_up_to(address + reach).map_or(0, |it| it + 1);
        if reach > 0 {
            self.add_nearby_pieces(index.unwrap_or(0)..up_to(reach));
        }
        self.add_nearby_tables(
            address,
            index.map_or(0, |it| it + 1)..up_to(reach_of_tables),
        );
    }

    /// Adds the tables among the pieces that follow an address, and the one that ends at it.
    fn add_nearby_tables(&mut self, address: Address, following: Range<usize>) {
        let pieces = &self.layout.data.pieces;
        let ending = following
            .start
            .checked_sub(2)
            .filter(|it| pieces[*it].range.end == address);
        // A string is walked from its start.
        let ending =
            ending.filter(|it| !is_string(self.layout.segments.bytes(pieces[*it].range.clone())));
        let tables = ending
            .into_iter()
            .chain(following.take(MOST_PIECES_SEARCHED));
        let tables = tables.filter(|it| matches!(pieces[*it].kind, Kind::Named | Kind::Unnamed));
        tables.for_each(|it| self.add_nearby_pieces(it..it + 1));
    }

    fn add_nearby_pieces(&mut self, pieces: Range<usize>) {
        let part = |piece: usize| (self.layout.functions.len() + piece) as u32;
        if !pieces.is_empty() {
            match self
                .content
                .nearby
                .last_mut()
                .filter(|it| it.end == part(pieces.start))
            {
                Some(last) => last.end = part(pieces.end),
                None => self
                    .content
                    .nearby
                    .push(part(pieces.start)..part(pieces.end)),
            }
        }
    }

    fn add_piece(&mut self, index: usize, piece: &Piece) {
        let (layout, Range { start, end }) = (self.layout, piece.range.clone());
        self.add_number(piece.key);
        let has_own_size = !matches!(piece.kind, Kind::Text | Kind::Unnamed | Kind::JumpTable);
        if has_own_size {
            self.add_number(end - start);
        }
        let pointers = &layout.data.pointers;
        let pointers = pointers[pointers.partition_point(|it| it.at < start)..].iter();
        let switch = layout
            .data
            .jump_tables
            .get(&start)
            .map(|it| &layout.functions[*it]);
        let mut done = start;
        for pointer in pointers.take_while(|it| it.at < end) {
            self.add_data(done..pointer.at, false);
            done = pointer.at + Address::from(pointer.size);
            self.add_number(pointer.meaning);
            self.content.looks_up_names |=
                pointer.symbol != 0 && layout.lookups.contains(&pointer.at);
            let Some(target) = pointer.target else {
                continue;
            };
            match switch {
                // Clang leads impossible cases to the function's end, where another may start.
                Some(function) if target == function.range.end => self.add_number(UNREACHABLE),
                _ => self.add_address_of(switch, target),
            }
            if piece.kind != Kind::JumpTable && pointer.symbol == 0 && !layout.is_in_code(target) {
                self.add_nearby(target, false);
            }
        }
        self.add_data(done..end, !has_own_size);
        let following = &layout.data.pieces[index + 1..];
        if piece.goes_on && !following.is_empty() {
            self.content
                .included
                .push((layout.functions.len() + index + 1) as u32);
        }
        if piece.kind == Kind::Unnamed {
            // Another function's address in the middle of this table would have ended it early.
            let is_rest = |it: &&Piece| {
                matches!(it.kind, Kind::Unnamed | Kind::Constant)
                    && it.range.start <= end + LONGEST_CUT_TABLE
            };
            let mut count = following.iter().take_while(is_rest).count();
            count += usize::from(
                following
                    .get(count)
                    .is_some_and(|it| it.kind == Kind::Text && it.range.start == end),
            );
            self.add_nearby_pieces(index + 1..index + 1 + count);
        } else if piece.kind == Kind::JumpTable {
            let is_cut = following
                .first()
                .is_some_and(|it| it.kind == Kind::Unnamed && it.range.start == end);
            self.add_nearby_pieces(index + 1..index + 1 + usize::from(is_cut));
        }
    }

    /// Leaves out the hashes of commits.
    fn add_data(&mut self, Range { mut start, end }: Range<Address>, is_padded: bool) {
        let commits = &self.layout.commits;
        let commits = commits[commits.partition_point(|it| it.end <= start)..].iter();
        for commit in commits.take_while(|it| it.start < end) {
            self.add_bytes(start..commit.start);
            start = commit.end;
        }
        let bytes = self.layout.segments.bytes(start..end);
        let bytes = if is_padded {
            without_trailing_zeros(bytes)
        } else {
            bytes
        };
        self.content.hash = self.content.hash.bytes(bytes);
    }
}
