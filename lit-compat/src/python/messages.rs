//! What the Python process sends, one JSON object a line.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::identity::{Changes, Identity};
use crate::scope::Settings;
use crate::test::Kept;
use crate::{PythonResult, ResultCode};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Always first.
    Lit(Identity),
    /// The next table of its kind: patterns, replacements, whether those name groups, and the
    /// exception that lit raises at each.
    Substitutions(Vec<(String, String, bool, Option<String>)>),
    NamedValues(Vec<(String, String)>),
    Environment(Vec<(String, String)>),
    Features(BTreeSet<String>),
    /// The next suite. Suites and scopes come after all tests, once no config can change them.
    Suite(SuiteMessage),
    Scope(ScopeMessage),
    Tests(Batch),
    Done(Summary),
    Failed(Fault),
    Reply(Reply),
}

#[derive(Deserialize)]
pub struct Reply {
    pub id: u64,
    pub result: Option<PythonResult>,
    /// The id of the process that was asked for.
    pub process: Option<i32>,
    pub error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub message: String,
    pub reported: bool,
    pub lacks_lit: bool,
    pub suite: Option<String>,
    pub held_back: String,
}

#[derive(Deserialize)]
pub struct SuiteMessage {
    pub name: String,
    pub source_root: String,
    pub exec_root: String,
    pub features: Vec<String>,
    pub substitutions: Vec<(String, String)>,
}

#[derive(Deserialize)]
pub struct ScopeMessage {
    pub suite: usize,
    pub suite_name: String,
    pub files: Vec<String>,
    pub group: Option<String>,
    pub runner: Runner,
    /// If it is set, `runner` describes only the shell that the format's scripts get.
    pub format: Option<FormatMessage>,
}

#[derive(Deserialize)]
pub struct FormatMessage {
    pub reason: String,
    pub fingerprint: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    /// The numbers are those of tables.
    Native {
        substitutions: usize,
        environment: usize,
        features: usize,
        named_values: usize,
        settings: Settings,
    },
    Python(String),
}

#[derive(Deserialize)]
pub struct Batch {
    pub scope: usize,
    /// Empty, or ending in `/`.
    pub folder: String,
    pub names: Vec<String>,
    pub group: Option<String>,
    pub kept: Option<Kept>,
}

#[derive(Deserialize)]
pub struct Summary {
    pub changes: Option<Changes>,
    pub parallelism_groups: BTreeMap<String, u32>,
    pub warnings: u32,
    pub errors: u32,
    pub modules: Vec<String>,
    pub package: String,
    pub files_read: Vec<String>,
    pub started_programs: bool,
    pub temporary_folder: Option<String>,
    pub has_updaters: bool,
    pub xpass_is_failure: bool,
    pub result_codes: Vec<ResultCode>,
}
