//! Which files are watched.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use floodlit_client::Selection;
use floodlit_lit_compat::python_text::real_path;
use floodlit_proto::text;

use crate::finding::{repository_around, shown};
use crate::flags::Flags;
use crate::{reports, sources};

/// All paths have their links resolved.
#[derive(Clone, PartialEq)]
pub struct Scope {
    /// The outer ones first. An inner one is watched even if git ignores it.
    pub roots: BTreeSet<PathBuf>,
    /// What the build, the tests and floodlit write.
    outputs: BTreeSet<PathBuf>,
    /// The reports' folders and stems, after which `--use-unique-output-file-name` puts letters.
    unique_reports: Vec<String>,
    test_extensions: BTreeSet<OsString>,
}

impl Scope {
    /// Without `loaded`, it goes by the tests' paths.
    pub fn of(flags: &Flags, loaded: Option<&Selection>) -> Scope {
        let tree = flags.found.build.as_ref().map(|it| &it.tree);
        let suites = || loaded.into_iter().flat_map(|it| &it.discovery().suites);
        let mut roots: BTreeSet<PathBuf> = suites().map(|it| real_path(&it.source_root)).collect();
        if loaded.is_none() {
            let paths = flags.paths.iter().map(|it| real_path(it.as_ref()));
            roots
                .extend(paths.filter_map(|it| Some(it.ancestors().find(|it| it.is_dir())?.into())));
        }
        roots.extend(flags.found.config.iter().map(|it| real_path(&it.root)));
        roots.extend(tree.and_then(|it| it.source_folder()));
        // The source root of unit tests is where their programs are built.
        if let Some(build) = tree.filter(|it| !it.folder.join("CMakeLists.txt").exists())
            && roots.iter().any(|it| !it.starts_with(&build.folder))
        {
            roots.retain(|it| !it.starts_with(&build.folder));
        }
        roots.retain(|it| it.is_dir());
        let repositories = roots.iter().filter_map(|it| repository_around(it));
        roots.extend(Vec::from_iter(repositories.map(Path::to_owned)));

        let reports = Vec::from_iter(reports::files(&flags.reports).map(|it| real_path(&it.1)));
        let written = (suites().map(|it| it.exec_root.clone()))
            .chain(tree.map(|it| it.folder.clone()))
            .chain(flags.shortcuts.cache_folder.path())
            .chain(reports.iter().cloned());
        let holds_sources = |folder: &PathBuf| roots.iter().any(|it| it.starts_with(folder));
        let unique = reports
            .iter()
            .filter(|_| flags.reports.use_unique_output_file_name);
        let tests = loaded.into_iter().flat_map(|it| &it.discovery().tests);
        let extensions = tests.filter_map(|it| Path::new(it.path()).extension());
        Scope {
            outputs: (written
                .map(|it| real_path(&it))
                .filter(|it| !holds_sources(it)))
            .collect(),
            unique_reports: unique
                .map(|it| text::from_os(it.with_extension("")) + ".")
                .collect(),
            test_extensions: BTreeSet::from_iter(extensions)
                .into_iter()
                .map(Into::into)
                .collect(),
            roots,
        }
    }

    pub fn is_output(&self, path: &Path) -> bool {
        let starts = |start: &String| text::from_os(path).starts_with(start);
        self.outputs.contains(path) || self.unique_reports.iter().any(starts)
    }

    /// Whether its name is that of code, a test or a config, which a round seldom writes.
    pub fn is_surely_source(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        sources::is_code(file)
            || (file.extension()).is_some_and(|it| self.test_extensions.contains(it))
            || name.contains(".cfg")
            || name == floodlit_config::FILE_NAME
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_inner = |root: &Path| root.ancestors().skip(1).any(|it| self.roots.contains(it));
        let outer = self.roots.iter().filter(|it| !is_inner(it));
        let names = outer.map(|it| match shown(it) {
            here if here == "." => "this folder".to_owned(),
            other => other,
        });
        out.write_str(&Vec::from_iter(names).join(" and "))
    }
}
