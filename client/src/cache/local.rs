//! Passes in this machine's cache folder.

use std::sync::Arc;

use floodlit_inputs::{Evidence, Fact, Validator};
use floodlit_proto::Sha256;
use floodlit_store::{Inputs, Key, Pass, Roots, Trace};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Store;
use crate::job::{Attempted, PassDetails, PassStore, PlannedJob, Source};

/// A set's digest, and the suite under whose roots it was read.
type SetName = (Sha256, usize);

pub(crate) struct LocalCache {
    store: Arc<Store>,
    /// Unpacking a pass's output is left out where nothing will show it.
    needs_output: bool,
    shared_sets: Mutex<FxHashMap<SetName, Arc<[Fact]>>>,
}

impl LocalCache {
    pub fn new(store: Arc<Store>, needs_output: bool) -> LocalCache {
        LocalCache {
            store,
            needs_output,
            shared_sets: Mutex::default(),
        }
    }

    /// The last used of the key's passes whose evidence holds.
    pub fn standing(
        &self,
        key: &Key,
        job: &PlannedJob,
        by: &Validator,
    ) -> Option<(Pass, Evidence)> {
        let mut passes = self.store.results.as_ref()?.passes(&key.digest).into_iter();
        passes.find_map(|pass| {
            let evidence = self.evidence(&pass, job)?;
            by.check(&evidence).is_ok().then_some((pass, evidence))
        })
    }

    /// `None` if a set of facts is missing or damaged.
    fn evidence(&self, pass: &Pass, job: &PlannedJob) -> Option<Evidence> {
        let load = |digest| {
            let set = self.store.results.as_ref()?.input_set(digest)?;
            Some(Fact::from_set(job.roots.show_inputs(set)))
        };
        let name = (pass.inputs.shared, job.suite);
        let known = self.shared_sets.lock().get(&name).cloned();
        let shared = known.or_else(|| {
            let set: Arc<[Fact]> = load(&pass.inputs.shared)?.into();
            self.shared_sets.lock().insert(name, Arc::clone(&set));
            Some(set)
        })?;
        Some(Evidence {
            own: load(&pass.inputs.own)?,
            shared,
            reason: None,
        })
    }
}

impl PassStore for LocalCache {
    fn find<'a>(
        &'a self,
        key: &'a Key,
        job: &'a PlannedJob,
        validator: &'a Validator,
    ) -> BoxFuture<'a, Option<Attempted>> {
        Box::pin(async move {
            let (pass, evidence) = self.standing(key, job, validator)?;
            self.store.results.as_ref()?.mark_used(&pass);
            let output = self.needs_output.then(|| job.roots.show(pass.output()));
            let details = PassDetails {
                output: output.unwrap_or_default(),
                seconds: pass.elapsed_seconds(),
                used: pass.shortcuts(),
            };
            let trace_tag = Trace::tag(key, pass.inputs);
            let source = Source::LocalCache { trace_tag };
            Some(Attempted::stored(evidence, details, source))
        })
    }

    fn add(&self, key: &Key, _: &Roots, inputs: &Inputs, pass: &PassDetails) {
        if let Some(results) = &self.store.results {
            let output = pass.output.clone();
            results.add(key.digest, inputs, pass.seconds, pass.used, output);
        }
    }

    fn forget(&self, key: &Key) {
        self.store.forget(key);
    }
}
