mod huge_pages;
mod parent;
mod shared_code;

use std::fs;
use std::io;
use std::sync::Arc;

use floodlit_proto::{TEMPORARY_FOLDER_VARIABLES, text};
use floodlit_store::Stamp;

use crate::context::Lane;
use crate::on_demand::OnDemand;
use crate::process::{Child, Env, Launch, Streams};
use huge_pages::Budget;
use parent::Parent;
use shared_code::SharedCode;

pub const MOST_PARENTS: usize = 64;

/// These change how a program is loaded, or name files after its process.
const UNSAFE_VARIABLES: [&str; 5] = [
    "LD_AUDIT",
    "LD_BIND_NOW",
    "LD_DEBUG",
    "LD_PRELOAD",
    "LLVM_PROFILE_FILE",
];

/// The runner sets these for each test. A parent serves any values of them.
fn is_per_test(name: &str) -> bool {
    TEMPORARY_FOLDER_VARIABLES.contains(&name)
        || matches!(name, "LIT_CURRENT_TESTCASE" | "PWD" | "OLDPWD")
}

/// All that a program can have seen before `main`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tool {
    program: String,
    stamp: Stamp,
    argv0: String,
    /// With the per-test values left empty.
    env: Env,
    layout: u32,
    observed: bool,
}

pub struct WarmTools {
    parents: OnDemand<Tool, Parent>,
    huge_pages: Arc<Budget>,
    shared_code: SharedCode,
}

impl WarmTools {
    pub fn new() -> WarmTools {
        WarmTools {
            parents: OnDemand::new(MOST_PARENTS),
            huge_pages: Arc::new(Budget::of_this_machine()),
            shared_code: SharedCode::default(),
        }
    }

    pub fn start_over(&self) {
        self.parents.discard_all();
    }

    /// `None` when the program must start afresh. An error is a fault of ours.
    pub fn start(
        &self,
        lane: &Lane,
        launch: &Launch,
        streams: &Streams,
        output_is_kept: bool,
    ) -> io::Result<Option<Child>> {
        let context = &lane.context;
        let Some(tool) = describe(lane, launch, output_is_kept) else {
            return Ok(None);
        };
        let make = || Parent::start(&tool, &context.services, self).ok()?;
        let Some(parent) = self.parents.get(&tool, make) else {
            return Ok(None);
        };
        if !parent.libraries_are_unchanged() {
            self.parents.discard(&tool);
            return Ok(None);
        }
        let child = parent
            .fork(lane, launch, streams)
            .inspect_err(|_| self.parents.discard(&tool))?;
        context.used.lock().warm |= child.is_some();
        Ok(child)
    }
}

fn describe(lane: &Lane, launch: &Launch, output_is_kept: bool) -> Option<Tool> {
    let context = &lane.context;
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
        layout: context.layouts.choose(&launch.program, output_is_kept)?,
        observed: lane.tap.is_some(),
    })
}
