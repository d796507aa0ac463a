mod huge_pages;
mod parent;
mod shared_code;
mod tool;

use std::io;
use std::sync::Arc;

use crate::context::Context;
use crate::observe::LineRecorder;
use crate::on_demand::OnDemand;
use crate::process::{Child, Launch, Streams};
use huge_pages::Budget;
use parent::Parent;
use shared_code::SharedCode;
use tool::{Tool, describe};

const MOST_PARENTS: usize = 64;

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
        context: &Context,
        line_recorder: Option<&LineRecorder>,
        launch: &Launch,
        streams: &Streams,
        output_is_kept: bool,
    ) -> io::Result<Option<Child>> {
        let Some(tool) = describe(context, launch, output_is_kept) else {
            return Ok(None);
        };
        let make = || {
            Parent::start(
                &tool,
                &context.services,
                &self.shared_code,
                &self.huge_pages,
            )
            .ok()?
        };
        let Some(parent) = self.parents.get(&tool, make) else {
            return Ok(None);
        };
        if !parent.libraries_are_unchanged() {
            self.parents.discard(&tool);
            return Ok(None);
        }
        let child = parent
            .fork(context, line_recorder, launch, streams)
            .inspect_err(|_| self.parents.discard(&tool))?;
        context.used.lock().warm |= child.is_some();
        Ok(child)
    }
}
