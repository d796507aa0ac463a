//! Selecting the tests that may read a changed file, where history cannot say.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use aho_corasick::AhoCorasick;
use floodlit_inputs::{Fact, Validator};
use floodlit_lit_compat::Plan;
use floodlit_proto::{Sha256, text};
use rayon::prelude::*;

use super::checkout::Checkout;
use super::layout::{INPUTS_FOLDER, Layout, owner_of_inputs};
use super::summary::Reason;
use crate::paths::{folders_above, split};
use crate::{Store, history_id};

/// Signs that a test may read a changed file. Only its history can clear it.
#[derive(Default)]
pub(super) struct PossibleReaders<'a> {
    /// It is in or below one of these.
    folders: HashSet<&'a str>,
    /// Its text has one of these.
    words: HashSet<String>,
    /// Its configs name a path with one of these, so that it may use a file without naming it.
    configured: HashSet<String>,
}

impl<'a> PossibleReaders<'a> {
    pub fn add_name(&mut self, path: &str) {
        let name = split(path).1;
        self.words.insert(name.to_owned());
        self.configured.insert(format!("/{name}"));
    }

    /// Those that may read any test beside them.
    pub fn add_wildcards(&mut self) {
        self.words.extend(["%S/*", "%p/*"].map(String::from));
    }

    pub fn add_near(&mut self, path: &'a str, layout: &Layout) {
        let owner = owner_of_inputs(path);
        if let Some(owner) = owner {
            let [up, down] = ["..", split(owner).1].map(|way| format!("{way}/{INPUTS_FOLDER}"));
            self.configured.insert(format!("/{down}"));
            self.words.extend([up, down]);
        } else {
            let folder = split(split(path).0).1;
            self.configured.insert(format!("/{folder}"));
        }
        let mut folders = folders_above(path);
        let nearest = folders.find(|folder| layout.folders.contains(folder));
        self.folders.extend(owner.or(nearest));
    }

    pub fn select(self, checkout: &Checkout, store: &Store, reasons: &mut [Option<Reason>]) {
        if self.words.is_empty() {
            return;
        }
        let words = AhoCorasick::new(self.words.iter().map(|it| text::to_bytes(it).into_owned()));
        let undecided = checkout.undecided(reasons);
        let configured = self.configs_that_name_a_path(checkout, &undecided);
        let may_read = |test: usize| {
            let path = checkout.test_paths[test].as_deref().unwrap_or_default();
            folders_above(path).any(|folder| self.folders.contains(folder))
                || configured.contains(checkout.tests()[test].config_files())
                || (words.as_ref().ok().zip(checkout.content(test)))
                    .is_none_or(|(words, content)| words.is_match(&content))
        };
        let mut judged = HashMap::new();
        let found: Vec<usize> = undecided
            .into_par_iter()
            .filter(|&it| may_read(it))
            .collect();
        for test in found {
            if history_is_current(checkout, store, test, &mut judged) != Some(true) {
                reasons[test] = Some(Reason::PossibleReader);
            }
        }
    }

    /// Each is a test's list of config files.
    fn configs_that_name_a_path<'s>(
        &self,
        checkout: &Checkout<'s>,
        tests: &[usize],
    ) -> HashSet<&'s [PathBuf]> {
        let names = AhoCorasick::new(&self.configured).ok();
        let goes_on = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        let names_one = |text: &str| {
            let text = text.replace('\\', "/");
            names.as_ref().is_none_or(|names| {
                let mut found = names.find_overlapping_iter(&text);
                found.any(|name| !text[name.end()..].starts_with(goes_on))
            })
        };
        let tests = tests.iter().map(|&test| &checkout.tests()[test]);
        let mut configs: HashMap<_, _> = tests.map(|it| (it.config_files(), it)).collect();
        configs.retain(|_, test| match test.configured_text() {
            Some(mut texts) => texts.any(names_one),
            // What Python runs may use any file of a suite.
            None => !self.folders.is_empty(),
        });
        configs.into_keys().collect()
    }
}

/// Whether history has all that the test reads. It may not once its commands or variables, or a
/// source that it read or looked for, have changed, as after a pull. `judged` has the answer for
/// each set of inputs.
fn history_is_current(
    checkout: &Checkout,
    store: &Store,
    test: usize,
    judged: &mut HashMap<Sha256, bool>,
) -> Option<bool> {
    let history = store.history()?;
    let test = &checkout.tests()[test];
    let trace = history.trace(&history_id(test))?;
    let Plan::Run { job, .. } = test.plan() else {
        return None;
    };
    let roots = &checkout.selection.rules()[test.suite().id].roots;
    let (then, now) = (trace.key, store.keys.key(&job, roots, false).parts);
    if (then.commands, then.environment) != (now.commands, now.environment) {
        return Some(false);
    }
    let is_source = |fact: &Fact| {
        let path = checkout.repository.relative(&text::to_path(&fact.path));
        path.is_some_and(|path| !fact.state.is_file() || checkout.tracked.files.contains(&path))
    };
    let validator = Validator::new(store.files().clone());
    let holds = |digest: &Sha256| {
        history.input_set(digest).is_some_and(|set| {
            let mut sources = Fact::from_set(set).into_iter().filter(is_source);
            sources.all(|fact| validator.holds(&fact))
        })
    };
    let mut sets = [trace.inputs.own, trace.inputs.shared].into_iter();
    Some(!trace.incomplete && sets.all(|set| *judged.entry(set).or_insert_with_key(holds)))
}
