//! Which of the discovered tests run, and in which order.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use floodlit_lit_compat::times::Times;
use floodlit_lit_compat::{Discovery, Order, Test};
use floodlit_store::Past;
use rayon::prelude::*;

use crate::changed::ChangedSummary;
use crate::{Grep, Store, SuiteRules, history_id};

/// Starts with every test, in the order of their names, and is narrowed step by step.
#[derive(Clone)]
pub struct Selection {
    pub(crate) discovery: Arc<Discovery>,
    /// By suite id.
    pub(crate) rules: Vec<SuiteRules>,
    pub(crate) chosen: Vec<Chosen>,
    pub(crate) change: Option<ChangedSummary>,
    /// Whether no test outside the selection can enter changed code.
    pub(crate) covers_changed_code: bool,
    pub(crate) records_functions: bool,
    spares_unaffected: bool,
    has_read_history: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Chosen {
    /// In [`Discovery::tests`].
    pub index: usize,
    pub past: Past,
    /// From lit's timing file: seconds, negative after a failure.
    lit_time: Option<f32>,
}

impl Chosen {
    /// 0 if it is not known.
    pub fn expected_seconds(&self) -> f64 {
        self.lit_time.map_or(self.past.seconds, f32::abs).into()
    }

    fn failed_under_lit(&self) -> bool {
        self.lit_time.is_some_and(|seconds| seconds < 0.0)
    }
}

impl Selection {
    pub fn of_all(discovery: Discovery) -> Result<Selection, floodlit_config::Error> {
        Selection::of_shared(Arc::new(discovery))
    }

    /// Every test of the same discovery, with `floodlit.toml` and the timing files read again.
    pub fn renewed(&self) -> Result<Selection, floodlit_config::Error> {
        Selection::of_shared(Arc::clone(&self.discovery))
    }

    fn of_shared(discovery: Arc<Discovery>) -> Result<Selection, floodlit_config::Error> {
        let suites = || discovery.suites.iter();
        let rules: Result<_, _> = suites().map(|suite| SuiteRules::of(suite)).collect();
        let times: Vec<Times> = suites().map(|suite| Times::read(suite)).collect();
        let choose = |(index, test): (usize, &Test)| Chosen {
            index,
            past: Past::default(),
            lit_time: (times[test.suite().id].get(test.path())).map(|seconds| seconds as f32),
        };
        let mut chosen: Vec<Chosen> = discovery.tests.iter().enumerate().map(choose).collect();
        chosen.sort_by_cached_key(|it| discovery.tests[it.index].full_name());
        Ok(Selection {
            rules: rules?,
            chosen,
            change: None,
            covers_changed_code: false,
            records_functions: true,
            spares_unaffected: false,
            has_read_history: false,
            discovery,
        })
    }

    pub fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    /// By suite id.
    pub fn rules(&self) -> &[SuiteRules] {
        &self.rules
    }

    pub fn tests(&self) -> impl ExactSizeIterator<Item = &Test> {
        self.chosen.iter().map(|it| &self.discovery.tests[it.index])
    }

    pub fn len(&self) -> usize {
        self.chosen.len()
    }

    pub fn is_empty(&self) -> bool {
        self.chosen.is_empty()
    }

    /// Lets a pass stand if only programs have changed, and in no code that its test entered.
    pub fn spare_unaffected(&mut self) {
        self.spares_unaffected = true;
    }

    /// Every program then counts as a whole file in the passes that are stored.
    pub fn record_no_functions(&mut self) {
        self.records_functions = false;
    }

    pub(crate) fn spares(&self, suite: usize) -> bool {
        self.spares_unaffected || self.rules[suite].config.affected.always
    }

    /// Says from which paths the tests were discovered. Call it after the filters. Changed code
    /// that no test entered is listed only for whole suites.
    pub fn note_paths(&mut self, paths: &[OsString]) {
        let real = |path: &Path| fs::canonicalize(path).ok();
        let paths: Vec<_> = paths.iter().filter_map(|it| real(it.as_ref())).collect();
        let is_given = |root: &Path| {
            real(root).is_some_and(|root| paths.iter().any(|it| root.starts_with(it)))
        };
        let mut suites = self.discovery.suites.iter();
        self.covers_changed_code = self.chosen.len() == self.discovery.tests.len()
            && suites.all(|it| is_given(&it.source_root) || is_given(&it.exec_root));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Test) -> bool) {
        let tests = &self.discovery.tests;
        self.chosen.retain(|it| keep(&tests[it.index]));
    }

    /// Keeps those that lit's timing file marks as failed.
    pub fn retain_failed(&mut self) {
        self.chosen.retain(Chosen::failed_under_lit);
    }

    /// A test that cannot be read is kept, so that its run reports it.
    pub fn retain_matching(&mut self, grep: &Grep) {
        let tests = &self.discovery.tests;
        let matches = |it: &&Chosen| grep.matches(&tests[it.index].file()).unwrap_or(true);
        self.chosen = self.chosen.par_iter().filter(matches).copied().collect();
    }

    /// Keeps every `count`th test, from number `number` on. Before [`Selection::sort`], that does
    /// not depend on any machine's timing.
    pub fn retain_shard(&mut self, number: usize, count: usize) {
        let shard = self.chosen.iter().skip(number - 1).step_by(count);
        self.chosen = shard.copied().collect();
    }

    /// Only the first call reads it.
    pub(crate) fn read_history(&mut self, store: &Store) {
        let is_first = !std::mem::replace(&mut self.has_read_history, true);
        if let Some(history) = store.history().filter(|_| is_first) {
            let pasts = history.pasts(self.tests().map(history_id));
            for (chosen, past) in self.chosen.iter_mut().zip(pasts) {
                chosen.past = past;
            }
        }
    }

    /// Puts the tests in the order in which they start.
    pub fn sort(&mut self, order: Order, workers: usize, store: &Store) {
        self.read_history(store);
        let tests = &self.discovery.tests;
        // The bits of floats that are not negative are in the floats' order.
        let longest_first = |seconds: f32| Reverse(seconds.abs().to_bits());
        match order {
            Order::Lexical => {}
            Order::Random => fastrand::shuffle(&mut self.chosen),
            // One worker gains nothing from knowing more than lit, so its order stays lit's.
            Order::Smart if workers == 1 => self.chosen.sort_by_key(|it| {
                let seconds = it.lit_time.unwrap_or(0.0);
                (!it.failed_under_lit(), longest_first(seconds))
            }),
            Order::Smart => self.chosen.sort_by_cached_key(|it| {
                let failed = it
                    .lit_time
                    .map_or(it.past.failed, |_| it.failed_under_lit());
                let seconds = it.expected_seconds() as f32;
                let file = (seconds == 0.0).then(|| fs::metadata(tests[it.index].file()).ok());
                let size = file.flatten().map_or(0, |file| file.len());
                (!failed, longest_first(seconds), Reverse(size))
            }),
        }
    }

    /// Moves the tests that failed last time to the front, and these right behind them.
    pub fn bring_forward(&mut self, is_urgent: impl Fn(&Test) -> bool) {
        let tests = &self.discovery.tests;
        self.chosen.sort_by_cached_key(|it| {
            let failed = it.failed_under_lit() || it.past.failed;
            (!failed, !is_urgent(&tests[it.index]))
        });
    }

    pub fn truncate(&mut self, most: usize) {
        self.covers_changed_code &= self.chosen.len() <= most;
        self.chosen.truncate(most);
    }
}
