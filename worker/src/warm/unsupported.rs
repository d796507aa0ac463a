//! Platforms on which every tool starts afresh.

use std::io;

use crate::context::Context;
use crate::observe::LineRecorder;
use crate::process::{Child, Launch, Streams};

pub struct WarmTools;

impl WarmTools {
    pub fn new() -> WarmTools {
        WarmTools
    }

    pub fn start_over(&self) {}

    pub fn start(
        &self,
        _: &Context,
        _: Option<&LineRecorder>,
        _: &Launch,
        _: &Streams,
        _: bool,
    ) -> io::Result<Option<Child>> {
        Ok(None)
    }
}
