//! What the commands of one try at a test share.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use floodlit_proto::{Job, Observation, Shortcuts};
use floodlit_store::Files;

use crate::checker::Checkers;
use crate::observe::{Observers, Recorder, Tap, unobserved};
use crate::process::{Env, Janitor, Tree};
use crate::scratch::Scratch;
use crate::stop::Stop;
use crate::sync::{Lock, Slots};
use crate::warm::{Layouts, WarmTools};

/// What lasts from one test to the next. Its parts are dropped in this order.
pub struct Services {
    pub files: Arc<Files>,
    pub slots: Arc<Slots>,
    pub warm: WarmTools,
    pub checkers: Checkers,
    pub observers: Observers,
    pub scratch: Scratch,
    pub janitor: Arc<Janitor>,
}

pub struct Context {
    pub services: Arc<Services>,
    pub job: Arc<Job>,
    /// The job's environment, with the attempt's temporary folder.
    pub env: Arc<Env>,
    pub allowed: Shortcuts,
    pub used: Lock<Shortcuts>,
    pub recorder: Option<Arc<Recorder>>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub layouts: Layouts,
    pub stop: Stop,
    pub tree: Tree,
    /// Pipes that a process left behind still holds. Closing them might kill it before its time.
    pub held_pipes: Lock<Vec<File>>,
}

/// A thread that runs a test's lines, one after another.
pub struct Lane {
    pub context: Arc<Context>,
    pub tap: Option<Tap>,
}

impl Context {
    /// Runs `work` and waits for it, on an observed thread if this attempt is observed.
    pub fn on_lane<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Lane) -> T + Send + 'static,
    ) -> io::Result<T> {
        let lane = Lane {
            context: Arc::clone(self),
            tap: self.recorder.clone().map(Tap::new),
        };
        match lane.tap.clone() {
            Some(tap) => self.services.observers.run(tap, move || work(&lane)),
            None => Ok(work(&lane)),
        }
    }
}

impl Services {
    /// Observes work that is done once, and charged to each test that relies on it.
    pub fn record<T: Send + 'static>(
        &self,
        own_folders: Vec<PathBuf>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<(T, Arc<Observation>)> {
        let recorder = self.recorder(own_folders)?;
        let result = self.observers.run(Tap::new(Arc::clone(&recorder)), work)?;
        Ok((result, finish_aside(recorder)?))
    }

    /// A recorder for such work. Its own looks at files must not count for the calling test.
    pub fn recorder(&self, own_folders: Vec<PathBuf>) -> io::Result<Arc<Recorder>> {
        let files = Arc::clone(&self.files);
        unobserved(move || Recorder::new(files, None, own_folders))
    }
}

/// Finishes a recording without it counting for the test whose thread this is.
pub fn finish_aside(recorder: Arc<Recorder>) -> io::Result<Arc<Observation>> {
    unobserved(move || Arc::new(recorder.finish()))
}
