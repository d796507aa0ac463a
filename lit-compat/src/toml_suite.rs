//! Finding the tests of suites that a `floodlit.toml` describes.

mod config;
mod links;

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use floodlit_config::{FILE_NAME, Suite as Described};
use floodlit_proto::text;

use crate::options::Marker;
use crate::python_text::real_path;
use crate::scope::Scope;
use crate::{Discovery, LoadError, LoadOptions, Suite, Test};
use config::{config, substitutions};
use links::Listed;

pub struct TomlSuites<'a> {
    options: &'a LoadOptions,
    marker: Arc<Marker>,
    /// By the folder that holds the file.
    described: HashMap<PathBuf, Option<Arc<Described>>>,
    /// Likewise, once the suite has a test.
    scopes: HashMap<PathBuf, Arc<Scope>>,
}

impl<'a> TomlSuites<'a> {
    pub fn new(options: &'a LoadOptions, marker: Arc<Marker>) -> Self {
        Self {
            options,
            marker,
            described: HashMap::new(),
            scopes: HashMap::new(),
        }
    }

    pub fn is_root(&mut self, folder: &Path) -> Result<bool, LoadError> {
        Ok(self.described(folder)?.is_some())
    }

    fn described(&mut self, folder: &Path) -> Result<Option<Arc<Described>>, LoadError> {
        let file = folder.join(FILE_NAME);
        if !self.described.contains_key(folder) && file.is_file() {
            let suite = floodlit_config::load(&file).map_err(LoadError::new)?.suite;
            self.described
                .insert(folder.to_owned(), suite.map(Arc::new));
        }
        Ok(self.described.get(folder).cloned().flatten())
    }

    /// Adds the tests at or under `start`. Folders in it that are lit's join `lit_inputs`.
    pub fn collect(
        &mut self,
        root: &Path,
        start: &Path,
        discovery: &mut Discovery,
        lit_inputs: &mut Vec<PathBuf>,
    ) -> Result<(), LoadError> {
        let mut listed = Listed::new(start);
        let mut pending = vec![(root.to_owned(), start.to_owned())];
        // Links to folders wait until the end, so that a test is first found under its own name.
        let mut links = VecDeque::new();
        while let Some((mut root, path)) = pending.pop().or_else(|| links.pop_front()) {
            if path.is_dir() {
                if !listed.admit(&path) {
                    continue;
                }
                if self.options.has_lit_config(&path) {
                    lit_inputs.push(path);
                    continue;
                }
                if self.is_root(&path)? {
                    root = path.clone();
                }
            }
            let Some(described) = self.described(&root)? else {
                continue;
            };
            if path.is_dir() {
                let output = described.exec_root.as_ref().map(|it| root.join(it));
                let inside = entries(&path, &described)?.into_iter().rev();
                let inside = inside.filter(|entry| Some(entry) != output.as_ref());
                for entry in inside {
                    match entry.is_symlink() && entry.is_dir() {
                        true => links.push_back((root.clone(), entry)),
                        false => pending.push((root.clone(), entry)),
                    }
                }
            } else if is_test(&path, &described) && path.symlink_metadata().is_ok() {
                let parts: Vec<String> = path
                    .iter()
                    .skip(root.iter().count())
                    .map(text::from_os)
                    .collect();
                let scope = self.scope(&root, &described, discovery)?;
                discovery.tests.push(Test {
                    scope,
                    path: parts.join("/").into(),
                    extra: None,
                });
            }
        }
        Ok(())
    }

    fn scope(
        &mut self,
        folder: &Path,
        described: &Described,
        discovery: &mut Discovery,
    ) -> Result<Arc<Scope>, LoadError> {
        if let Some(scope) = self.scopes.get(folder) {
            return Ok(scope.clone());
        }
        let root = real_path(folder);
        let file = root.join(FILE_NAME);
        let config = config(described, &root, self.options)
            .map_err(|cause| LoadError::new(format!("{}: {cause}", file.display())))?;
        let folder_name = || text::from_os(root.file_name().unwrap_or_default());
        let substitutions = substitutions(described, &root);
        let suite = Arc::new(Suite {
            id: discovery.suites.len(),
            name: described.name.clone().unwrap_or_else(folder_name),
            exec_root: real_path(&root.join(described.exec_root.clone().unwrap_or_default())),
            source_root: root,
            features: config.features.iter().cloned().collect(),
            substitutions,
        });
        discovery.suites.push(suite.clone());
        let scope = Arc::new(Scope {
            python_id: None,
            format: None,
            suite_name: suite.name.clone(),
            suite,
            files: vec![file],
            group: None,
            marker: self.marker.clone(),
            config: Ok(config),
        });
        self.scopes.insert(folder.to_owned(), scope.clone());
        Ok(scope)
    }
}

/// What may be, or hold, tests. Sorted.
fn entries(folder: &Path, described: &Described) -> Result<Vec<PathBuf>, LoadError> {
    let unreadable = |error| LoadError::new(format!("cannot list {}: {error}", folder.display()));
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = text::from_os(entry.file_name());
        if !matches!(&*name, "Output" | ".svn" | ".git") && !described.excludes.contains(&name) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_test(file: &Path, described: &Described) -> bool {
    let name = text::from_os(file.file_name().unwrap_or_default());
    !name.starts_with('.')
        && name != FILE_NAME
        && !described.excludes.contains(&name)
        && described
            .suffixes
            .iter()
            .any(|suffix| name.ends_with(suffix))
}
