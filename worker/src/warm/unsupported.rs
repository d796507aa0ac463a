//! Platforms on which every tool starts afresh.

use std::io;

use crate::context::Lane;
use crate::process::{Child, Launch, Streams};

pub struct WarmTools;

impl WarmTools {
    pub fn new() -> WarmTools {
        WarmTools
    }

    pub fn start_over(&self) {}

    pub fn start(&self, _: &Lane, _: &Launch, _: &Streams, _: bool) -> io::Result<Option<Child>> {
        Ok(None)
    }
}
