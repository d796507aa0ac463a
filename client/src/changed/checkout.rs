//! The changed files and the tests, by their paths in one repository.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use floodlit_lit_compat::Test;
use floodlit_proto::text;

use super::summary::Reason;
use crate::Selection;
use crate::git::{Base, Change, ChangeKind, GitError, Repository, Tracked, real_path};
use crate::paths::{is_within, path_from};

/// What counts as changed.
#[derive(Clone, Copy, Debug)]
pub struct Since<'a> {
    /// By default the configured base, or the default branch.
    pub revision: Option<&'a str>,
    pub with_untracked: bool,
    /// Files and folders that floodlit writes. They are no change, unless git tracks them.
    pub outputs: &'a [PathBuf],
    /// As the user gave them.
    pub test_paths: &'a [OsString],
}

pub(super) struct Checkout<'a> {
    pub selection: &'a Selection,
    pub repository: Repository,
    pub base: Base,
    pub changes: Vec<Change>,
    pub tracked: Tracked,
    /// The other paths that tracked links give the changed files.
    pub aliases: Vec<String>,
    /// The deleted files that had a RUN line.
    pub deleted_scripts: HashSet<String>,
    /// By suite id. `None` outside the repository.
    pub suite_roots: Vec<Option<String>>,
    /// By index in the discovery's tests. `None` outside the repository.
    pub test_paths: Vec<Option<String>>,
}

impl<'a> Checkout<'a> {
    pub fn of(selection: &'a Selection, since: Since) -> Result<Checkout<'a>, GitError> {
        let discovery = selection.discovery();
        let repository = repository_of(selection)?;
        if since.revision.is_none() {
            repository.refuse_revisions_in(since.test_paths)?;
        }
        let mut configured = selection.rules().iter();
        let configured = configured.find_map(|rules| rules.config.changed.base.as_deref());
        let base = repository.base(since.revision.or(configured))?;
        let changes = || repository.changes(&base.commit, since.with_untracked);
        let (changes, tracked) = rayon::join(changes, || repository.tracked());

        let inside = |path: &Path| repository.relative(&real_path(path));
        let suites = || discovery.suites.iter();
        let exec_roots: Vec<String> = suites().filter_map(|it| inside(&it.exec_root)).collect();
        let (mut changes, tracked) = (changes?, tracked?);
        let ours: Vec<String> = since.outputs.iter().filter_map(|it| inside(it)).collect();
        changes.retain(|Change { path, kind }| {
            let is_ours = |it: &String| it == path || !it.is_empty() && is_within(path, it);
            *kind != ChangeKind::Untracked
                || !(is_output(path, &exec_roots) || ours.iter().any(is_ours))
        });

        let deleted_scripts = match changes.iter().any(|it| it.kind == ChangeKind::Deleted) {
            true => repository.deleted_scripts(&base.commit)?,
            false => HashSet::new(),
        };

        let suite_roots: Vec<_> = suites().map(|it| inside(&it.source_root)).collect();
        let test_path = |test: &Test| {
            let suite = test.suite();
            match path_from(&suite.source_root, &test.file()) {
                Some(path) => Some(match suite_roots[suite.id].as_deref()? {
                    "" => path,
                    root => format!("{root}/{path}"),
                }),
                None => inside(&test.file()),
            }
        };
        Ok(Checkout {
            selection,
            base,
            aliases: aliases(&repository, &tracked.links, &changes),
            changes,
            tracked,
            deleted_scripts,
            test_paths: discovery.tests.iter().map(test_path).collect(),
            suite_roots,
            repository,
        })
    }

    pub fn tests(&self) -> &'a [Test] {
        &self.selection.discovery().tests
    }

    /// The tests that could be selected, and are not yet.
    pub fn undecided(&self, reasons: &[Option<Reason>]) -> Vec<usize> {
        let tests = self.selection.chosen.iter().map(|chosen| chosen.index);
        tests.filter(|&test| reasons[test].is_none()).collect()
    }

    pub fn absolute(&self, path: &str) -> PathBuf {
        self.repository.root().join(text::to_os(path))
    }

    /// The root of the innermost suite that holds `path`.
    pub fn suite_around(&self, path: &str) -> Option<&str> {
        let roots = self.suite_roots.iter().flatten();
        let roots = roots.filter(|root| is_within(path, root));
        roots.map(String::as_str).max_by_key(|root| root.len())
    }

    /// A test that cannot be read gives `None`.
    pub fn content(&self, test: usize) -> Option<Vec<u8>> {
        std::fs::read(self.tests()[test].file()).ok()
    }
}

/// That of the first suite which is in one. A suite of unit tests has only its config there.
fn repository_of(selection: &Selection) -> Result<Repository, GitError> {
    let discovery = selection.discovery();
    let roots = discovery.suites.iter().map(|suite| &*suite.source_root);
    let configs = discovery.tests.iter().take(1).flat_map(Test::config_files);
    let mut first_error = None;
    for folder in roots.chain(configs.filter_map(|file| file.parent())) {
        match Repository::around(folder) {
            Ok(repository) => return Ok(repository),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or_else(|| Repository::around(Path::new(".")), Err)
}

/// `changes` are sorted.
fn aliases(repository: &Repository, links: &[String], changes: &[Change]) -> Vec<String> {
    let mut aliases = Vec::new();
    for link in links {
        let target = real_path(&repository.root().join(text::to_os(link)));
        let Some(target) = repository.relative(&target) else {
            continue;
        };
        let from_target = &changes[changes.partition_point(|it| it.path < target)..];
        let rests = (from_target.iter()).map_while(|it| it.path.strip_prefix(&target));
        let rests = rests.filter(|rest| rest.is_empty() || rest.starts_with('/'));
        aliases.extend(rests.map(|rest| format!("{link}{rest}")));
    }
    aliases
}

/// What running tests leaves in a checkout that does not ignore it.
fn is_output(path: &str, exec_roots: &[String]) -> bool {
    let has = |path: &str, name| path.split('/').any(|part| part == name);
    let mut below = exec_roots.iter().filter(|root| is_within(path, root));
    has(path, "__pycache__")
        || below.any(|root| {
            let rest = &path[root.len()..];
            has(rest, "Output") || has(rest, ".lit_test_times.txt")
        })
}
