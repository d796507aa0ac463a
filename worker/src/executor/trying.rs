//! Trying a shortcut on one program, with no test. Each error is the cause of its stepping aside.

use std::io;
use std::path::Path;
use std::sync::Arc;

use floodlit_proto::{Attempt, Job, Shortcuts};

use super::Executor;
use crate::context::Context;
use crate::functions::Copies;
use crate::process::Launch;
use crate::{Cancel, checker};

const LONGEST_TRY_SECONDS: u32 = 20;

impl Executor {
    /// Starts `program` as far as `main`, as a command of `job` would.
    pub fn try_warm_start(&self, job: &Job, program: &str) -> io::Result<()> {
        let (context, launch) = self.prepare_try(job, program)?;
        self.tools.warm.try_out(&context, &launch)
    }

    /// Whether the built-in checker would stand in for the FileCheck at `program`.
    pub fn try_checker(&self, job: &Job, program: &str) -> io::Result<()> {
        let (context, launch) = self.prepare_try(job, program)?;
        checker::examine(&context, &launch).map(drop)
    }

    /// Whether the file's functions are recorded, if they can be. Those of the system never are.
    pub fn may_record(path: &Path) -> bool {
        Copies::may_have(path)
    }

    fn prepare_try(&self, job: &Job, program: &str) -> io::Result<(Arc<Context>, Launch)> {
        let job = Arc::new(Job {
            timeout_seconds: LONGEST_TRY_SECONDS,
            ..job.clone()
        });
        let attempt = Attempt {
            shortcuts: Some(Shortcuts {
                warm: true,
                ..Shortcuts::default()
            }),
            ..Attempt::default()
        };
        let context = self.context(&job, &attempt, &Cancel::default(), None)?;
        let launch = Launch {
            program: program.to_owned(),
            args: vec![program.to_owned()],
            env: Arc::clone(&context.env),
            ..Launch::default()
        };
        Ok((context, launch))
    }
}
