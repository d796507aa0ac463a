//! The parts of a program, and the part that each address is in.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, Function};
use super::commits;
use super::data::{self, Data, Kind};
use crate::elf::{Address, Content, Image, Pointer, Result, Section, Segments, unwind};
use crate::isa::{Argument, InstructionSet, Purpose, Reference};

/// A program with more frames than this was built with unwinding tables. Its code that has none is
/// not a compiler's, and may be copied or inspected as it runs.
const FEW_FRAMES: usize = 1000;

/// Imports that never return, and that a compiler may call from the middle of a function.
const ENDINGS: [&[u8]; 4] = [
    b"__assert_fail",
    b"__assert_perror_fail",
    b"__assert",
    b"err",
];

/// Parts are numbered with the functions first, and the pieces of data after them.
pub struct Layout<'a> {
    pub functions: Vec<Function>,
    pub data: Data,
    pub commits: Vec<std::ops::Range<Address>>,
    pub segments: &'a Segments,
    pub sections: &'a [Section],
    /// The slots that hold `dlsym`, and the pointers to it.
    pub lookups: FxHashSet<Address>,
    pub isa: &'static dyn InstructionSet,
    empty_functions: FxHashSet<Address>,
    function_index: Index,
    piece_index: Index,
}

/// What an address means.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Part {
        part: usize,
        offset: Address,
    },
    /// It is in no part. The section is the one that it is in, or that it follows.
    Elsewhere(Option<&'a Section>),
}

/// Finds the last of many starts that is not above an address, in a few steps.
struct Index {
    starts: Vec<Address>,
    /// For each block of addresses, how many of the starts are below it.
    below: Vec<u32>,
}

impl Index {
    const BLOCK_BITS: u32 = 8;

    fn new(starts: Vec<Address>) -> Index {
        let mut below = Vec::new();
        for (count, start) in starts.iter().enumerate() {
            below.resize(
                below.len().max((start >> Self::BLOCK_BITS) as usize + 1),
                count as u32,
            );
        }
        Index { starts, below }
    }

    fn last_up_to(&self, address: Address) -> Option<usize> {
        let block = (address >> Self::BLOCK_BITS) as usize;
        let below = |block| {
            self.below
                .get(block)
                .map_or(self.starts.len(), |it: &u32| *it as usize)
        };
        let inside = &self.starts[below(block)..below(block + 1)];
        (below(block) + inside.partition_point(|it| *it <= address)).checked_sub(1)
    }
}

impl<'a> Layout<'a> {
    pub fn of(image: &'a Image) -> Result<Layout<'a>> {
        let (mut functions, (frames, pointers, commits)) = rayon::join(
            || code::functions(image),
            || {
                (
                    unwind::frames(image),
                    image.pointers(),
                    commits::find(image),
                )
            },
        );
        let function_index = Index::new(functions.iter().map(|it| it.range.start).collect());
        let frames = frames?;
        let needs_frame = frames.len() > FEW_FRAMES;
        for frame in frames.into_iter().filter(|it| !it.is_empty) {
            let function = function_index
                .last_up_to(frame.start)
                .map(|it| &mut functions[it]);
            if let Some(function) = function.filter(|it| frame.start < it.limit) {
                function.frames.push(frame);
            }
        }
        let data = data::cut(image, &functions, pointers?);
        let is_lookup =
            |it: &&Pointer| it.symbol != 0 && image.dynamic.symbols[it.symbol as usize].is_lookup();
        let mut layout = Layout {
            lookups: data
                .pointers
                .iter()
                .filter(is_lookup)
                .map(|it| it.at)
                .collect(),
            piece_index: Index::new(data.pieces.iter().map(|it| it.range.start).collect()),
            segments: &image.segments,
            sections: &image.sections,
            isa: image.headers.isa,
            empty_functions: code::empty_functions(image),
            commits,
            functions,
            function_index,
            data,
        };
        layout.choose_recorded(needs_frame);
        layout.keep_last_arguments(image);
        Ok(layout)
    }

    pub fn part_count(&self) -> usize {
        self.functions.len() + self.data.pieces.len()
    }

    /// The last piece of data that starts at the address or before it.
    pub fn piece_up_to(&self, address: Address) -> Option<usize> {
        self.piece_index.last_up_to(address)
    }

    /// The slot for one of the linker's jumps, and any other address as it is.
    pub fn behind_jump(&self, address: Address) -> Address {
        const LONGEST_JUMP: Address = 16;
        let section = Section::up_to(self.sections, address);
        let is_jump =
            section.is_some_and(|it| it.content == Content::Jumps && it.range.contains(&address));
        let slot = || {
            self.isa.slot_of_jump(
                self.segments.bytes(address..address + LONGEST_JUMP),
                address,
            )
        };
        is_jump.then(slot).flatten().unwrap_or(address)
    }

    pub fn place_of(&self, address: Address) -> Place<'a> {
        if let Some(part) = self.function_at(address) {
            let offset = address - self.functions[part].range.start;
            return Place::Part { part, offset };
        }
        let address = self.behind_jump(address);
        let section = Section::up_to(self.sections, address);
        let Some(mut index) = self.piece_up_to(address) else {
            return Place::Elsewhere(section);
        };
        let pieces = &self.data.pieces;
        // The address of a table's end is often that of the padding after it.
        let is_padding = pieces[index].range.is_empty() && pieces[index].range.start == address;
        let ends_here = |it: &data::Piece| {
            it.range.end == address && matches!(it.kind, Kind::Named | Kind::Empty)
        };
        if is_padding && index > 0 && ends_here(&pieces[index - 1]) {
            index -= 1;
        }
        match section.is_some_and(|it| it.range.start <= pieces[index].range.start) {
            true => Place::Part {
                part: self.functions.len() + index,
                offset: address - pieces[index].range.start,
            },
            false => Place::Elsewhere(section),
        }
    }

    fn function_at(&self, address: Address) -> Option<usize> {
        let index = self.function_index.last_up_to(address);
        index.filter(|index| address < self.functions[*index].limit)
    }

    /// Whether others need not cover its content: a test is seen to enter it, or it counts as nearby.
    pub fn counts_by_name(&self, function: &Function) -> bool {
        let is_tiny =
            function.is_tiny(self.isa.jump_size()) && function.name.is_some_and(|it| !it.is_cold);
        function.is_unique && (function.is_recorded || is_tiny)
    }

    /// No compiler takes the address of the middle of another function.
    pub fn is_number(&self, reference: &Reference, user: &Function) -> bool {
        let is_inside = |it: usize| {
            self.functions[it].range.start != reference.target
                && self.functions[it].name.is_some_and(|name| !name.is_cold)
        };
        reference.is_guess
            && !user.range.contains(&reference.target)
            && self.function_at(reference.target).is_some_and(is_inside)
    }

    pub fn is_in_code(&self, address: Address) -> bool {
        self.function_at(address).is_some()
    }

    /// Whether an address leads to where no program may go, and so says nothing of what lies there.
    /// `user` is the function whose instruction or jump table holds it.
    pub fn is_unreachable(&self, address: Address, user: Option<&Function>) -> bool {
        if !self.empty_functions.contains(&address) {
            return false;
        }
        let family = |function: &Function| function.name.map(|it| it.family);
        let next = self.function_at(address).map(|it| &self.functions[it]);
        next.filter(|it| it.range.start == address)
            .is_none_or(|next| {
                next.name.is_some_and(|it| it.is_cold) && user.and_then(family) != family(next)
            })
    }

    /// A function is recorded if a jump fits at its entry, and nothing leads into that jump.
    fn choose_recorded(&mut self, needs_frame: bool) {
        let jump = self.isa.jump_size();
        let layout = &*self;
        let references = self.functions.par_iter().flat_map_iter(|user| {
            user.scan
                .references
                .iter()
                .filter(move |it| !layout.is_number(it, user))
        });
        let by_code = references.map(|it| (it.target, matches!(it.purpose, Purpose::Access(_))));
        let by_data = self.data.pointers.par_iter().filter_map(|it| it.target);
        let frames = self.functions.par_iter().flat_map_iter(|it| &it.frames);
        let landings = frames.filter_map(|it| it.first_landing);
        let targets = by_code.chain(by_data.chain(landings).map(|it| (it, false)));
        let barred = targets.filter_map(|(target, is_read)| {
            let index = self.function_at(target)?;
            let is_in_jump = (1..jump).contains(&(target - self.functions[index].range.start));
            (is_read || is_in_jump).then_some(index)
        });
        let barred: FxHashSet<usize> = barred.collect();
        let mut uses: FxHashMap<u64, u32> = FxHashMap::default();
        let names = self.functions.iter().filter_map(|it| it.name);
        names.for_each(|name| *uses.entry(name.identity).or_default() += 1);
        for (index, function) in self.functions.iter_mut().enumerate() {
            let is_barred = barred.contains(&index);
            if let Some(name) = function.name {
                let is_compiled = !function.frames.is_empty() || name.has_size && !needs_frame;
                let fits =
                    function.scan.movable > 0 && function.limit - function.range.start >= jump;
                function.is_recorded = is_compiled && fits && !is_barred && !name.is_cold;
                function.is_unique = uses[&name.identity] == 1;
            }
            if is_barred || function.name.is_none() || function.scan.has_invalid_instructions {
                function.scan.arguments.clear();
            }
        }
    }

    /// Keeps the constants that are given to a function which never returns, such as the line of an
    /// assertion. They are recorded apart from their function, so the choice cannot hide a change.
    fn keep_last_arguments(&mut self, image: &Image) {
        let pointers = &self.data.pointers;
        let pointer_at = |at| {
            pointers
                .binary_search_by_key(&at, |it| it.at)
                .ok()
                .map(|it| pointers[it])
        };
        let last_calls = self.functions.iter().filter_map(|it| it.scan.last_call);
        let last_calls: FxHashSet<Address> = last_calls.collect();
        let last_calls: FxHashSet<Address> = last_calls
            .into_iter()
            .map(|it| self.behind_jump(it))
            .collect();
        let never_returns = |function: &Function| {
            let is_tail_call = |target| {
                self.function_at(target)
                    .is_none_or(|it| self.functions[it].name.is_none_or(|name| !name.is_cold))
            };
            let mut jumps = function
                .scan
                .references
                .iter()
                .filter(|it| it.purpose == Purpose::Jump);
            !function.scan.may_return && !jumps.any(|it| is_tail_call(it.target))
        };
        let ends: Vec<bool> = self.functions.par_iter().map(never_returns).collect();
        let mut known: FxHashMap<Address, bool> = FxHashMap::default();
        let mut is_ending = |callee: Address| match self.function_at(callee) {
            Some(function) => ends[function],
            None => *known.entry(callee).or_insert_with(|| {
                let slot = self.behind_jump(callee);
                pointer_at(slot).is_some_and(|pointer| match pointer.target {
                    Some(target) => self.function_at(target).is_some_and(|it| ends[it]),
                    None => {
                        let symbol = image.dynamic.symbols.get(pointer.symbol as usize);
                        last_calls.contains(&slot)
                            || symbol.is_some_and(|it| ENDINGS.contains(&it.name))
                    }
                })
            }),
        };
        let kept = self.functions.iter().map(|function| {
            let first_free = function.range.start
                + Address::from(function.scan.movable) * Address::from(function.is_recorded);
            let is_compiled = !function.frames.is_empty() || function.is_recorded;
            let arguments = function.scan.arguments.iter().copied();
            Vec::from_iter(
                arguments.filter(|it| is_compiled && it.at >= first_free && is_ending(it.callee)),
            )
        });
        let kept: Vec<Vec<Argument>> = kept.collect();
        (self.functions.iter_mut().zip(kept))
            .for_each(|(function, kept)| function.scan.arguments = kept);
    }
}
