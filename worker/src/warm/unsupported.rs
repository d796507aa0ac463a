//! Platforms on which every tool starts afresh.

use std::io;
use std::sync::Arc;

use floodlit_proto::Job;

use crate::context::Context;
use crate::observe::ObservedWork;
use crate::process::{Child, Launch, Streams};

pub struct WarmTools;

pub struct WarmUse {
    pub observed: Arc<ObservedWork>,
}

impl WarmTools {
    pub fn new() -> WarmTools {
        WarmTools
    }

    pub fn start_over(&self) {}

    pub fn try_out(&self, _: &Context, _: &Launch) -> io::Result<()> {
        Err(io::Error::other("warm start needs Linux"))
    }

    pub fn pause_if_written_by(&self, _: &Job) -> Option<impl Sized> {
        None::<()>
    }

    pub fn begin_use(&self, context: &Context) -> WarmUse {
        let observed = ObservedWork::new(
            context.recorder.clone(),
            context.stop.clone(),
            Arc::clone(&context.leftovers),
            |_| {},
        );
        WarmUse { observed }
    }

    pub fn start(
        &self,
        _: &Context,
        _: &WarmUse,
        _: &Launch,
        _: &Streams,
    ) -> io::Result<Option<Child>> {
        Ok(None)
    }
}

impl WarmUse {
    pub fn begin_pipeline(&self) {}

    pub fn end(&self) -> io::Result<()> {
        Ok(())
    }
}
