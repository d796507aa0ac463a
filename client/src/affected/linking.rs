//! Finds the changes to a program that reach a test through the names that files share.
//!
//! A library's function can be overridden, and its data can be read, by code that has not changed.

use std::fs::File;
use std::sync::Arc;

use floodlit_functions::{FunctionSet, Linkage, NotUnderstood};
use floodlit_inputs::{Evidence, Fact, State};
use floodlit_proto::text;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::builds::{Builds, entered};
use super::comparison::{Comparison, Effect};

/// `None` for a file that no loader would take.
type Known = Result<Option<Arc<Linkage>>, NotUnderstood>;

#[derive(Default)]
pub(super) struct Linkages {
    by_path: Mutex<FxHashMap<String, Known>>,
    /// By the address of a comparison, and another file's path.
    are_reached: Mutex<FxHashMap<(usize, String), bool>>,
}

struct Loaded<'a> {
    fact: &'a Fact,
    linkage: Arc<Linkage>,
}

impl Loaded<'_> {
    fn needs(&self, other: &Loaded) -> bool {
        let file_name = other.fact.path.rsplit('/').next().map(text::to_bytes);
        let own_name = other.linkage.own_name.as_deref().or(file_name.as_deref());
        let mut needed = self.linkage.needed.iter();
        needed.any(|name| name.rsplit(|it| *it == b'/').next() == own_name)
    }
}

impl Linkages {
    pub fn check(
        &self,
        comparison: &Arc<Comparison>,
        evidence: &Evidence,
        builds: &Builds,
    ) -> Result<(), Effect> {
        let (changes, path) = (&comparison.changes, &comparison.path);
        if !changes.alters_exports() && !changes.has_new_imports() {
            return Ok(());
        }
        let loaded = self.loaded_by(evidence)?;
        let (own, others): (Vec<_>, Vec<_>) = loaded.iter().partition(|it| it.fact.path == *path);
        if !changes.new_imports_are_in(&Vec::from_iter(others.iter().map(|it| &*it.linkage))) {
            return Err(Effect::Reaches(format!(
                "{path} imports a name that nothing defines"
            )));
        } else if !changes.alters_exports() {
            return Ok(());
        }
        let is_reached = |other: &&&Loaded| {
            let key = (Arc::as_ptr(comparison).addr(), other.fact.path.clone());
            *(self.are_reached.lock().entry(key))
                .or_insert_with(|| changes.alters_exports_for(&other.linkage))
        };
        let altered = format!("what {path} exports has changed");
        if let Some(other) = others.iter().find(is_reached) {
            return Err(Effect::Reaches(format!(
                "{altered}, and {} has one of those names",
                other.fact.path
            )));
        }
        let is_plugin =
            |file: &Loaded| !file.linkage.is_program && !loaded.iter().any(|it| it.needs(file));
        // Nothing shows whether a file that is not recorded has looked a name up.
        let may_look_up = |other: &&Loaded| {
            other.linkage.looks_up_names
                && evidence.functions_entered(other.fact).is_none()
                && (is_plugin(other) || own.iter().any(|it| other.needs(it)))
        };
        let has_looked_up = |(_, hash, functions)| {
            let table = builds.table_of(&hash);
            table.is_none_or(|it| {
                FunctionSet::decode(functions, it.numbering())
                    .is_none_or(|entered| it.has_lookup_among(&entered))
            })
        };
        match own.iter().any(|it| is_plugin(it))
            || others.iter().any(may_look_up)
            || entered(evidence).any(has_looked_up)
        {
            true => Err(Effect::Reaches(format!(
                "{altered}, and it may look those names up"
            ))),
            false => Ok(()),
        }
    }

    /// The programs and libraries that the test read, as they are now.
    fn loaded_by<'a>(&self, evidence: &'a Evidence) -> Result<Vec<Loaded<'a>>, Effect> {
        let mut loaded = Vec::new();
        for fact in evidence
            .facts()
            .filter(|it| matches!(it.state, State::Content { .. }))
        {
            let unknown = |cause| {
                Effect::Unknown(format!(
                    "the names in {} are not known, since {cause}",
                    fact.path
                ))
            };
            loaded.extend(
                self.at(&fact.path)
                    .map_err(unknown)?
                    .map(|linkage| Loaded { fact, linkage }),
            );
        }
        Ok(loaded)
    }

    fn at(&self, path: &str) -> Known {
        if let Some(known) = self.by_path.lock().get(path) {
            return known.clone();
        }
        let file = File::open(text::to_path(path)).map_err(|_| NotUnderstood::Damaged);
        let known = match file.and_then(|file| Linkage::of(&file)) {
            Err(NotUnderstood::NotAProgram | NotUnderstood::OtherProcessor) => Ok(None),
            read => read.map(|linkage| Some(Arc::new(linkage))),
        };
        self.by_path.lock().insert(path.to_owned(), known.clone());
        known
    }
}
