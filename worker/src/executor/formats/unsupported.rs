//! Platforms on which no Python process can be observed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use floodlit_lit_compat::Pool;
use floodlit_lit_compat::format::Channel;

use crate::context::Services;
use crate::observe::ObservedWork;

pub enum Process {}

impl Process {
    pub fn start(_: &Pool, _: &Services) -> io::Result<Process> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn channel(&mut self) -> &mut Channel<File> {
        match *self {}
    }

    pub fn observe(&self, _: &Arc<ObservedWork>) -> io::Result<()> {
        match *self {}
    }

    pub fn stop_observing(&self) -> io::Result<()> {
        match *self {}
    }
}
