//! The tests that were found, and what their configs say about the whole run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::scope::Traits;
use crate::{Pool, ResultCode, Suite, Test};

pub struct Discovery {
    pub tests: Vec<Test>,
    pub suites: Vec<Arc<Suite>>,
    /// The newest that floodlit knows, when no lit took part.
    pub lit_version: [u32; 3],
    pub parallelism_groups: BTreeMap<String, u32>,
    /// As in lit, those that a test format gives while a test runs are printed, but not counted.
    pub warnings: u32,
    pub errors: u32,
    /// The Python files that lit and the configs imported.
    pub modules: Vec<PathBuf>,
    /// For the user: why some tests go to the pool.
    pub notices: Vec<String>,
    /// The codes that configs made up, in order.
    pub result_codes: Vec<ResultCode>,
    /// Debian has shipped a lit in which an unexpected pass does not fail the run.
    pub xpass_is_failure: bool,
    pub pool: Pool,
}

impl Discovery {
    pub(crate) fn empty() -> Self {
        Self {
            tests: Vec::new(),
            suites: Vec::new(),
            lit_version: Traits::NEWEST_VERSION,
            parallelism_groups: BTreeMap::new(),
            warnings: 0,
            errors: 0,
            modules: Vec::new(),
            notices: Vec::new(),
            result_codes: Vec::new(),
            xpass_is_failure: true,
            pool: Pool::default(),
        }
    }

    /// The absolute path of the folder in which lit would make its `lit-tmp-` folder. Python's
    /// `tempfile` chooses it once the configs have run. `None` if no candidate can be written to.
    pub fn temporary_folder(&self) -> Option<&Path> {
        self.pool.temporary_folder.as_deref()
    }
}
