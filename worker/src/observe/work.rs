//! What an observer needs to know about the work whose calls it answers.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::recorder::{Access, LineRecorder, Recorder, is_virtual};
use crate::functions::FunctionLog;
use crate::scratch::Leftovers;
use crate::stop::Stop;

/// The RUN lines that one thread runs, or work that is done on behalf of many tests.
pub struct ObservedWork {
    /// `None` if no evidence is wanted.
    pub line_recorder: Option<LineRecorder>,
    /// It is aborted when being observed may change what a program sees.
    pub stop: Stop,
    pub leftovers: Arc<Leftovers>,
    /// It is called with each path that is about to be changed, while the caller waits.
    pub(super) before_write: Box<dyn Fn(&Path) + Send + Sync>,
    /// Whether a process has a signal handler after which interrupted calls fail with EINTR.
    pub(super) has_interrupting_handler: AtomicBool,
}

impl ObservedWork {
    pub fn new(
        recorder: Option<Arc<Recorder>>,
        stop: Stop,
        leftovers: Arc<Leftovers>,
        before_write: impl Fn(&Path) + Send + Sync + 'static,
    ) -> Arc<ObservedWork> {
        Arc::new(ObservedWork {
            line_recorder: recorder.map(LineRecorder::new),
            stop,
            leftovers,
            before_write: Box::new(before_write),
            has_interrupting_handler: AtomicBool::new(false),
        })
    }

    /// For work that belongs to no test.
    pub fn apart(recorder: Option<Arc<Recorder>>) -> Arc<ObservedWork> {
        ObservedWork::new(
            recorder,
            Stop::new(Default::default(), 0),
            Arc::default(),
            |_| {},
        )
    }

    /// Keeps track of what a later attempt would trip over. Call it before the access.
    pub(super) fn note_write(&self, path: &Path, access: Access) {
        use Access::{Alter, Append, Make, Overwrite, Update};
        if matches!(access, Alter | Overwrite | Update) && !is_virtual(path) {
            self.leftovers.note_change(path);
        }
        if matches!(access, Make | Overwrite | Update | Append) {
            self.leftovers.note(path, access == Append);
        }
    }

    pub fn function_log(&self) -> Option<&FunctionLog> {
        self.recorder()?.function_log.as_ref()
    }

    pub fn recorder(&self) -> Option<&Recorder> {
        self.line_recorder.as_ref().map(|it| &*it.recorder)
    }
}
