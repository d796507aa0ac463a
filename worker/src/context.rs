//! What the commands of one try at a test share.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_lock::Semaphore;
use floodlit_inputs::Evidence;
use floodlit_proto::{Job, Shortcuts, text};
use floodlit_store::{Allowance, Files};
use parking_lot::Mutex;

use crate::functions::Copies;
use crate::observe::{ObservedWork, Observers, Recorder, unobserved};
use crate::process::{CleanupProcess, Env, ProcessTree};
use crate::scratch::{Leftovers, Scratch};
use crate::stop::Stop;

/// What lasts from one test to the next. Its parts are dropped in this order.
pub struct Services {
    pub files: Arc<Files>,
    /// An attempt takes one, and its RUN lines may take more that are idle.
    pub slots: Semaphore,
    pub observers: Observers,
    pub copies: Arc<Copies>,
    pub scratch: Scratch,
    pub cleanup: Arc<CleanupProcess>,
}

pub struct Context {
    pub services: Arc<Services>,
    pub job: Arc<Job>,
    /// The job's environment, with the attempt's temporary folder.
    pub env: Arc<Env>,
    pub allowed: Shortcuts,
    pub used: Mutex<Shortcuts>,
    pub recorder: Option<Arc<Recorder>>,
    /// `None` if no functions are recorded.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub recording: Option<Allowance>,
    pub leftovers: Arc<Leftovers>,
    pub stop: Stop,
    pub tree: Arc<ProcessTree>,
    /// Pipes that a process left running still holds. Closing them might kill it before its time.
    pub held_pipes: Mutex<Vec<File>>,
}

impl Context {
    /// For a script that is a part of this try. Its job's environment is complete.
    pub fn for_script(&self, job: Job) -> Arc<Context> {
        Arc::new(Context {
            services: Arc::clone(&self.services),
            env: Arc::new(job.env.clone()),
            job: Arc::new(job),
            allowed: self.allowed,
            used: Mutex::new(*self.used.lock()),
            recorder: self.recorder.clone(),
            recording: self.recording,
            leftovers: Arc::clone(&self.leftovers),
            stop: self.stop.clone(),
            tree: Arc::clone(&self.tree),
            held_pipes: Mutex::default(),
        })
    }

    /// Takes over what such a script has left, once it has ended.
    pub fn absorb(&self, script: &Context) {
        *self.used.lock() = *script.used.lock();
        (self.held_pipes.lock()).append(&mut script.held_pipes.lock());
    }

    /// For the files that lit's shell makes for a command. There, a random name is no input.
    pub fn temporary_folder(&self) -> PathBuf {
        let folder = self.env.get("TMP").filter(|_| !self.job.preserve_tmp);
        folder.map_or_else(std::env::temp_dir, |it| text::to_path(it))
    }

    /// Whether a process may be running outside the try's groups.
    pub fn may_have_left_group(&self) -> bool {
        !self.held_pipes.lock().is_empty()
            || (self.recorder.as_ref()).is_some_and(|it| it.saw_detaching())
    }
}

impl Services {
    /// Observes work that is done once, and counts for each test that relies on it.
    pub fn record<T: Send + 'static>(
        &self,
        own_folders: Vec<PathBuf>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<(T, Arc<Evidence>)> {
        let recorder = self.recorder(own_folders)?;
        let result = self
            .observers
            .run(&ObservedWork::apart(Some(Arc::clone(&recorder))), work)?;
        Ok((result, finish_unobserved(recorder)?))
    }

    /// A recorder for such work. Its own looks at files must not count for the calling test.
    pub fn recorder(&self, own_folders: Vec<PathBuf>) -> io::Result<Arc<Recorder>> {
        let files = Arc::clone(&self.files);
        unobserved(move || Recorder::new(files, None, own_folders))
    }
}

/// Finishes a recording without it counting for the test whose thread this is.
pub fn finish_unobserved(recorder: Arc<Recorder>) -> io::Result<Arc<Evidence>> {
    unobserved(move || Arc::new(recorder.finish(None)))
}
