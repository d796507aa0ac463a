//! What all of a worker's runs share.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use async_lock::{Mutex, Semaphore};
use floodlit_proto::grpc::Target;
use floodlit_proto::grpc::fleet::Identity;
use floodlit_store::Blobs;

use crate::sandbox::{Container, Root, Sandbox, remove_tree};
use crate::scratch::create_private_folder;

pub struct Options {
    pub coordinator: Target,
    pub name: String,
    /// Beside `os` and `arch`.
    pub platform: BTreeMap<String, String>,
    pub slots: NonZeroUsize,
    pub work_dir: PathBuf,
    pub blobs_limit_bytes: u64,
    /// A program and its first arguments. Given a root and a number of slots as two more, it calls
    /// [`crate::sandbox::serve`].
    pub host_command: (PathBuf, Vec<OsString>),
}

pub(super) struct Resources {
    pub options: Options,
    pub blobs: Blobs,
    /// A test takes one, whichever run it belongs to.
    pub slots: Arc<Semaphore>,
    /// Held while fetching a large blob, so that two runs fetch it once.
    pub fetching: Mutex<()>,
    /// Runs that have had to give way in the container queue here for their next turn.
    pub turns: tokio::sync::Mutex<()>,
    /// Only a Windows worker announces this, since one on Linux is of no use without it.
    pub observes: bool,
    container: Option<Arc<Container>>,
    runs_folder: PathBuf,
    roots_made: AtomicU64,
}

impl Resources {
    /// Opens the work folder, and removes the runs that an earlier worker left there.
    pub fn open(options: Options, container: Option<Arc<Container>>) -> io::Result<Resources> {
        let blobs = Blobs::open(&options.work_dir.join("blobs"), options.blobs_limit_bytes)?;
        let runs_folder = fs::canonicalize(&options.work_dir)?.join("floodlit-runs");
        if runs_folder.exists() {
            remove_tree(&runs_folder)?;
        }
        create_private_folder(&runs_folder)?;
        let try_observing = || {
            let tried = crate::observe::Observers::default().try_out(&Arc::default());
            let warn = |cause: &String| {
                tracing::warn!(cause, "cannot observe; clients will send whole folders")
            };
            tried.inspect_err(warn).is_ok()
        };
        Ok(Resources {
            observes: cfg!(windows) && try_observing(),
            slots: Arc::new(Semaphore::new(options.slots.get())),
            options,
            blobs,
            runs_folder,
            roots_made: AtomicU64::new(0),
            fetching: Mutex::new(()),
            turns: tokio::sync::Mutex::new(()),
            container,
        })
    }

    pub fn new_sandbox(&self, identity: Identity) -> io::Result<Sandbox> {
        let number = self.roots_made.fetch_add(1, Ordering::Relaxed);
        // Someone may have emptied the work folder meanwhile.
        create_private_folder(&self.runs_folder)?;
        let folder = self.runs_folder.join(number.to_string());
        let root = Root::create_in(&folder, self.container.as_ref())?;
        let (program, arguments) = &self.options.host_command;
        let last = [root.path().into(), self.options.slots.to_string().into()];
        let command = [&[program.into()], &arguments[..], &last].concat();
        Ok(Sandbox::new(root, command, identity))
    }
}
