//! Two builds of one program, and what their difference means for a test.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::{Arc, OnceLock};

use floodlit_functions::{Changes, FunctionName, FunctionSet, Table};
use floodlit_proto::{BuildOrigin, Sha256, text};

use super::builds::Builds;

pub(crate) struct Comparison {
    pub(super) path: String,
    pub(super) old: Arc<Table>,
    pub(super) new: Arc<Table>,
    pub(super) new_hash: Sha256,
    /// That of the older build.
    pub(super) origin: BuildOrigin,
    pub(super) changes: Changes,
    /// The changed functions are split into these two.
    pub(super) counted: FunctionSet,
    pub(super) ignored: FunctionSet,
    names: OnceLock<BTreeMap<usize, Option<FunctionName>>>,
}

/// Why a pass does not stand by function.
#[derive(Clone)]
pub(crate) enum Effect {
    /// Each has the changed functions that the test entered.
    Enters(Vec<(Arc<Comparison>, FunctionSet)>),
    /// A change that reaches the test in another way, as a sentence.
    Reaches(String),
    /// Why the builds cannot be compared, as a sentence.
    Unknown(String),
}

pub(super) fn as_a_whole(path: &str, cause: impl std::fmt::Display) -> String {
    format!("{path} counts as a whole, since {cause}")
}

impl Comparison {
    pub(super) fn new(
        builds: &Builds,
        path: &str,
        old: &Sha256,
        suite: usize,
    ) -> Result<Comparison, Effect> {
        let unknown = |cause: &dyn std::fmt::Display| Effect::Unknown(as_a_whole(path, cause));
        let gone = || unknown(&"the fingerprints of its last build are no longer in the cache");
        let origin = builds.origin(old).ok_or_else(gone)?;
        let (new_hash, new) = builds
            .current_table(path)
            .map_err(|cause| unknown(&cause))?;
        let old = builds.table_of(old).ok_or_else(gone)?;
        let changes = Changes::between(&old, &new);
        let ignored = builds.ignored(suite).since(&origin);
        let mut comparison = Comparison {
            path: path.to_owned(),
            counted: changes.changed.clone(),
            ignored: FunctionSet::default(),
            names: OnceLock::new(),
            old,
            new,
            new_hash,
            origin,
            changes,
        };
        if !ignored.0.is_empty() {
            let names = comparison.names();
            let is_ignored = |it: &usize| {
                names
                    .get(it)
                    .and_then(Option::as_ref)
                    .is_some_and(|name| ignored.covers(name))
            };
            let changed = || comparison.changes.changed.iter();
            (comparison.ignored, comparison.counted) = (
                changed().filter(is_ignored).collect(),
                changed().filter(|it| !is_ignored(it)).collect(),
            );
        }
        Ok(comparison)
    }

    /// Those of the changed functions. The older build is gone, so they come from the newer.
    fn names(&self) -> &BTreeMap<usize, Option<FunctionName>> {
        let find = || {
            let file = File::open(text::to_path(&self.path)).ok();
            let names = file.map(|file| self.old.names(&self.changes.changed, &file));
            names.into_iter().flatten().collect()
        };
        self.names.get_or_init(find)
    }

    /// `None` stands for those that the newer build does not have.
    pub(super) fn readable_names(
        &self,
        changed: impl Iterator<Item = usize>,
    ) -> BTreeSet<Option<&str>> {
        let name = |function| Some(&*self.names().get(&function)?.as_ref()?.readable);
        changed.map(name).collect()
    }
}

impl Effect {
    /// The changed functions that the test entered, in order.
    pub fn names(&self) -> Vec<String> {
        Vec::from_iter(self.entered().into_iter().flatten().map(str::to_owned))
    }

    fn entered(&self) -> BTreeSet<Option<&str>> {
        let Effect::Enters(entered) = self else {
            return BTreeSet::new();
        };
        (entered.iter())
            .flat_map(|(comparison, functions)| comparison.readable_names(functions.iter()))
            .collect()
    }

    /// For `why`.
    pub fn sentences(&self) -> Vec<String> {
        let sentence = |name: Option<&str>| match name {
            Some(name) => format!("enters `{name}`, which changed"),
            None => "enters a function that is gone".to_owned(),
        };
        match self {
            Effect::Enters(_) => self.entered().into_iter().map(sentence).collect(),
            Effect::Reaches(text) | Effect::Unknown(text) => vec![text::display(text).into_owned()],
        }
    }
}
