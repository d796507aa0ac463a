//! Puts the fingerprints of a program's parts into its table.

use std::cmp::Ordering;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, ProgramHeader};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::content::{Content, Hasher};
use super::data::Kind;
use super::graph::{self, Total};
use super::layout::Layout;
use crate::elf::{Address, Content as SectionContent, DynamicSymbol, Image, address};
use crate::hash::{Hash, without_trailing_zeros};
use crate::table::{Export, FORMAT, Table};

pub fn tabulate(image: &Image, layout: &Layout) -> Table {
    let (first_piece, root) = (layout.functions.len(), layout.part_count());
    let exported = Vec::from_iter(image.dynamic.symbols.iter().filter(|it| it.is_defined));
    // The root and the exports are parts too, since they include others.
    let content = |part: usize| match part.cmp(&root) {
        Ordering::Less => Hasher::part(layout, part),
        Ordering::Equal => root_content(image, layout),
        Ordering::Greater => export_content(exported[part - root - 1], layout),
    };
    let parts: Vec<_> = (0..root + 1 + exported.len())
        .into_par_iter()
        .map(content)
        .collect();
    let recorded: Vec<usize> = (0..first_piece)
        .filter(|it| layout.functions[*it].is_recorded)
        .collect();
    let used = recorded.iter().copied().chain(root..parts.len());
    let (totals, unused) = rayon::join(
        || graph::totals(&parts),
        || unused(image, layout, &parts, &graph::reached(&parts, used)),
    );
    let commits = layout
        .commits
        .iter()
        .map(|it| Hash::of(image.bytes(it.clone())));
    let imported = image
        .dynamic
        .symbols
        .iter()
        .filter(|it| !it.is_defined && !it.is_weak && !it.name.is_empty());
    let is_compared = |part: usize| match layout.functions.get(part) {
        Some(function) => !function.is_recorded && layout.counts_by_name(function),
        None => {
            let kind = layout.data.pieces[part - first_piece].kind;
            !matches!(
                kind,
                Kind::JumpTable | Kind::Slot | Kind::Empty | Kind::VirtualTable
            )
        }
    };
    let compared = |part: usize| {
        if is_compared(part) {
            totals[part].fingerprint
        } else {
            0
        }
    };
    let mut table = Table {
        format: FORMAT,
        whole: vec![loading(image), totals[root].fingerprint, unused],
        parts: (0..root).map(compared).collect(),
        imports: imported.map(|it| Hash::of(it.name)).collect(),
        commits: Hash::default().unordered(commits).0,
        loaded_end: image.headers.extent.end,
        ..Table::default()
    };
    add_functions(&mut table, layout, &recorded, &totals);
    let numbers = add_nearby(&mut table, &parts, &totals, &recorded, root);
    let mut by_name: FxHashMap<u64, usize> = FxHashMap::default();
    for (symbol, part) in exported.into_iter().zip(root + 1..) {
        let name = Hash::of(symbol.name);
        let index = *by_name.entry(name).or_insert(table.exports.len());
        if index == table.exports.len() {
            table.exports.push(Export {
                name,
                fingerprint: 0,
                is_interchangeable: symbol.is_weak && symbol.name.starts_with(b"_Z"),
                holder: numbers.get(&part).copied().unwrap_or(0),
            });
        }
        // A name can be exported in several versions.
        let sum = &mut table.exports[index].fingerprint;
        *sum = sum.wrapping_add(totals[part].fingerprint);
    }
    table
}

fn add_functions(table: &mut Table, layout: &Layout, recorded: &[usize], totals: &[Total]) {
    let mut sites: Vec<(Address, u8, u32)> = Vec::new();
    let key = |part: usize| layout.functions[part].name.map_or(0, |it| it.key);
    for (&part, flag) in recorded.iter().zip(0..) {
        let function = &layout.functions[part];
        sites.push((function.range.start, function.scan.movable, flag));
        table.fingerprints.push(totals[part].fingerprint);
        table.names.push(key(part));
        table
            .lookups
            .extend(totals[part].looks_up_names.then_some(flag));
    }
    table.entries = recorded.len() as u32;
    for (part, function) in layout.functions.iter().enumerate() {
        let (arguments, flag) = (&function.scan.arguments, table.fingerprints.len() as u32);
        if arguments.is_empty() {
            continue;
        }
        let code = arguments.iter().map(|it| {
            layout
                .segments
                .bytes(it.at..it.at + Address::from(it.length))
        });
        table
            .fingerprints
            .push(code.fold(Hash(totals[part].fingerprint), Hash::bytes).0);
        table.names.push(key(part));
        sites.extend(arguments.iter().map(|it| (it.at, it.length, flag)));
    }
    sites.sort();
    for (at, length, flag) in sites {
        table.numbering = Hash(table.numbering).number(at).number(flag).0;
        table.sites.push(at);
        table.site_lengths.push(length);
        table.site_flags.push(flag);
    }
}

/// Returns the number that the table gives to each part which leads to nearby data.
fn add_nearby(
    table: &mut Table,
    parts: &[Content],
    totals: &[Total],
    recorded: &[usize],
    root: usize,
) -> FxHashMap<usize, u32> {
    let mut numbers: FxHashMap<usize, u32> = recorded.iter().copied().zip(0..).collect();
    let mut last = table.function_count() as u32;
    numbers.insert(root, last);
    let mut number = |part: usize| {
        *numbers.entry(part).or_insert_with(|| {
            last += 1;
            last
        })
    };
    let (mut nearby, mut includers) = (Vec::new(), Vec::new());
    for part in (0..parts.len()).filter(|it| totals[*it].has_nearby) {
        let own = number(part);
        nearby.extend(
            parts[part]
                .nearby
                .iter()
                .filter(|it| !it.is_empty())
                .map(|it| [own, it.start, it.end]),
        );
        let included = parts[part].included.iter().map(|it| *it as usize);
        includers.extend(
            included
                .filter(|it| totals[*it].has_nearby)
                .map(|it| [number(it), own]),
        );
    }
    nearby.sort_unstable();
    nearby.dedup();
    includers.sort_unstable();
    includers.dedup();
    (table.nearby, table.includers) = (nearby.into_flattened(), includers.into_flattened());
    numbers
}

/// What runs, or is read, without any function referring to it.
fn root_content(image: &Image, layout: &Layout) -> Content {
    let mut hasher = Hasher::new(layout);
    let entry = address(image.headers.file.e_entry(LE)).filter(|_| image.is_program());
    for start in [entry, image.dynamic.init.map(|it| it.0), image.dynamic.fini] {
        hasher.add_number(start.is_some());
        start.into_iter().for_each(|it| hasher.add_address(it));
    }
    let startup = image
        .sections
        .iter()
        .filter(|it| it.content == SectionContent::Startup);
    startup.for_each(|section| hasher.add_address(section.range.start));
    // It may hold data, or jumps that were not found.
    let undecoded = layout
        .functions
        .iter()
        .filter(|it| it.scan.has_invalid_instructions);
    undecoded.for_each(|function| hasher.add_address(function.range.start));
    // The loader calls these, even for a slot that no test uses.
    let resolvers = layout
        .data
        .pointers
        .iter()
        .filter(|it| it.is_resolved())
        .filter_map(|it| it.target);
    let hashes = resolvers.map(|resolver| {
        let mut own = Hasher::new(layout);
        own.add_address(resolver);
        hasher.content.included.extend(own.content.included);
        own.content.hash.0
    });
    let hashes = Hash::default().unordered(hashes);
    hasher.add_number(hashes.0);
    hasher.content
}

fn export_content(symbol: &DynamicSymbol, layout: &Layout) -> Content {
    let mut hasher = Hasher::new(layout);
    hasher.add_number(symbol.meaning.0);
    symbol
        .address
        .into_iter()
        .for_each(|it| hasher.add_address(it));
    hasher.content
}

fn loading(image: &Image) -> u64 {
    let mut hash = image.dynamic.settings.number(image.headers.file.e_type(LE));
    for segment in image.headers.programs {
        hash = hash.number(segment.p_type(LE)).number(segment.p_flags(LE));
        if [elf::PT_GNU_STACK, elf::PT_TLS].contains(&segment.p_type(LE)) {
            hash = hash.number(segment.p_memsz(LE)).number(segment.p_align(LE));
        }
    }
    let imports = image.dynamic.symbols.iter().filter(|it| !it.is_defined);
    let mut versions: Vec<_> = imports
        .map(|it| it.version)
        .filter(|it| !it.is_empty())
        .collect();
    versions.sort_unstable();
    versions.dedup();
    versions.into_iter().fold(hash, Hash::bytes).0
}

/// Bytes that nothing is known to use may be used in a way that was missed.
///
/// Further copies of the same bytes do not count. Each source file has its own of a header's
/// constants, and of the strings of inline functions that the linker took from another file.
fn unused(image: &Image, layout: &Layout, parts: &[Content], is_used: &[bool]) -> u64 {
    let holds_something = |part: &usize| match part.checked_sub(layout.functions.len()) {
        None => !layout.counts_by_name(&layout.functions[*part]),
        Some(piece) => {
            let kind = layout.data.pieces[piece].kind;
            !matches!(kind, Kind::Slot | Kind::Empty)
        }
    };
    let strings = |part: usize| {
        let piece = &layout.data.pieces[part.checked_sub(layout.functions.len())?];
        let strings = image.bytes(piece.range.clone()).split(|it| *it == 0);
        (piece.kind == Kind::Text).then(|| strings.filter(|it| !it.is_empty()).map(Hash::of))
    };
    let parts_where = |wanted| (0..layout.part_count()).filter(move |it| is_used[*it] == wanted);
    let used_strings: FxHashSet<_> = parts_where(true).filter_map(strings).flatten().collect();
    let is_copy =
        |part| strings(part).is_some_and(|mut all| all.all(|it| used_strings.contains(&it)));
    let unused = parts_where(false).filter(|it| holds_something(it) && !is_copy(*it));
    let unused: FxHashSet<_> = unused.map(|it| parts[it].hash.0).collect();
    let headers = image
        .headers
        .file
        .e_phoff(LE)
        .saturating_add(size_of_val(image.headers.programs) as u64);
    let mut start = image
        .headers
        .extent
        .start
        .saturating_add(address(headers).unwrap_or(0));
    let mut between_sections = Vec::new();
    for section in &image.sections {
        let bytes = without_trailing_zeros(image.bytes(start..section.range.start));
        // lld fills the gaps in code with a trap.
        between_sections.extend((!bytes.iter().all(|it| *it == bytes[0])).then(|| Hash::of(bytes)));
        start = section.range.end;
    }
    Hash::default()
        .unordered(unused.into_iter().chain(between_sections))
        .0
}
