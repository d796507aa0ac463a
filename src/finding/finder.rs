//! Loads the suites, each with a build if it needs one.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use floodlit_config::{Config, FILE_NAME};
use floodlit_lit_compat::python_text::{absolute_path, real_path};
use floodlit_lit_compat::{DiagnosticLevel, Discovery, LoadError, LoadOptions, Loader, Test};

use super::names::Names;
use super::recent::{Recent, RecentSuite, fingerprint};
use super::site_config::{has_template, is_site_config, loaded_by};
use super::{
    Build, BuildTree, Found, NotFound, Origin, config_above, repository_around, search, shown,
};
use crate::Failure;
use crate::failure::say;

pub struct Finder {
    pub found: Found,
    options: LoadOptions,
    loader: Loader,
    names: Names,
    recent: Recent,
    /// The first configs of the inputs' suites, less the site configs.
    source_configs: BTreeSet<PathBuf>,
    /// Those of them that were tried by themselves, and failed.
    failed_alone: HashSet<PathBuf>,
}

impl Finder {
    /// Settles all that needs no Python.
    pub fn new(
        mut options: LoadOptions,
        mut loader: Loader,
        cache_folder: Option<PathBuf>,
    ) -> Result<Finder, Failure> {
        loader.prober = Some(crate::probing::prober(cache_folder.clone()));
        let (mut found, recent) = (Found::default(), Recent::read(cache_folder));
        if options.inputs.is_empty() {
            found.config = floodlit_config::find(Path::new(".")).map_err(Failure::usage)?;
            options.inputs = default_paths(found.config.as_ref())?;
        }
        let names = Names::resolve(&mut options, &recent)?;
        let folders = options.inputs.iter().map(|input| match input.is_dir() {
            true => input,
            false => input.parent().unwrap_or(input),
        });
        let folders = BTreeSet::from_iter(folders).into_iter();
        let configs = folders.filter_map(|it| config_above(it, &options));
        let (sites, source_configs): (BTreeSet<_>, _) = configs.partition(|it| is_site_config(it));
        let tree = sites.first().and_then(|it| BuildTree::around(it));
        if found.config.is_none() {
            found.config = config_for(&options.inputs[0], tree.as_ref())?;
        }
        if let Some(config) = found.config.as_ref().filter(|_| options.lit.is_none()) {
            found.configured_lit = configured_lit(config)?;
            options.lit = found.configured_lit.clone();
        }

        let of_lit = options.lit.as_deref().and_then(BuildTree::of_lit);
        let of_lit = of_lit.filter(|tree| {
            let mut configs = source_configs.iter();
            configs.any(|it| tree.usual_site_config(it, &options).is_some())
        });
        let configured = (found.config.as_ref())
            .and_then(|it| Some(BuildTree::at(&it.root.join(it.run.build_dir.as_ref()?))))
            .filter(|_| sites.is_empty());
        let known = [
            (tree, Origin::TestPath),
            (of_lit, Origin::Lit),
            (configured, Origin::Configured),
        ];
        found.build = (known.into_iter()).find_map(|(tree, origin)| {
            Some(Build {
                tree: tree?,
                origin,
            })
        });
        Ok(Finder {
            found,
            options,
            loader,
            names,
            recent,
            source_configs,
            failed_alone: HashSet::new(),
        })
    }

    /// With the defaults filled in, and with paths for names.
    pub fn paths(&self) -> &[PathBuf] {
        &self.options.inputs
    }

    /// The top of the sources, if git, CMake or a `floodlit.toml` says where that is.
    pub fn checkout(&self) -> Option<PathBuf> {
        let of_build = || self.found.build.as_ref()?.tree.source_folder();
        let inside = (self.source_configs.first().cloned()).or_else(of_build);
        let inside = inside.unwrap_or_else(|| real_path(&self.options.inputs[0]));
        let of_config = || Some(real_path(&self.found.config.as_ref()?.root));
        (repository_around(&inside).map(Into::into))
            .or_else(of_build)
            .or_else(of_config)
    }

    /// Fails unless there is a test.
    pub fn find(&mut self) -> Result<Discovery, NotFound> {
        for config in self.source_configs.clone() {
            if self.recent.needs_build(&config, &self.options) {
                self.use_build_for(&config)?;
            } else if let Some(Build { tree, origin }) = &self.found.build
                && matches!(origin, Origin::Lit | Origin::Configured)
                && let Some(site) = tree.usual_site_config(&config, &self.options)
            {
                self.use_site_config(&config, site);
            }
        }
        let (mut discovery, provenance) = loop {
            match self.loader.find_tests(&self.options) {
                Ok(loaded) => break loaded,
                Err(error) => self.recover_from(error)?,
            }
        };
        let is_external = |lit: &PathBuf| {
            self.loader.preferred_lits.contains(lit) && BuildTree::of_lit(lit).is_none()
        };
        if let Some(lit) = provenance.lit.clone().filter(is_external) {
            self.found.configured_lit = Some(lit);
        }
        self.found.provenance = provenance;
        self.remember(&discovery);
        self.names.narrow(&mut discovery)?;
        if discovery.tests.is_empty() {
            return Err(Failure::usage("did not discover any tests for provided path(s)").into());
        }
        Ok(discovery)
    }

    /// Succeeds if one more suite now has a site config, so that another try is worthwhile.
    fn recover_from(&mut self, error: LoadError) -> Result<(), NotFound> {
        let is_to_blame = |config: &&PathBuf| {
            !self.loader.site_configs.contains_key(*config)
                && (error.failed_suite() == Some(config)
                    || error.lacks_lit() && has_template(config))
        };
        let Some(config) = self.source_configs.iter().find(is_to_blame).cloned() else {
            return Err(error.into());
        };
        if self.use_build_for(&config)? {
            self.failed_alone.insert(config);
            return Ok(());
        }
        if error.lacks_lit() || !has_template(&config) {
            return Err(error.into());
        }
        let gist = error.gist().to_owned();
        if self.options.debug {
            let _ = error.print_held_back();
        }
        let lack = match &self.found.build {
            Some(Build { tree, origin }) => {
                let problem = match tree.folder.is_dir() {
                    true => "has no site config for it",
                    false => "does not exist",
                };
                format!("{} ({origin}) {problem}", shown(&tree.folder))
            }
            None => "none was found".to_owned(),
        };
        Err(NotFound::NoBuild(Failure::usage(format!(
            "{} needs a build, and {lack}\n  by itself, it fails with: {gist}\n\
             hint: configure one, as with `cmake -B build`, or set `build_dir` under [run] in \
             {FILE_NAME}",
            shown(&config),
        ))))
    }

    /// Returns whether a build has a site config for `config`. One run uses one build.
    fn use_build_for(&mut self, config: &Path) -> Result<bool, Failure> {
        if let Some(Build { tree, .. }) = &self.found.build {
            let site = self.remembered_site_config(tree, config);
            let site = site.or_else(|| tree.site_config(config, &self.options));
            return Ok(site.map(|it| self.use_site_config(config, it)).is_some());
        }
        let ((tree, site), origin) = match self.last_used(config) {
            Some(last) => (last, Origin::LastUsed),
            None => match search::builds_of(config, &self.options) {
                none if none.is_empty() => return Ok(false),
                mut one if one.len() == 1 => (one.remove(0), Origin::OnlyOne),
                several => (search::choose(config, several)?, Origin::Chosen),
            },
        };
        if self.options.diagnostic_level >= DiagnosticLevel::Note {
            let folder = shown(&tree.folder);
            say("note", format!("using the build in {folder} ({origin})"));
        }
        self.found.build = Some(Build { tree, origin });
        self.use_site_config(config, site);
        Ok(true)
    }

    fn use_site_config(&mut self, config: &Path, site: PathBuf) {
        self.loader.site_configs.insert(config.to_owned(), site);
        let trees = self.found.build.iter().map(|it| &it.tree);
        let lits = trees.flat_map(|it| it.own_lits().into_iter().chain(it.external_lit()));
        self.loader.preferred_lits = lits.collect();
    }

    fn last_used(&self, config: &Path) -> Option<search::Candidate> {
        let mut seen = HashSet::new();
        let folders = self.recent.suites.iter().filter_map(|it| it.build.as_ref());
        let mut folders = folders.filter(|it| seen.insert(*it) && it.is_dir());
        folders.find_map(|folder| {
            let tree = BuildTree::at(folder);
            let site = self.remembered_site_config(&tree, config);
            let site = site.or_else(|| tree.usual_site_config(config, &self.options))?;
            Some((tree, site))
        })
    }

    /// The folder may since have been configured for other sources.
    fn remembered_site_config(&self, tree: &BuildTree, config: &Path) -> Option<PathBuf> {
        let suites = self.recent.suites.iter().filter(|it| it.config == config);
        let mut suites = suites.filter(|it| it.build.as_ref() == Some(&tree.folder));
        let site = suites.find_map(|it| it.site_config.clone())?;
        (site.is_file() && loaded_by(&site).is_none_or(|it| it == config)).then_some(site)
    }

    fn remember(&mut self, discovery: &Discovery) {
        let mut seen = HashSet::new();
        let firsts = (discovery.tests.iter()).filter(|it| seen.insert(it.suite().id));
        let suites: Vec<_> = firsts.filter_map(|it| self.describe_suite(it)).collect();
        if self.found.build.is_none()
            && let Some(folder) = suites.iter().find_map(|it| it.build.as_ref())
        {
            self.found.build = Some(Build {
                tree: BuildTree::at(folder),
                origin: match self.source_configs.is_empty() {
                    true => Origin::TestPath,
                    false => Origin::Lit,
                },
            });
        }
        self.recent.put_first(suites);
    }

    fn describe_suite(&self, test: &Test) -> Option<RecentSuite> {
        let files = test.config_files();
        let is_own =
            |it: &&PathBuf| !is_site_config(it) && !it.to_string_lossy().contains(".local.cfg");
        let config = files.iter().find(is_own).or(files.first())?;
        let site = files.first().filter(|it| *it != config);
        let build = site.and_then(|site| match &self.found.build {
            Some(build) if site.starts_with(&build.tree.folder) => Some(build.tree.clone()),
            _ => BuildTree::of_site_config(site, config),
        });
        Some(RecentSuite {
            name: test.suite().name.clone(),
            source_root: test.suite().source_root.clone(),
            config: config.clone(),
            site_config: site.cloned(),
            build: build.map(|it| it.folder),
            failed_alone: (self.failed_alone.contains(config))
                .then(|| fingerprint(config, &self.options)),
        })
    }
}

fn default_paths(config: Option<&Config>) -> Result<Vec<PathBuf>, Failure> {
    match config.filter(|it| !it.run.paths.is_empty()) {
        Some(config) => Ok(config
            .run
            .paths
            .iter()
            .map(|it| config.root.join(it))
            .collect()),
        None => Err(Failure::usage(format!(
            "no TEST_PATH is given\n\
             hint: name a test or a folder of tests, or set `paths` under [run] in {FILE_NAME}"
        ))),
    }
}

/// The nearest above the input, or above the sources of the build that it is in.
fn config_for(input: &Path, tree: Option<&BuildTree>) -> Result<Option<Config>, Failure> {
    let above = |start: &Path| floodlit_config::find(start).map_err(Failure::usage);
    match above(&absolute_path(input))? {
        Some(config) => Ok(Some(config)),
        None => (tree.and_then(BuildTree::source_folder)).map_or(Ok(None), |it| above(&it)),
    }
}

fn configured_lit(config: &Config) -> Result<Option<PathBuf>, Failure> {
    let Some(lit) = &config.run.lit else {
        return Ok(None);
    };
    match config.root.join(lit) {
        path if path.exists() => Ok(Some(path)),
        // A bare name is looked for on PATH.
        _ if lit.is_relative() && lit.components().count() == 1 => Ok(Some(lit.clone())),
        path => Err(Failure::usage(format!(
            "{} names {} as `lit` under [run], which does not exist\n\
             hint: correct the key, or name another lit with --lit",
            shown(&real_path(&config.root.join(FILE_NAME))),
            shown(&path)
        ))),
    }
}
