//! What the tests under one config have in common.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use floodlit_proto::Dialect;
use serde::Deserialize;

use crate::Suite;
use crate::construct::Construct;
use crate::options::Marker;
use crate::script::builtins::Builtin;
use crate::script::substitution::Substitution;

/// A suite with one of its configs.
#[derive(Clone)]
pub struct Scope {
    /// The Python process's number for it. `None` in a suite from `floodlit.toml`.
    pub python_id: Option<usize>,
    pub suite: Arc<Suite>,
    /// What full names start with: a config can change it after the suite is made.
    pub suite_name: String,
    pub files: Vec<PathBuf>,
    pub group: Option<String>,
    pub marker: Arc<Marker>,
    /// Or why only Python can run the tests.
    pub config: Result<Config, String>,
    /// Set if only Python can run the tests, and it may be observed.
    pub format: Option<Format>,
}

#[derive(Clone)]
pub struct Format {
    /// Of the format's code and modules, the configs and the parameters.
    pub fingerprint: String,
    /// It has no substitutions, and its environment is the Python process's.
    pub config: Config,
}

#[derive(Clone)]
pub struct Config {
    pub traits: Arc<Traits>,
    pub substitutions: Arc<[Substitution]>,
    pub environment: Arc<BTreeMap<String, String>>,
    pub features: Arc<BTreeSet<String>>,
    pub settings: Settings,
    /// A test that uses one of these is left to lit.
    pub doubted: Arc<[Construct]>,
    /// Its attributes, parameters, variables and features. Empty under a known release.
    pub named_values: Arc<BTreeMap<String, String>>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Settings {
    pub gtest: bool,
    /// `None` for the internal shell. Empty when bash is wanted and there is none.
    pub bash: Option<String>,
    pub preamble: Vec<String>,
    pub unsupported: bool,
    pub pipefail: bool,
    pub limit_to_features: Vec<String>,
    pub recursion_limit: Option<u32>,
    pub retries: u32,
    pub timeout: u32,
    pub valgrind: Vec<String>,
    pub no_execute: bool,
    pub per_test_coverage: bool,
    pub windows: bool,
    pub normalize_slashes: bool,
    pub output_limit: Option<u64>,
    pub preserve_tmp: bool,
    /// lit's own working folder, where GoogleTest programs run.
    pub directory: String,
}

/// Where releases of lit differ. The first group is explained by [`Dialect`].
#[derive(Deserialize)]
pub struct Traits {
    not_fails_on_crash: bool,
    limit_builtins: bool,
    env_can_ignore: bool,
    env_prints: bool,
    readfile: bool,
    escaped_dollar: bool,
    rm_unlinks_links: bool,
    cat_translates_newlines: bool,
    cat_reads_stdin: bool,
    glob_command: bool,
    tracks_colour: bool,
    label_after_command: bool,
    mkdir_needs_folder: bool,
    stages_in_process: bool,

    /// In the order in which they are applied.
    pub default_substitutions: Vec<Builtin>,
    /// Backslashes in a replacement are text, not the escapes of `re.sub`.
    pub literal_replacements: bool,
    /// `DEFINE` doubles the backslashes in its value.
    pub escapes_definitions: bool,
    /// A `%T` that is left over is an error.
    pub rejects_temp_folder: bool,
    /// `%{readfile:PATH}` works under bash.
    pub external_readfile: bool,
    /// Tests get `LIT_CURRENT_TESTCASE`.
    pub names_current_test: bool,
    /// A coverage file is named after the test's whole path.
    pub coverage_has_folders: bool,
    /// A coverage file's name holds `%p` and `%m`.
    pub coverage_has_process: bool,
    /// The failed cases of a shard that is expected to fail are XFAIL.
    pub gtest_cases_xfail: bool,
}

impl Traits {
    pub const NEWEST_VERSION: [u32; 3] = [23, 1, 8];

    pub fn newest() -> Self {
        Self {
            not_fails_on_crash: true,
            limit_builtins: true,
            env_can_ignore: true,
            env_prints: true,
            readfile: true,
            escaped_dollar: true,
            rm_unlinks_links: true,
            cat_translates_newlines: false,
            cat_reads_stdin: true,
            glob_command: true,
            tracks_colour: true,
            label_after_command: true,
            mkdir_needs_folder: true,
            stages_in_process: false,
            default_substitutions: Builtin::newest(),
            literal_replacements: true,
            escapes_definitions: false,
            rejects_temp_folder: false,
            external_readfile: true,
            names_current_test: true,
            coverage_has_folders: true,
            coverage_has_process: true,
            gtest_cases_xfail: true,
        }
    }
}

impl Config {
    pub fn dialect(&self) -> Dialect {
        let traits = &self.traits;
        Dialect {
            not_fails_on_crash: traits.not_fails_on_crash,
            limit_builtins: traits.limit_builtins,
            env_can_ignore: traits.env_can_ignore,
            env_prints: traits.env_prints,
            readfile: traits.readfile,
            escaped_dollar: traits.escaped_dollar,
            rm_unlinks_links: traits.rm_unlinks_links,
            cat_translates_newlines: traits.cat_translates_newlines,
            cat_reads_stdin: traits.cat_reads_stdin,
            glob_command: traits.glob_command,
            tracks_colour: traits.tracks_colour,
            output_limit: self.settings.output_limit,
            label_after_command: traits.label_after_command,
            mkdir_needs_folder: traits.mkdir_needs_folder,
            stages_in_process: traits.stages_in_process,
            windows: self.settings.windows,
            normalize_slashes: self.settings.normalize_slashes,
        }
    }
}
