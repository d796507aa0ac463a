//! Platforms on which every program counts as a whole file.

use std::path::Path;
use std::sync::Arc;

use floodlit_store::{Allowance, Tables};

use super::Entered;

pub struct Copies;

impl Copies {
    pub fn new(_: Arc<Tables>) -> Copies {
        Copies
    }

    pub fn may_have(_: &Path) -> bool {
        false
    }
}

pub struct FunctionLog;

impl FunctionLog {
    pub fn new(_: &Arc<Copies>, _: Allowance) -> FunctionLog {
        FunctionLog
    }

    pub fn entered(&self) -> Vec<Entered> {
        Vec::new()
    }
}
