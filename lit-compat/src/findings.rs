//! What the probes found out about a lit that is not a known release.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::construct::Construct;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Findings {
    /// The traits that the lit's source suggested wrongly.
    pub inverted_traits: BTreeSet<String>,
    /// The constructs that only the lit itself can run, each with the reason.
    pub doubts: BTreeMap<String, Vec<Construct>>,
    /// The names that are new in its code, each with the value that it had in the probes.
    pub settings: BTreeMap<String, Option<String>>,
}

impl Findings {
    /// For a lit of which nothing could be found out.
    pub fn nothing(reason: String) -> Self {
        Self {
            doubts: [(reason, vec![Construct::Core])].into(),
            ..Self::default()
        }
    }

    pub fn doubt(&mut self, construct: Construct, reason: String) {
        if !self.constructs().any(|it| *it == construct) {
            self.doubts.entry(reason).or_default().push(construct);
        }
    }

    pub fn constructs(&self) -> impl Iterator<Item = &Construct> {
        self.doubts.values().flatten()
    }

    /// Why no test of a config with these named values can do without the lit's own code.
    pub fn objection(&self, values: &BTreeMap<String, String>) -> Option<String> {
        let mut doubts = self.doubts.iter();
        if let Some((reason, _)) = doubts.find(|it| it.1.contains(&Construct::Core)) {
            return Some(reason.clone());
        }
        let mut settings = self.settings.iter();
        let (name, _) = settings.find(|(name, probed)| values.get(*name) != probed.as_ref())?;
        Some(format!(
            "this lit has a setting that floodlit does not know (`{name}`), and the suite uses it"
        ))
    }

    /// For the constructs that cost only some tests.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let costs_all = self.constructs().any(|it| *it == Construct::Core);
        let doubts = self.doubts.iter().filter(move |_| !costs_all);
        doubts.flat_map(|(reason, constructs)| {
            let notice = move |it| format!("tests that use {it} run in Python, uncached: {reason}");
            constructs.iter().map(notice)
        })
    }
}
