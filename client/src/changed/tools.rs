//! Noticing that the tools under test were not rebuilt after a change.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use floodlit_lit_compat::{Plan, Suite, Test};
use floodlit_proto::text;

use super::checkout::Checkout;
use super::summary::first_of;
use crate::Selection;
use crate::git::real_path;

/// Of a suite's tests, so many are tried for one that has a job.
const MOST_PLANS: usize = 100;

/// A warning if one of `sources` is newer than every tool. A build need not touch each of them.
pub(super) fn staleness(checkout: &Checkout, sources: &BTreeSet<String>) -> Option<String> {
    if sources.is_empty() {
        return None;
    }
    let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    let changed: HashSet<&str> = checkout.changes.iter().map(|it| &*it.path).collect();
    let is_source = |file: &PathBuf| {
        let path = checkout.repository.relative(&real_path(file));
        path.is_some_and(|it| checkout.tracked.files.contains(&it) || changed.contains(&*it))
    };
    let tools = checkout.selection.tools().into_iter();
    let tools = tools.filter(|it| !is_source(it));
    let (built, tool) = (tools.filter_map(|tool| Some((modified(&tool)?, tool)))).max()?;
    let is_newer = |source: &&String| modified(&checkout.absolute(source)) > Some(built);
    stale_tools_warning(&tool, &sources.iter().filter(is_newer).cloned().collect())
}

/// What the user is told of the `sources` that are newer than `newest_tool`, if there are any.
pub fn stale_tools_warning(newest_tool: &Path, sources: &BTreeSet<String>) -> Option<String> {
    (!sources.is_empty()).then(|| {
        format!(
            "{} changed after the newest tool, {}, was built: build first, or use `floodlit watch`",
            first_of(sources),
            newest_tool.display()
        )
    })
}

impl Selection {
    /// The files that may be programs under test: those that the suites put on `PATH` or name in a
    /// substitution, less the system's, and those of `tools` under `[changed]`.
    pub fn tools(&self) -> Vec<PathBuf> {
        let system: HashSet<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(["/dev".into()])
            .collect();
        let is_system = |path: &PathBuf| path.ancestors().take(2).any(|it| system.contains(it));
        let mut places = BTreeSet::new();
        for suite in &self.discovery.suites {
            let config = &self.rules[suite.id].config;
            places.extend(config.changed.tools.iter().map(|it| config.root.join(it)));
            let named = search_path(&self.discovery.tests, suite).into_iter();
            places.extend(named.chain(substituted(suite)).filter(|it| !is_system(it)));
        }
        let files_at = |place: PathBuf| match fs::read_dir(&place) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![place],
        };
        let files: BTreeSet<PathBuf> = places.into_iter().flat_map(files_at).collect();
        files.into_iter().filter(|it| it.is_file()).collect()
    }
}

fn search_path(tests: &[Test], suite: &Suite) -> Vec<PathBuf> {
    let tests = tests.iter().filter(|it| it.suite().id == suite.id);
    let found = tests.take(MOST_PLANS).find_map(|test| match test.plan() {
        Plan::Run { job, .. } => job.env.get("PATH").map(|it| text::to_os(it)),
        _ => None,
    });
    let folders = env::split_paths(found.as_deref().unwrap_or_default());
    folders.filter(|folder| folder.is_absolute()).collect()
}

fn substituted(suite: &Suite) -> impl Iterator<Item = PathBuf> {
    let values = suite.substitutions.iter().map(|(_, value)| &**value);
    let words = values.flat_map(|value| value.split([' ', '=', '"', '\'']).chain([value]));
    let paths = words.map(text::to_path);
    paths.filter(|path| path.is_absolute() && path.is_file())
}
