//! Selecting the tests that are a changed file, are configured by one, or read one.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use floodlit_inputs::{State, Validator};
use floodlit_proto::{Input, text};

use super::checkout::Checkout;
use super::layout::{Layout, extension, owner_of_inputs};
use super::possible_readers::PossibleReaders;
use super::summary::Reason;
use crate::git::{ChangeKind, real_path};
use crate::paths::{folders_above, split};
use crate::{Store, history_id};

/// Returns the changed files that this accounts for, so that they need no rule, and the signs by
/// which to find readers that history does not know.
pub(super) fn select<'a>(
    checkout: &'a Checkout,
    store: &Store,
    reasons: &mut [Option<Reason>],
) -> (HashSet<&'a str>, PossibleReaders<'a>) {
    let layout = Layout::of(checkout);
    let mut explained = select_configured(checkout, &layout, reasons);
    let read = select_readers(checkout, &layout, store, reasons);

    let mut possible_readers = PossibleReaders::default();
    for change in &checkout.changes {
        let path = &*change.path;
        if explained.contains(path) {
            continue;
        }
        possible_readers.add_name(path);
        let was_test = checkout.deleted_scripts.contains(path)
            && owner_of_inputs(path).is_none()
            && layout.extensions.contains(extension(path))
            && checkout.suite_around(path).is_some();
        if layout.tests.contains(path) || was_test {
            possible_readers.add_wildcards();
            explained.insert(path);
        } else if layout.is_suites_own(checkout, path) {
            possible_readers.add_near(path, &layout);
            explained.extend(read.contains(path).then_some(path));
        }
    }
    for alias in &checkout.aliases {
        possible_readers.add_name(alias);
        if layout.is_suites_own(checkout, alias) {
            possible_readers.add_near(alias, &layout);
        }
    }
    (explained, possible_readers)
}

/// Selects the tests that changed, that git cannot vouch for, or whose config changed. Returns the
/// changed configs.
fn select_configured<'a>(
    checkout: &'a Checkout,
    layout: &Layout,
    reasons: &mut [Option<Reason>],
) -> HashSet<&'a str> {
    let changed: HashSet<&str> = checkout.changes.iter().map(|it| &*it.path).collect();
    // A deleted config, or a template, is in no test's list, so it is known by its name.
    let is_config = |path: &&str| is_lit_config(path) && layout.folders.contains(split(path).0);
    let mut explained: HashSet<&str> = changed.iter().copied().filter(is_config).collect();
    let configured: HashSet<&str> = explained.iter().map(|path| split(path).0).collect();
    let if_changed = |file: &Path| {
        let path = checkout.repository.relative(&real_path(file))?;
        changed.get(&*path).copied()
    };
    let modules = checkout.selection.discovery().modules.iter();
    let modules = Vec::from_iter(modules.filter_map(|file| if_changed(file)));
    let mut configs: HashMap<&Path, Option<&str>> = HashMap::new();
    for (index, test) in checkout.tests().iter().enumerate() {
        let mut is_configured = !modules.is_empty();
        for file in test.config_files() {
            let found = configs.entry(file).or_insert_with(|| if_changed(file));
            is_configured |= found.is_some();
        }
        let path = checkout.test_paths[index].as_deref();
        reasons[index] = match path {
            Some(path) if changed.contains(path) => Some(Reason::Changed),
            _ if is_configured => Some(Reason::Config),
            Some(path) if !checkout.tracked.watches(path) => Some(Reason::Unwatched),
            Some(path) => {
                let mut folders = folders_above(path);
                folders.find_map(|it| configured.contains(it).then_some(Reason::Config))
            }
            None => Some(Reason::Unwatched),
        };
    }
    explained.extend(configs.into_values().flatten().chain(modules));
    explained
}

/// Returns the changed files that some test has used.
fn select_readers(
    checkout: &Checkout,
    layout: &Layout,
    store: &Store,
    reasons: &mut [Option<Reason>],
) -> HashSet<String> {
    let mut read = HashSet::new();
    let Some(history) = store.history() else {
        return read;
    };
    let changed: HashSet<&str> = checkout.changes.iter().map(|it| &*it.path).collect();
    let came_or_went = (checkout.changes.iter()).filter(|it| it.kind != ChangeKind::Edited);
    let reshaped: HashSet<&str> = came_or_went
        .flat_map(|it| folders_above(&it.path))
        .collect();
    let inside = |path: &str| checkout.repository.relative(&text::to_path(path));
    // git cannot say whether such a file has changed, so history is asked.
    let is_unwatched = |path: &str| {
        !checkout.tracked.watches(path)
            && !changed.contains(path)
            && layout.is_suites_own(checkout, path)
    };
    let validator = Validator::new(store.files().clone());
    let is_affected = |input: &Input| {
        let Some(path) = inside(&input.path) else {
            return false;
        };
        let state = State::from(input);
        let saw_names = matches!(state, State::Absent | State::Listing { .. });
        changed.contains(&*path)
            || saw_names && reshaped.contains(&*path)
            || folders_above(&path).any(|folder| changed.contains(folder))
            || state.is_file() && is_unwatched(&path) && !validator.holds(&input.clone().into())
    };
    let mut readers = HashMap::new();
    history.find_readers(is_affected, |id, paths| {
        let paths = Vec::from_iter(paths.iter().filter_map(|path| inside(path)));
        let is_unseen = |path: &String| is_unwatched(path) && !reshaped.contains(&**path);
        let reason = match paths.iter().all(is_unseen) {
            true => Reason::Unwatched,
            false => Reason::Reader,
        };
        readers.insert(id.to_owned(), reason);
        read.extend(paths);
    });
    if !readers.is_empty() {
        for test in checkout.undecided(reasons) {
            reasons[test] = readers.get(&history_id(&checkout.tests()[test])).cloned();
        }
    }
    read
}

fn is_lit_config(path: &str) -> bool {
    let name = split(path).1;
    let starts = ["lit.cfg", "lit.local.cfg", "lit.site.cfg"];
    starts.iter().any(|start| name.starts_with(start))
}
