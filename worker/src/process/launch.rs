//! What a command is started with, and how it ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

/// An exit code, or minus the number of the signal that ended the process.
pub type Status = i64;
pub const KILLED: Status = -9;

pub type Env = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The program's path, already found.
    pub program: String,
    /// With `argv[0]`.
    pub args: Vec<String>,
    pub env: Arc<Env>,
    pub directory: String,
    #[cfg_attr(windows, expect(dead_code))]
    pub umask: Option<u32>,
    /// `u64::MAX` is no limit.
    pub limits: BTreeMap<Limit, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    AddressSpace,
    Descriptors,
    Stack,
    FileSize,
}

pub struct Streams {
    pub stdin: File,
    pub stdout: File,
    pub stderr: File,
}
