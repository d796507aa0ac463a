//! Passes in this machine's cache folder.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use floodlit_inputs::{Evidence, Fact};
use floodlit_proto::Sha256;
use floodlit_store::{Inputs, Key, Pass, Results, Roots, Trace};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Store;
use crate::affected::Judge;
use crate::job::{Attempted, Found, PassDetails, PassStore, PlannedJob, Source};

/// A set's digest, and the suite under whose roots it was read.
type SetName = (Sha256, usize);

/// Reads passes with their evidence. It keeps the facts that many of them share.
#[derive(Default)]
pub(crate) struct PassReader(Mutex<FxHashMap<SetName, Arc<[Fact]>>>);

impl PassReader {
    /// The last used comes first. A pass whose facts are missing or damaged is left out.
    pub fn read(
        &self,
        results: &Results,
        key: &Key,
        roots: &Roots,
        suite: usize,
    ) -> Vec<(Pass, Evidence)> {
        let load = |digest| {
            Some(Fact::from_set(
                roots.show_inputs(results.input_set(&digest)?),
            ))
        };
        let with_evidence = |pass: Pass| {
            let name = (pass.inputs.shared, suite);
            let known = self.0.lock().get(&name).cloned();
            let shared = known.or_else(|| {
                let set: Arc<[Fact]> = load(pass.inputs.shared)?.into();
                self.0.lock().insert(name, Arc::clone(&set));
                Some(set)
            })?;
            let (own, reason) = (load(pass.inputs.own)?, None);
            Some((
                pass,
                Evidence {
                    own,
                    shared,
                    reason,
                },
            ))
        };
        let passes = results.passes(&key.digest).into_iter();
        passes.filter_map(with_evidence).collect()
    }
}

pub(crate) struct LocalCache {
    store: Arc<Store>,
    /// Unpacking a pass's output is left out where nothing will show it.
    needs_output: bool,
    reader: PassReader,
}

impl LocalCache {
    pub fn new(store: Arc<Store>, needs_output: bool) -> LocalCache {
        LocalCache {
            store,
            needs_output,
            reader: PassReader::default(),
        }
    }

    /// That of each pass which is stored for the job, whether or not it still holds. Nothing is
    /// read until the iterator is used.
    pub fn evidence_of(&self, job: &PlannedJob) -> impl Iterator<Item = Evidence> {
        let read = |results| self.reader.read(results, &job.key, &job.roots, job.suite);
        (self.store.results.as_deref().into_iter().flat_map(read)).map(|(_, evidence)| evidence)
    }

    pub fn look_up(&self, key: &Key, job: &PlannedJob, judge: &Judge) -> Found {
        let Some(results) = &self.store.results else {
            return Found::Nothing;
        };
        let passes = self.reader.read(results, key, &job.roots, job.suite);
        Found::among(passes, job, judge, |pass, evidence, is_by_function| {
            // The test runs without being recorded, so only this pass has its functions.
            match is_by_function && !job.may_be_spared {
                true => results.keep(&pass),
                false => results.mark_used(&pass),
            }
            // A pass that rests on a stamp is stored anew once the hash is known.
            let needs_output =
                self.needs_output || pass.has_failed() || evidence.stamped().next().is_some();
            let output = needs_output.then(|| job.roots.show(pass.output()));
            let details = PassDetails {
                failed: pass.has_failed(),
                results: pass.results(),
                output: output.unwrap_or_default(),
                seconds: pass.elapsed_seconds(),
                used: pass.shortcuts(),
                builds: Vec::new(),
            };
            let trace_tag = Trace::tag(key, pass.inputs);
            Attempted::stored(evidence, details, Source::LocalCache { trace_tag })
        })
    }
}

impl PassStore for LocalCache {
    fn find<'a>(
        &'a self,
        key: &'a Key,
        job: &'a PlannedJob,
        judge: &'a Judge,
    ) -> BoxFuture<'a, Found> {
        Box::pin(async move { self.look_up(key, job, judge) })
    }

    fn add(&self, key: &Key, _: &Roots, inputs: &Inputs, pass: &PassDetails) {
        if let Some(results) = &self.store.results {
            results.add_outcome(key.digest, inputs, pass.clone().into_outcome());
            for build in pass
                .builds
                .iter()
                .filter(|it| !it.is_stored.swap(true, Relaxed))
            {
                results.add_build(build.hash, &build.table, &build.origin);
            }
        }
    }

    fn forget(&self, key: &Key) {
        self.store.forget(key);
    }
}
