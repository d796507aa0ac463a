//! The discovered tests, kept from round to round for as long as the configs would say the same.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use floodlit_client::Selection;
use floodlit_config::FILE_NAME;
use floodlit_lit_compat::Test;
use floodlit_lit_compat::python_text::real_path;
use floodlit_store::Stamp;

use super::Saves;
use crate::finding::{NotFound, shown};
use crate::flags::Flags;
use crate::{Failure, selecting, tools};

pub struct Suites {
    /// As the user gave them.
    paths: Vec<OsString>,
    loaded: Option<Loaded>,
}

struct Loaded {
    all: Selection,
    /// What the configs are, import or read. If they started a program, the tools too.
    inputs: BTreeMap<PathBuf, Option<Stamp>>,
    /// A config may look for any of them.
    tools: BTreeSet<PathBuf>,
    /// A file that is known to make all this out of date.
    outdated_by: Option<PathBuf>,
    /// The Python process ends with a run, and a GoogleTest program's cases with a build.
    serves_one_run: bool,
    was_used: bool,
}

impl Suites {
    pub fn new(flags: &Flags) -> Suites {
        Suites {
            paths: flags.paths.clone(),
            loaded: None,
        }
    }

    /// All tests of the last discovery that succeeded.
    pub fn loaded(&self) -> Option<&Selection> {
        self.loaded.as_ref().map(|it| &it.all)
    }

    pub fn tools(&self) -> BTreeSet<PathBuf> {
        let tools = self.loaded.iter().flat_map(|it| &it.tools);
        tools.flat_map(|it| [it.clone(), real_path(it)]).collect()
    }

    pub fn note(&mut self, saves: &Saves) {
        let Some(loaded) = self.loaded.as_mut().filter(|it| it.outdated_by.is_none()) else {
            return;
        };
        let suites = &loaded.all.discovery().suites;
        let is_in_suite = |file: &Path| suites.iter().any(|it| file.starts_with(&it.source_root));
        let mut files = saves.came_or_went.iter();
        loaded.outdated_by = files
            .find(|it| is_in_suite(it) || it.ends_with(FILE_NAME))
            .cloned();
    }

    /// All tests, from configs that are read again if need be.
    pub fn current(&mut self, flags: &mut Flags) -> Result<Selection, Failure> {
        if let Some(loaded) = &mut self.loaded {
            loaded.outdated_by =
                (loaded.outdated_by.take()).or_else(|| loaded.changed_input(flags));
            match &loaded.outdated_by {
                Some(file) => flags.note(format!("reading the configs again, for {}", shown(file))),
                None if loaded.serves_one_run && loaded.was_used => {}
                None => return loaded.renewed(),
            }
        }
        self.load(flags)?;
        self.loaded.as_mut().expect("they were loaded").renewed()
    }

    pub fn load(&mut self, flags: &mut Flags) -> Result<(), NotFound> {
        flags.paths = self.paths.clone();
        let began = SystemTime::now();
        let all = selecting::all_of(selecting::discover_tracing(flags)?)?;
        let (discovery, provenance) = (all.discovery(), &flags.found.provenance);
        let tools = tools::files(&all, flags.found.build.as_ref());
        let configs = all
            .rules()
            .iter()
            .map(|it| &it.config)
            .chain(&flags.found.config);
        let settings: Vec<PathBuf> = configs.map(|it| it.root.join(FILE_NAME)).collect();
        let inputs: BTreeSet<&PathBuf> = (discovery.tests.iter().flat_map(Test::config_files))
            .chain(&settings)
            .chain(&discovery.modules)
            .chain(&provenance.lit)
            .chain(&provenance.files_read)
            .chain(tools.iter().filter(|_| provenance.started_programs))
            .collect();
        let inputs = inputs.into_iter().filter(|it| !it.starts_with("/proc"));
        let inputs: BTreeMap<_, _> = inputs.map(|it| (it.clone(), stamp(it))).collect();
        let changed_meanwhile = |file: &&PathBuf| {
            let modified = file.metadata().and_then(|it| it.modified());
            file.is_file() && modified.is_ok_and(|it| began < it && it < SystemTime::now())
        };
        self.loaded = Some(Loaded {
            outdated_by: inputs.keys().find(changed_meanwhile).cloned(),
            serves_one_run: !discovery.notices.is_empty()
                || (discovery.tests.iter()).any(|it| it.configured_text().is_none())
                || flags.suite.update_tests
                || discovery.tests.iter().any(Test::is_gtest_shard),
            was_used: false,
            inputs,
            tools,
            all,
        });
        Ok(())
    }
}

impl Loaded {
    fn renewed(&mut self) -> Result<Selection, Failure> {
        self.was_used = true;
        self.all.renewed().map_err(Failure::usage)
    }

    fn changed_input(&self, flags: &Flags) -> Option<PathBuf> {
        let edited = self.inputs.iter().find(|(file, old)| stamp(file) != **old);
        edited.map(|(file, _)| file.clone()).or_else(|| {
            let tools = tools::files(&self.all, flags.found.build.as_ref());
            tools.symmetric_difference(&self.tools).next().cloned()
        })
    }
}

/// `None` for all but a file.
fn stamp(file: &Path) -> Option<Stamp> {
    let metadata = file.metadata().ok().filter(|it| it.is_file())?;
    Some(Stamp::of(&metadata))
}
