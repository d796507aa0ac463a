//! Finds the changes to a program that reach a test through the names that files share.
//!
//! A library's function can be overridden, and its data can be read, by code that has not changed.

use std::fs::File;
use std::sync::Arc;

use floodlit_functions::{FunctionSet, Linkage, NotUnderstood};
use floodlit_inputs::{Evidence, Fact};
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
    fn is(&self, other: &Loaded) -> bool {
        self.fact.path == other.fact.path
    }

    fn needs(&self, other: &Loaded) -> bool {
        let file_name = other.fact.path.rsplit('/').next().map(text::to_bytes);
        let own_name = other.linkage.own_name.as_deref().or(file_name.as_deref());
        let mut needed = self.linkage.needed.iter();
        needed.any(|name| name.rsplit(|it| *it == b'/').next() == own_name)
    }
}

/// A file with all that the loader adds for it.
fn with_libraries<'a>(first: &'a Loaded<'a>, loaded: &'a [Loaded<'a>]) -> Vec<&'a Loaded<'a>> {
    let (mut files, mut done) = (vec![first], 0);
    while let Some(&file) = files.get(done) {
        let is_new = |it: &&Loaded| file.needs(it) && !files.iter().any(|had| had.is(it));
        files.extend(Vec::from_iter(loaded.iter().filter(is_new)));
        done += 1;
    }
    files
}

/// Whether a process that has loaded `own` may have reached its exports by name. The evidence does
/// not say which process loaded a plugin, so that may always have been done to one.
fn may_be_looked_up(own: &Loaded, loaded: &[Loaded], evidence: &Evidence, builds: &Builds) -> bool {
    let looks_up = |file: &&Loaded| {
        let recorded = entered(evidence).find(|(path, ..)| *path == file.fact.path);
        let Some((_, hash, functions)) = recorded else {
            // Many libraries import it for plugins of their own.
            return file.linkage.looks_up_names
                && (file.linkage.is_program
                    || file.is(own)
                    || file.needs(own)
                    || own.linkage.is_program && own.needs(file));
        };
        let table = builds.table_of(&hash);
        let entered = table
            .as_ref()
            .and_then(|it| FunctionSet::decode(functions, it.numbering()));
        table
            .zip(entered)
            .is_none_or(|(table, entered)| table.has_lookup_among(&entered))
    };
    let is_first =
        |file: &&Loaded| file.linkage.is_program || !loaded.iter().any(|it| it.needs(file));
    loaded.iter().filter(is_first).any(|first| {
        let files = with_libraries(first, loaded);
        files.iter().any(|it| it.is(own))
            && (!first.linkage.is_program || files.iter().any(looks_up))
    })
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
        match own
            .iter()
            .any(|own| may_be_looked_up(own, &loaded, evidence, builds))
        {
            true => Err(Effect::Reaches(format!(
                "{altered}, and the test may look those names up"
            ))),
            false => Ok(()),
        }
    }

    /// The programs and libraries that the test read, as they are now.
    fn loaded_by<'a>(&self, evidence: &'a Evidence) -> Result<Vec<Loaded<'a>>, Effect> {
        let mut loaded = Vec::new();
        for fact in evidence.facts().filter(|it| it.state.is_read_file()) {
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
