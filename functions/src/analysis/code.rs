//! Cuts the code into functions.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::elf::unwind::Frame;
use crate::elf::{Address, Content, Image, Symbol};
use crate::hash::Hash;
use crate::isa::Scan;
use crate::names::name_key;

const GLUE: [&[u8]; 4] = [
    b"register_tm_clones",
    b"deregister_tm_clones",
    b"frame_dummy",
    b"__do_global_dtors_aux",
];

/// A function, or code between two that has no symbol.
pub struct Function {
    /// The bytes that count. Padding may follow.
    pub range: Range<Address>,
    /// Where the next part starts.
    pub limit: Address,
    /// `None` for code without a symbol.
    pub name: Option<Name>,
    pub scan: Scan,
    pub frames: Vec<Frame>,
    /// Whether entering it sets a flag.
    pub is_recorded: bool,
    /// Whether its name and source tell it from every other function.
    pub is_unique: bool,
}

impl Function {
    /// Whether it is so short that only the padding after it decides if a jump fits.
    pub fn is_tiny(&self, jump_size: Address) -> bool {
        self.range.end - self.range.start < jump_size
            && self.scan.references.is_empty()
            && !self.scan.falls_through
    }
}

#[derive(Clone, Copy)]
pub struct Name {
    pub key: u64,
    /// The same with its source file, for a function that only this file can name.
    pub identity: u64,
    /// It is the same for a function and its cold part.
    pub family: u64,
    /// The compiler moved rare paths of another function here.
    pub is_cold: bool,
    pub is_mangled: bool,
    /// It is GCC's start-up code, which takes the addresses of empty or foreign sections. What
    /// happens to lie there means nothing to it.
    pub is_glue: bool,
    pub has_size: bool,
}

/// A compiler makes no code of a function, or of its cold part, if that can never be reached.
/// Its symbol then has the address of whatever follows.
fn is_empty(symbol: &Symbol) -> bool {
    symbol.range.is_empty()
        && (symbol.name.starts_with(b"_Z") || parent_of_cold(symbol.name).is_some())
}

fn parent_of_cold(name: &[u8]) -> Option<&[u8]> {
    memchr::memmem::rfind(name, b".cold").map(|end| &name[..end])
}

/// The addresses of the functions that have no code.
pub fn empty_functions(image: &Image) -> FxHashSet<Address> {
    let symbols = image
        .symbols
        .iter()
        .filter(|it| it.is_function && is_empty(it));
    symbols.map(|it| it.range.start).collect()
}

/// In the order of their addresses.
pub fn functions(image: &Image) -> Vec<Function> {
    let mut symbols: Vec<_> = image
        .symbols
        .iter()
        .filter(|it| it.is_function && !is_empty(it))
        .collect();
    symbols.par_sort_by_key(|it| (it.range.start, !it.is_typed));
    // A label within a function is no function.
    let mut typed_end = 0;
    symbols.retain(|it| {
        typed_end = typed_end.max(if it.is_typed {
            it.range.end.max(it.range.start + 1)
        } else {
            0
        });
        it.is_typed || it.range.start >= typed_end
    });
    let mut stretches: Vec<(Range<Address>, &[&Symbol])> = Vec::new();
    for section in image
        .sections
        .iter()
        .filter(|it| it.content == Content::Code)
    {
        let first_from = |address| symbols.partition_point(|it| it.range.start < address);
        let inside = &symbols[first_from(section.range.start)..first_from(section.range.end)];
        stretches.push((section.range.clone(), &[]));
        for aliases in inside.chunk_by(|a, b| a.range.start == b.range.start) {
            let (start, last) = (aliases[0].range.start, stretches.len() - 1);
            stretches[last].0.end = start;
            stretches.push((start..section.range.end, aliases));
        }
    }
    let (isa, segments) = (image.headers.isa, &image.segments);
    let fixed = if image.headers.is_fixed() {
        image.headers.extent.clone()
    } else {
        0..0
    };
    let scan = |range: Range<Address>| isa.scan(segments.bytes(range.clone()), range.start, &fixed);
    let function = |range, limit, name, scan| Function {
        range,
        limit,
        name,
        scan,
        frames: Vec::new(),
        is_recorded: false,
        is_unique: false,
    };
    let pairs = stretches.into_par_iter().map(|(stretch, aliases)| {
        let Range { start, end: limit } = stretch;
        let mut named = name_of(aliases).map(|name| {
            let sized_end = aliases.iter().map(|it| it.range.end.min(limit)).max();
            let sized_end = sized_end.filter(|_| name.has_size);
            let scan = scan(start..sized_end.unwrap_or(limit));
            function(
                start..sized_end.unwrap_or(scan.end),
                limit,
                Some(name),
                scan,
            )
        });
        let rest = named.as_ref().map_or(start, |it| it.range.end);
        let is_zeros = segments.bytes(rest..limit).iter().all(|byte| *byte == 0);
        let unnamed = (!is_zeros)
            .then(|| scan(rest..limit))
            .filter(|it| it.end > rest);
        if let Some((named, unnamed)) = named.as_mut().zip(unnamed.as_ref()) {
            named.limit = unnamed.start;
        }
        [
            named,
            unnamed.map(|scan| function(scan.start..scan.end, limit, None, scan)),
        ]
    });
    pairs.flat_map_iter(|it| it.into_iter().flatten()).collect()
}

/// Folded functions have several names. The choice among them does not depend on their order.
fn name_of(aliases: &[&Symbol]) -> Option<Name> {
    let names = aliases.iter().map(|symbol| {
        let key = name_key(symbol.name);
        Name {
            key,
            identity: Hash(key).bytes(symbol.source).0,
            family: parent_of_cold(symbol.name).map_or(key, name_key),
            is_cold: parent_of_cold(symbol.name).is_some(),
            is_glue: GLUE.contains(&symbol.name),
            is_mangled: symbol.name.starts_with(b"_Z"),
            has_size: aliases.iter().any(|it| !it.range.is_empty()),
        }
    });
    names.min_by_key(|it| it.identity)
}
