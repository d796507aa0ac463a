//! Which files and folders of a repository belong to its tests.

use std::collections::HashSet;

use super::checkout::Checkout;
use crate::paths::{folders_above, split};

pub(super) const INPUTS_FOLDER: &str = "Inputs";

/// Where the discovered tests are.
pub(super) struct Layout<'a> {
    pub tests: HashSet<&'a str>,
    /// The folders with a test in them.
    own_folders: HashSet<&'a str>,
    /// Those with a test in or below them.
    pub folders: HashSet<&'a str>,
    pub extensions: HashSet<&'a str>,
}

impl<'a> Layout<'a> {
    pub fn of(checkout: &'a Checkout) -> Layout<'a> {
        let paths = checkout.test_paths.iter().flatten();
        let tests: HashSet<&str> = paths.map(String::as_str).collect();
        let own_folders: HashSet<&str> = tests.iter().map(|path| split(path).0).collect();
        let with_those_above = |&folder: &&'a str| folders_above(folder).chain([folder]);
        Layout {
            folders: own_folders.iter().flat_map(with_those_above).collect(),
            extensions: tests.iter().map(|path| extension(path)).collect(),
            own_folders,
            tests,
        }
    }

    /// Any other file that a test reads may be built into a tool too.
    pub fn is_suites_own(&self, checkout: &Checkout, path: &str) -> bool {
        // A suite that is the whole repository holds the tools' sources too.
        checkout.suite_around(path).is_some_and(|root| {
            !root.is_empty()
                || owner_of_inputs(path).is_some()
                || self.own_folders.contains(split(path).0)
        })
    }
}

/// The folder whose `Inputs` holds `path`.
pub(super) fn owner_of_inputs(path: &str) -> Option<&str> {
    let folders = folders_above(path).map(split);
    let (owner, _) = folders.filter(|&(_, name)| name == INPUTS_FOLDER).last()?;
    Some(owner)
}

pub(super) fn extension(path: &str) -> &str {
    split(path).1.rsplit_once('.').map_or("", |it| it.1)
}
