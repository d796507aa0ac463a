//! The functions whose changes do not count, since they hold a version.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use floodlit_config::IgnoredFunction;
use floodlit_functions::FunctionName;
use floodlit_proto::{BuildOrigin, sha256};

pub(super) struct Ignored(pub Vec<(PathBuf, IgnoredFunction)>);

/// An absent file has a hash too.
fn hash_of(source: &Path) -> Vec<u8> {
    fs::read(source).map_or_else(|_| Vec::new(), |content| sha256(&content).to_vec())
}

impl Ignored {
    /// The hashes of the sources that `program` can have been built from.
    pub fn sources_of(&self, program: &Path) -> BTreeMap<String, Vec<u8>> {
        let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
        let sources = self
            .0
            .iter()
            .filter_map(|(root, it)| Some((it.source.clone()?, root.join(it.source.as_ref()?))));
        let built = sources.filter(|(_, path)| modified(path) <= modified(program));
        built.map(|(name, path)| (name, hash_of(&path))).collect()
    }

    /// Those whose source is as it was for an older build.
    pub fn since(&self, origin: &BuildOrigin) -> Ignored {
        let is_unchanged = |(root, function): &&(PathBuf, IgnoredFunction)| {
            let is_same =
                |source: &String| origin.sources.get(source) == Some(&hash_of(&root.join(source)));
            function.source.as_ref().is_none_or(is_same)
        };
        Ignored(self.0.iter().filter(is_unchanged).cloned().collect())
    }

    pub fn covers(&self, name: &FunctionName) -> bool {
        (self.0.iter()).any(|(_, it)| it.matches(&name.readable) || it.matches(&name.symbol))
    }
}
