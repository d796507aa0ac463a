//! What earlier releases exported, kept so that programs written against them still work.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use floodlit_inputs::Fact;
use floodlit_proto::Input;

use crate::Files;

// A type alias would not let a program import the variants, and a re-export cannot be deprecated.
/// Deprecated here: use `floodlit_inputs::Depth`.
pub use floodlit_inputs::Depth;

impl Files {
    #[deprecated(note = "use `Files::fact`")]
    pub fn describe(&self, path: &str, depth: Depth) -> io::Result<Input> {
        self.fact(path, depth).map(Input::from)
    }

    #[deprecated(note = "use `Files::fact_found`")]
    pub fn describe_found(
        &self,
        path: &str,
        found: &io::Result<Metadata>,
        depth: Depth,
    ) -> io::Result<Input> {
        self.fact_found(path, found, depth).map(Input::from)
    }

    #[deprecated(note = "use `floodlit_inputs::Validator`")]
    pub fn holds(&self, input: &Input) -> bool {
        Fact::from(input.clone()).is_true_in(self)
    }

    #[deprecated(note = "use `Files::collect_facts`")]
    pub fn collect(
        &self,
        path: &Path,
        depth: Depth,
        inputs: &mut BTreeMap<String, Input>,
    ) -> io::Result<PathBuf> {
        let mut facts = BTreeMap::new();
        let end = self.collect_facts(path, depth, &mut facts)?;
        for (path, fact) in facts {
            if (inputs.get(&path)).is_none_or(|had| Depth::of(had) < fact.state.depth()) {
                inputs.insert(path, fact.into());
            }
        }
        Ok(end)
    }
}
