//! A run's use of the store: finding passes that still stand, and recording new ones.

mod check;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use floodlit_proto::{InputSet, Job, Observation, Outcome, text};
use floodlit_store::{
    Content, Depth, Files, History, Inputs, Key, Keys, NewTrace, Pass, Results, Roots, StoreError,
    Trace, Variables,
};

pub use check::Checker;

/// Of results, where `floodlit.toml` sets no limit.
pub const DEFAULT_MAX_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct Remembering {
    /// Without one, nothing is remembered.
    pub folder: Option<PathBuf>,
    /// Use and store passes. History is kept either way.
    pub results: bool,
}

pub fn default_cache_folder() -> Option<PathBuf> {
    dirs::cache_dir().map(|folder| folder.join("floodlit"))
}

/// Whatever part of the store could be opened.
pub struct Memory {
    results: Option<Results>,
    history: Option<History>,
    files: Arc<Files>,
    keys: Keys,
    /// Set when other machines run the tests.
    platform_keys: OnceLock<Keys>,
    fault: Option<StoreError>,
}

/// A job's place in the store.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub history_id: &'a str,
    pub job: &'a Job,
    pub key: &'a Key,
    pub roots: &'a Roots,
}

impl Memory {
    /// Call it before any thread that makes files or processes starts.
    pub fn open(remembering: &Remembering) -> Memory {
        let folder = remembering.folder.as_deref();
        let history = folder.map(History::open).transpose();
        let results = folder.filter(|_| remembering.results);
        let results = results.map(Results::open).transpose();
        let (history, history_fault) = split(history);
        let (results, results_fault) = split(results);
        let known = history.iter().flat_map(History::known_hashes);
        Memory {
            files: Arc::new(Files::remembered(known)),
            keys: Keys::for_this_machine(),
            platform_keys: OnceLock::new(),
            fault: results_fault.or(history_fault),
            results,
            history,
        }
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.files
    }

    /// Its ids are those of [`history_id`](crate::history_id).
    pub fn history(&self) -> Option<&History> {
        self.history.as_ref()
    }

    pub(crate) fn results(&self) -> Option<&Results> {
        self.results.as_ref()
    }

    /// From now on, a pass stands for any machine that fits `description`, and not for this one.
    pub(crate) fn key_by_platform(&self, description: &str) {
        (self.platform_keys).get_or_init(|| self.keys.for_platform(description));
    }

    /// `stays_here` is for a test that is marked `local`, or that came back unrun.
    pub(crate) fn keys_for(&self, stays_here: bool) -> &Keys {
        let of_platform = self.platform_keys.get().filter(|_| !stays_here);
        of_platform.unwrap_or(&self.keys)
    }

    pub(crate) fn keys(&self) -> &Keys {
        self.keys_for(false)
    }

    /// A pass of `key` whose inputs all hold. `suite` tells apart the `roots` of one run.
    pub(crate) fn find(
        &self,
        key: &Key,
        (suite, roots): (usize, &Roots),
        checker: &Checker,
    ) -> Option<Pass> {
        let mut passes = self.results()?.passes(&key.digest).into_iter();
        passes.find(|pass| {
            let shared = || self.input_set(&pass.inputs.shared, roots);
            checker.stored_shared_hold((pass.inputs.shared, suite), shared)
                && (self.input_set(&pass.inputs.own, roots)).is_some_and(|it| checker.own_hold(&it))
        })
    }

    /// Makes the pass that [`Memory::find`] gave the test's last one in history.
    pub(crate) fn trace_hit(&self, entry: Entry, pass: &Pass) -> Option<()> {
        let own = self.input_set(&pass.inputs.own, entry.roots)?;
        let shared = self.input_set(&pass.inputs.shared, entry.roots)?;
        self.trace(
            entry,
            &Inputs::of(&own, &shared),
            &Observation::default(),
            true,
        );
        Some(())
    }

    pub(crate) fn trace_failure(&self, entry: Entry, observation: &Observation) {
        let (own, shared) = sets(observation);
        self.trace(entry, &Inputs::of(own, shared), observation, false);
    }

    /// Keeps an observed pass in history, and in the results if `cacheable` and the observation
    /// allow it. Returns its [`Trace::tag`], and whether it was cached.
    pub(crate) fn keep_pass(
        &self,
        entry: Entry,
        outcome: &mut Outcome,
        cacheable: bool,
    ) -> Option<(u32, bool)> {
        let observation = outcome.observation.as_mut()?;
        self.add_test_file(entry.job, observation);
        if observation.incomplete && observation.uncacheable.is_empty() {
            observation.uncacheable = "not all that it read could be recorded".into();
        }
        let (own, shared) = sets(observation);
        let mut inputs = Inputs::of(own, shared);
        self.trace(entry, &inputs, observation, true);

        let roots = entry.roots;
        if !roots.is_empty() {
            inputs = Inputs::of(&roots.hide_inputs(own), &roots.hide_inputs(shared));
        }
        let cacheable = cacheable && observation.uncacheable.is_empty();
        let results = self.results().filter(|_| cacheable);
        if let Some(results) = results {
            let output = roots.hide(&outcome.output).into_owned();
            let (seconds, used) = (outcome.elapsed_seconds, outcome.used.unwrap_or_default());
            results.add(entry.key.digest, &inputs, seconds, used, output);
        }
        // Tag 1 is hardly any hit's, so the next hit replaces the trace of an uncached pass.
        let tag = results.map_or(1, |_| Trace::tag(entry.key, inputs.digests()));
        Some((tag, results.is_some()))
    }

    /// A run calls it often, so that it also notices what others change meanwhile.
    pub(crate) fn flush(&self) {
        self.files.begin_epoch();
        self.results.iter().for_each(Results::flush);
        if let Some(history) = &self.history {
            history.remember_hashes(self.files.learned());
            history.flush();
        }
    }

    /// Writes what is pending, and keeps the store within its size.
    pub(crate) fn tidy(&self, max_bytes: u64) {
        self.flush();
        if let Some(results) = self.results().filter(|it| it.bytes() > max_bytes) {
            results.collect_garbage(max_bytes);
        }
        if let Some(history) = self.history().filter(|it| it.has_grown()) {
            history.collect_garbage();
        }
    }

    /// Gives the first fault of the store since it was opened. It deserves a warning, no more.
    pub fn close(self) -> Result<(), StoreError> {
        self.flush();
        let results = self.results.map_or(Ok(()), Results::close);
        let history = self.history.map_or(Ok(()), History::close);
        self.fault.map_or(Ok(()), Err).and(results).and(history)
    }

    fn input_set(&self, digest: &[u8; 32], roots: &Roots) -> Option<InputSet> {
        Some(roots.show_inputs(self.results()?.input_set(digest)?))
    }

    fn trace(&self, entry: Entry, inputs: &Inputs, observation: &Observation, passed: bool) {
        if let Some(history) = &self.history {
            let trace = NewTrace {
                key: entry.key,
                inputs,
                variables: &Content::of(&Variables::of(entry.job)),
                uncacheable: observation.uncacheable.clone(),
                incomplete: observation.incomplete,
                passed,
            };
            history.record_trace(entry.history_id.to_owned(), trace);
        }
    }

    /// Whoever edits a test expects it to run, even if no command of it reads its file.
    fn add_test_file(&self, job: &Job, observation: &mut Observation) {
        let own = &mut observation.own.get_or_insert_default().inputs;
        if (own.iter()).any(|input| input.path == job.test_file && !input.sha256.is_empty()) {
            return;
        }
        let by_path = own.drain(..).map(|input| (input.path.clone(), input));
        let mut inputs: BTreeMap<_, _> = by_path.collect();
        let file = text::to_path(&job.test_file);
        if let Err(error) = self.files.collect(&file, Depth::Read, &mut inputs) {
            observation.uncacheable = format!("its file could not be read: {error}");
        }
        own.extend(inputs.into_values());
    }
}

/// The own inputs, and the shared ones.
pub(crate) fn sets(observation: &Observation) -> (&InputSet, &InputSet) {
    static EMPTY: InputSet = InputSet { inputs: Vec::new() };
    let [own, shared] = [&observation.own, &observation.shared];
    (
        own.as_ref().unwrap_or(&EMPTY),
        shared.as_ref().unwrap_or(&EMPTY),
    )
}

fn split<T>(opened: Result<Option<T>, StoreError>) -> (Option<T>, Option<StoreError>) {
    match opened {
        Ok(part) => (part, None),
        Err(fault) => (None, Some(fault)),
    }
}
