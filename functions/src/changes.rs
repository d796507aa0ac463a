//! What differs between two builds of a program.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::table::{Export, WHOLE_PARTS};
use crate::{FunctionSet, Linkage, Table};

#[derive(Default)]
pub struct Changes {
    /// If it is set, every test is affected. It is the subject of "… changed".
    pub whole: Option<&'static str>,
    /// The functions of the older build that have changed or gone.
    pub changed: FunctionSet,
    /// The functions of the newer build that the older one has in no such form.
    pub added: FunctionSet,
    /// A string has another commit hash, which changes no function.
    pub commit_differs: bool,
    /// Each is the hash of a name.
    exports: Vec<(u64, ExportChange)>,
    new_imports: Vec<u64>,
}

#[derive(Clone, Copy)]
enum ExportChange {
    Added { is_interchangeable: bool },
    Removed { is_interchangeable: bool },
    Changed,
}

/// For each of some functions, whether the other build has it less often. It may be unrecorded there.
fn are_missing(ours: &[u64], other: &Table) -> Vec<bool> {
    let mut surplus: FxHashMap<u64, i32> = FxHashMap::default();
    surplus.reserve(ours.len());
    ours.iter()
        .for_each(|it| *surplus.entry(*it).or_default() += 1);
    let theirs = other.fingerprints.iter().chain(&other.parts);
    theirs.for_each(|it| _ = surplus.get_mut(it).map(|count| *count -= 1));
    ours.iter().map(|it| surplus[it] > 0).collect()
}

fn positions(marks: Vec<bool>) -> impl Iterator<Item = usize> {
    (marks.into_iter().enumerate()).filter_map(|(index, is_marked)| is_marked.then_some(index))
}

impl Changes {
    pub fn between(old: &Table, new: &Table) -> Changes {
        let near_changes = holders_near_changes(old, new);
        let root = old.function_count() as u32;
        let differs = |part: &usize| old.whole[*part] != new.whole[*part];
        let whole = (0..WHOLE_PARTS.len()).find(differs);
        let changed = positions(are_missing(&old.fingerprints, new));
        let functions_near = near_changes.iter().filter(|it| **it < root);
        let added = positions(are_missing(&new.fingerprints, old));
        let old_imports: FxHashSet<_> = old.imports.iter().collect();
        let new_imports = new.imports.iter().filter(|it| !old_imports.contains(it));
        Changes {
            whole: (whole.or(near_changes.contains(&root).then_some(1))).map(|it| WHOLE_PARTS[it]),
            changed: changed
                .chain(functions_near.map(|it| *it as usize))
                .collect(),
            added: added.filter(|it| *it < new.entries as usize).collect(),
            commit_differs: old.commits != new.commits,
            exports: export_changes(old, new, &near_changes),
            new_imports: new_imports.copied().collect(),
        }
    }

    /// Whether other files could notice the change without entering a changed function.
    pub fn alters_exports(&self) -> bool {
        !self.exports.is_empty()
    }

    pub fn has_new_imports(&self) -> bool {
        !self.new_imports.is_empty()
    }

    /// Whether the loader could now give `other`, which is another file, something else for a name.
    pub fn alters_exports_for(&self, other: &Linkage) -> bool {
        self.exports.iter().any(|(name, change)| {
            let defines = other.defined.contains(name);
            let imports_weakly = other.weakly_imported.contains(name);
            let imports = imports_weakly || other.imported.contains(name);
            match *change {
                // What cannot do without the name had it from a third file, which defines it.
                ExportChange::Added { is_interchangeable } => {
                    imports_weakly || defines && !is_interchangeable
                }
                ExportChange::Removed { is_interchangeable } => {
                    imports || defines && !is_interchangeable
                }
                ExportChange::Changed => imports || defines,
            }
        })
    }

    /// Whether the loader finds all that the newer build imports, and the older did not.
    pub fn new_imports_are_in(&self, others: &[&Linkage]) -> bool {
        let is_defined = |name| others.iter().any(|it| it.defined.contains(name));
        self.new_imports.iter().all(is_defined)
    }
}

/// An address near a piece of data may be meant for it. That is in no fingerprint, since it
/// depends on the order of linking, and counts only when the data has changed.
fn holders_near_changes(old: &Table, new: &Table) -> FxHashSet<u32> {
    let present: FxHashSet<_> = new
        .parts
        .iter()
        .chain(&new.fingerprints)
        .chain([&0])
        .collect();
    let missing: Vec<_> =
        positions(old.parts.iter().map(|it| !present.contains(it)).collect()).collect();
    let missing_before = |end: u32| missing.partition_point(|it| *it < end as usize);
    let nearby = old.nearby.as_chunks().0.iter();
    let nearby = nearby.filter(|[_, first, end]| missing_before(*first) < missing_before(*end));
    let mut waiting: Vec<u32> = nearby.map(|[part, ..]| *part).collect();
    let (includers, mut found) = (old.includers.as_chunks::<2>().0, FxHashSet::default());
    while let Some(part) = waiting.pop() {
        if found.insert(part) {
            let from_here = &includers[includers.partition_point(|it| it[0] < part)..];
            waiting.extend(
                from_here
                    .iter()
                    .take_while(|it| it[0] == part)
                    .map(|it| it[1]),
            );
        }
    }
    found
}

fn export_changes(
    old: &Table,
    new: &Table,
    near_changes: &FxHashSet<u32>,
) -> Vec<(u64, ExportChange)> {
    let mut unmatched: FxHashMap<u64, &Export> =
        new.exports.iter().map(|it| (it.name, it)).collect();
    let mut changes = Vec::new();
    for export in &old.exports {
        let is_interchangeable = export.is_interchangeable;
        let is_near_change = export.holder != 0 && near_changes.contains(&export.holder);
        match unmatched.remove(&export.name) {
            None => changes.push((export.name, ExportChange::Removed { is_interchangeable })),
            Some(now) if is_near_change || now.fingerprint != export.fingerprint => {
                changes.push((export.name, ExportChange::Changed));
            }
            Some(_) => {}
        }
    }
    changes.extend(unmatched.into_values().map(
        |&Export {
             name,
             is_interchangeable,
             ..
         }| { (name, ExportChange::Added { is_interchangeable }) },
    ));
    changes
}
