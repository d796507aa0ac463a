//! The thread that runs a test's RUN lines, and picks the quickest allowed way for each command.

use std::fs::File;
use std::io;
use std::sync::Arc;

use crate::checker::TrustedFileChecks;
use crate::context::Context;
use crate::pipeline::{Pipeline, StartError};
use crate::process::{Launch, Streams};
use crate::warm::{WarmTools, WarmUse};

/// What the shortcuts keep from one test to the next.
pub struct Tools {
    pub warm: WarmTools,
    pub filechecks: TrustedFileChecks,
}

pub struct LineRunner {
    pub context: Arc<Context>,
    tools: Arc<Tools>,
    /// `None` on a thread that is not observed.
    warm_use: Option<WarmUse>,
}

impl LineRunner {
    /// Runs `work` and waits for it. It is observed if evidence is wanted or tools may start warm.
    pub fn run<T: Send + 'static>(
        context: &Arc<Context>,
        tools: &Arc<Tools>,
        work: impl FnOnce(&LineRunner) -> T + Send + 'static,
    ) -> io::Result<T> {
        let (services, warm) = (&context.services, &tools.warm);
        let mut runner = LineRunner {
            context: Arc::clone(context),
            tools: Arc::clone(tools),
            warm_use: None,
        };
        let may_warm = cfg!(target_os = "linux")
            && context.allowed.warm
            && services.observers.try_out(&services.files).is_ok();
        if context.recorder.is_none() && !may_warm {
            let _paused = warm.pause_if_written_by(&context.job);
            return Ok(work(&runner));
        }
        let observed = Arc::clone(&runner.warm_use.insert(warm.begin_use(context)).observed);
        context.tree.do_without_terminal();
        let ran = services.observers.run(&observed, move || {
            let result = work(&runner);
            let ended = runner.warm_use.iter().try_for_each(WarmUse::end);
            ended.map(|()| result)
        });
        // The attempt that follows an aborted one must meet none of its processes.
        ran.flatten().inspect_err(|_| context.tree.kill())
    }

    pub fn begin_line(&self, index: usize) {
        if let Some(warm_use) = &self.warm_use
            && let Some(recorder) = &warm_use.observed.line_recorder
        {
            recorder.begin_line(index);
        }
    }

    /// Call it before any file is opened for the pipeline.
    pub fn new_pipeline(&self) -> Pipeline<'_> {
        self.warm_use.iter().for_each(WarmUse::begin_pipeline);
        Pipeline::new(&self.context)
    }

    /// Starts a program, warm if it can.
    pub fn start(
        &self,
        pipeline: &mut Pipeline,
        launch: &Launch,
        streams: Streams,
    ) -> Result<(), StartError> {
        let started = match &self.warm_use {
            Some(warm_use) => self
                .tools
                .warm
                .start(&self.context, warm_use, launch, &streams),
            None => Ok(None),
        };
        match started.map_err(StartError::Fault)? {
            Some(child) => pipeline.add(child),
            None => pipeline.start(launch, streams)?,
        }
        Ok(())
    }

    /// Offers the last command to the in-process checker, which is right only where nothing but its
    /// plain exit status is used. Gives the input back if the command must be started as any other.
    pub fn check_in_process(
        &self,
        pipeline: &mut Pipeline,
        launch: &Launch,
        stdin: File,
    ) -> Option<File> {
        let filechecks = &self.tools.filechecks;
        let Some(check) = filechecks.prepare(&self.context, launch, pipeline.is_empty()) else {
            return Some(stdin);
        };
        pipeline.end_with_check(check, launch, stdin);
        None
    }
}
