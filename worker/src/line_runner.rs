//! The thread that runs a test's RUN lines, and picks the quickest allowed way for each command.

use std::fs::File;
use std::io;
use std::sync::Arc;

use crate::checker::TrustedFileChecks;
use crate::context::Context;
use crate::observe::LineRecorder;
use crate::pipeline::{Pipeline, StartError};
use crate::process::{Launch, Streams};
use crate::warm::WarmTools;

/// What the shortcuts keep from one test to the next.
pub struct Tools {
    pub warm: WarmTools,
    pub filechecks: TrustedFileChecks,
}

pub struct LineRunner {
    pub context: Arc<Context>,
    pub line_recorder: Option<LineRecorder>,
    tools: Arc<Tools>,
}

impl LineRunner {
    /// Runs `work` and waits for it, on an observed thread if the attempt is observed.
    pub fn run<T: Send + 'static>(
        context: &Arc<Context>,
        tools: &Arc<Tools>,
        work: impl FnOnce(&LineRunner) -> T + Send + 'static,
    ) -> io::Result<T> {
        let runner = LineRunner {
            context: Arc::clone(context),
            line_recorder: context.recorder.clone().map(LineRecorder::new),
            tools: Arc::clone(tools),
        };
        match runner.line_recorder.clone() {
            Some(recorder) => context
                .services
                .observers
                .run(recorder, move || work(&runner)),
            None => Ok(work(&runner)),
        }
    }

    /// Starts a program, warm if it can. Kept output may be compared with a later command's.
    pub fn start(
        &self,
        pipeline: &mut Pipeline,
        launch: &Launch,
        streams: Streams,
        output_is_kept: bool,
    ) -> Result<(), StartError> {
        let (warm, recorder) = (&self.tools.warm, self.line_recorder.as_ref());
        let started = warm.start(&self.context, recorder, launch, &streams, output_is_kept);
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
