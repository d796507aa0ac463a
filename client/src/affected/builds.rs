//! The builds of programs that passes have entered, as the stores keep them.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::UNIX_EPOCH;

use floodlit_functions::Table;
use floodlit_inputs::{Evidence, State};
use floodlit_proto::{BuildOrigin, Sha256, text};
use floodlit_store::{Allowance, Content, NoTable, Results, Tables};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::ignored::Ignored;
use crate::git::head_commit;
use crate::{Selection, Store};

/// What is stored beside the passes that have entered one build of a program.
pub(crate) struct Build {
    pub hash: Sha256,
    pub table: Content,
    pub origin: BuildOrigin,
    /// Whether this run has given it to this machine's store.
    pub is_stored: AtomicBool,
}

type Slot = Arc<OnceLock<Option<Arc<Build>>>>;

pub(crate) struct Builds {
    allowance: Allowance,
    tables: Arc<Tables>,
    results: Weak<Results>,
    /// By suite id.
    suites: Vec<SuiteSources>,
    kept: Mutex<FxHashMap<Sha256, Slot>>,
    /// The builds whose stored origin this run has brought up to date.
    renewed: Mutex<Vec<Sha256>>,
}

struct SuiteSources {
    root: PathBuf,
    ignored: Ignored,
    commit: OnceLock<String>,
}

/// Each file that the evidence has entered, with its hash and its functions.
pub(crate) fn entered(evidence: &Evidence) -> impl Iterator<Item = (&str, Sha256, &[u8])> {
    evidence.facts().filter_map(|fact| match &fact.state {
        State::Entered { hash, functions } => Some((&*fact.path, *hash, &**functions)),
        _ => None,
    })
}

impl Builds {
    pub(super) fn new(store: &Store, selection: &Selection, allowance: Allowance) -> Builds {
        let suites = selection.discovery().suites.iter().zip(selection.rules());
        let suites = suites.map(|(suite, rules)| SuiteSources {
            root: suite.source_root.clone(),
            ignored: Ignored(rules.config.ignored_functions(&suite.source_root)),
            commit: OnceLock::new(),
        });
        Builds {
            allowance,
            tables: Arc::clone(&store.tables),
            results: store
                .results
                .as_ref()
                .map_or_else(Weak::new, Arc::downgrade),
            suites: suites.collect(),
            kept: Mutex::default(),
            renewed: Mutex::default(),
        }
    }

    pub(super) fn ignored(&self, suite: usize) -> &Ignored {
        &self.suites[suite].ignored
    }

    pub(super) fn table_of(&self, hash: &Sha256) -> Option<Arc<Table>> {
        self.tables.stored(hash)
    }

    pub(super) fn current_table(&self, path: &str) -> Result<(Sha256, Arc<Table>), NoTable> {
        self.tables.at(path, self.allowance)
    }

    pub fn origin(&self, hash: &Sha256) -> Option<BuildOrigin> {
        let kept = self.kept.lock().get(hash).and_then(|it| it.get()?.clone());
        kept.map(|it| it.origin.clone())
            .or_else(|| self.results.upgrade()?.origin(hash))
    }

    /// Takes a build out of the team's cache.
    pub fn add(&self, hash: Sha256, table: Vec<u8>, origin: BuildOrigin) {
        if self.tables.add(hash, &table).is_some() {
            self.slot(hash)
                .get_or_init(|| Some(Build::new(hash, Content::of_bytes(table), origin)));
        }
    }

    /// The builds that a pass with this evidence needs beside it. It may make their tables.
    pub fn of(&self, evidence: &Evidence, suite: usize) -> Vec<Arc<Build>> {
        let build = |(path, hash, _)| {
            self.slot(hash)
                .get_or_init(|| self.make(path, hash, suite))
                .clone()
        };
        entered(evidence).filter_map(build).collect()
    }

    /// Notes that the checkout still has the builds of a pass that holds exactly.
    pub fn renew(&self, evidence: &Evidence, suite: usize) {
        for (path, hash, _) in entered(evidence) {
            let mut renewed = self.renewed.lock();
            if !renewed.contains(&hash) {
                renewed.push(hash);
                drop(renewed);
                let origin = self.origin_now(path, suite);
                self.results
                    .upgrade()
                    .inspect(|it| it.set_origin(hash, &origin));
            }
        }
    }

    fn make(&self, path: &str, hash: Sha256, suite: usize) -> Option<Arc<Build>> {
        let is_current = self.tables.hash_at(path) == Some(hash);
        let origin = match is_current {
            true => self.origin_now(path, suite),
            false => self.results.upgrade()?.origin(&hash)?,
        };
        let made = || {
            let (now, table) = self.current_table(path).ok()?;
            (now == hash).then(|| Content::of_bytes(table.to_bytes()))
        };
        let table = self.results.upgrade()?.table(&hash).or_else(made)?;
        Some(Build::new(hash, table, origin))
    }

    /// What is checked out where the suite's sources are. Empty outside git.
    pub fn commit(&self, suite: usize) -> &str {
        let suite = &self.suites[suite];
        (suite.commit).get_or_init(|| head_commit(&suite.root).unwrap_or_default())
    }

    fn origin_now(&self, program: &str, suite: usize) -> BuildOrigin {
        BuildOrigin {
            commit: self.commit(suite).to_owned(),
            sources: self.ignored(suite).sources_of(&text::to_path(program)),
            seen_milliseconds: UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
        }
    }

    fn slot(&self, hash: Sha256) -> Slot {
        Arc::clone(self.kept.lock().entry(hash).or_default())
    }
}

impl Build {
    fn new(hash: Sha256, table: Content, origin: BuildOrigin) -> Arc<Build> {
        let is_stored = AtomicBool::new(false);
        Arc::new(Build {
            hash,
            table,
            origin,
            is_stored,
        })
    }
}
