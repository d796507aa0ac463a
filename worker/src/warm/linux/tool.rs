//! Which commands one parent can serve.

use std::fs;

use floodlit_proto::{TEMPORARY_FOLDER_VARIABLES, text};
use floodlit_store::Stamp;
use rustix::fs::FileType;

use crate::context::Context;
use crate::process::{Env, Launch};

/// These change how a program is loaded, or name files after its process.
const UNSAFE_VARIABLES: [&str; 5] = [
    "LD_AUDIT",
    "LD_BIND_NOW",
    "LD_DEBUG",
    "LD_PRELOAD",
    "LLVM_PROFILE_FILE",
];

/// The runner sets these for each test. A parent serves any values of them.
pub fn is_per_test(name: &str) -> bool {
    TEMPORARY_FOLDER_VARIABLES.contains(&name)
        || matches!(name, "LIT_CURRENT_TESTCASE" | "PWD" | "OLDPWD")
}

/// All that a program can have seen before `main`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tool {
    pub program: String,
    pub stamp: Stamp,
    pub argv0: String,
    /// With the per-test values left empty.
    pub env: Env,
    /// Its stderr is an empty file, and not a pipe or anything else.
    pub stderr_is_file: bool,
    /// Whether evidence is wanted of what it read before `main`.
    pub is_recorded: bool,
    pub records_functions: bool,
}

/// `None` for a command that must start afresh.
pub fn describe(context: &Context, launch: &Launch, stderr: &fs::File) -> Option<Tool> {
    let scratch = &context.job.scratch_base;
    // What a test builds for itself may differ from one line to the next.
    let is_unsafe = |(name, value): (&String, &String)| {
        UNSAFE_VARIABLES.contains(&name.as_str()) || (!is_per_test(name) && value.contains(scratch))
    };
    if !context.allowed.warm
        || launch.umask.is_some()
        || !launch.limits.is_empty()
        || !launch.program.starts_with('/')
        || launch.program.contains(scratch)
        || launch.env.iter().any(is_unsafe)
    {
        return None;
    }
    let shared = |(name, value): (&String, &String)| match is_per_test(name) {
        true => (name.clone(), String::new()),
        false => (name.clone(), value.clone()),
    };
    Some(Tool {
        program: launch.program.clone(),
        stamp: Stamp::of(&fs::metadata(text::to_path(&launch.program)).ok()?),
        argv0: launch.args.first()?.clone(),
        env: launch.env.iter().map(shared).collect(),
        stderr_is_file: (rustix::fs::fstat(stderr).ok())
            .is_some_and(|it| FileType::from_raw_mode(it.st_mode).is_file() && it.st_size == 0),
        is_recorded: context.recorder.is_some(),
        records_functions: context.recording.is_some(),
    })
}
