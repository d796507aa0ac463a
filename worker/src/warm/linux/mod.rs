//! A `trial` shows that a `tool` can be warmed. Each of its `layouts` then gets a `parent`, which is
//! ended again when the tool's files change, or before one of the `writers` meets its program.

mod layouts;
mod parent;
mod process;
mod shared_code;
mod tool;
mod trial;
mod writers;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use floodlit_proto::Job;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Context;
use crate::huge_pages::Budget;
use crate::observe::{ObservedWork, Observer};
use crate::on_demand::OnDemand;
use crate::process::{Child, Launch, Streams, empty_input};
use layouts::Layouts;
use parent::Parent;
use shared_code::SharedCode;
use tool::{Tool, describe};
use trial::Trial;
use writers::{file_name, may_write_a_tool};

const MOST_PARENTS: usize = 64;
const MOST_TRIALS: usize = 1024;

/// A device and an inode.
type FileId = (u64, u64);

pub struct WarmTools {
    parents: Arc<Parents>,
    /// A tool's parents share its trial.
    trials: Mutex<FxHashMap<Tool, Arc<Trial>>>,
    /// The file names of the programs that have had a parent.
    names: Mutex<FxHashSet<String>>,
    /// No parent is kept while an attempt holds a clone of this.
    pause: Arc<()>,
    huge_pages: Arc<Budget>,
    shared_code: SharedCode,
}

struct Parents {
    by_layout: OnDemand<(Tool, u32), Parent>,
    /// The programs that a parent was wanted for, each with whether a test has written to it.
    is_written: Mutex<FxHashMap<FileId, bool>>,
}

/// What the lines that one thread runs have done with warm tools.
pub struct WarmUse {
    pub observed: Arc<ObservedWork>,
    /// Whether a file has been written since the current pipeline began.
    wrote: Arc<AtomicBool>,
    layouts: Mutex<Layouts>,
    /// Those of the parents that it has used.
    observers: Mutex<Vec<Arc<Observer>>>,
}

impl WarmTools {
    pub fn new() -> WarmTools {
        WarmTools {
            parents: Arc::new(Parents {
                by_layout: OnDemand::new(MOST_PARENTS),
                is_written: Mutex::default(),
            }),
            trials: Mutex::default(),
            names: Mutex::default(),
            pause: Arc::default(),
            huge_pages: Arc::new(Budget::for_huge_pages()),
            shared_code: SharedCode::default(),
        }
    }

    pub fn start_over(&self) {
        self.trials.lock().clear();
        self.parents.by_layout.discard_all();
    }

    /// Makes a parent for the command, and ends it again.
    pub fn try_out(&self, context: &Context, launch: &Launch) -> io::Result<()> {
        let refuse = |cause| io::Error::other::<&str>(cause);
        let tool = describe(context, launch, &empty_input()?);
        let tool = tool.ok_or_else(|| refuse("a variable such as LD_PRELOAD is set"))?;
        let parent = self.start_parent(context, &tool)?;
        parent
            .map(drop)
            .ok_or_else(|| refuse("one of its files has only just changed"))
    }

    /// For an attempt that is not observed. Until the result is dropped, no parent is in its way.
    pub fn pause_if_written_by(&self, job: &Job) -> Option<impl Sized> {
        let names = self.names.lock().clone();
        if !names.is_empty() && !may_write_a_tool(job, |name| names.contains(name)) {
            return None;
        }
        let paused = Arc::clone(&self.pause);
        self.parents.by_layout.discard_made(|_| true);
        Some(paused)
    }

    pub fn begin_use(&self, context: &Context) -> WarmUse {
        let wrote = Arc::<AtomicBool>::default();
        let (parents, flag) = (Arc::downgrade(&self.parents), Arc::clone(&wrote));
        let before_write = move |path: &Path| {
            if path != Path::new("/dev/null")
                && let Some(parents) = parents.upgrade()
            {
                flag.store(true, SeqCst);
                parents.end_those_of(path);
            }
        };
        WarmUse {
            observed: ObservedWork::new(
                context.recorder.clone(),
                context.stop.clone(),
                Arc::clone(&context.leftovers),
                before_write,
            ),
            wrote,
            layouts: Mutex::default(),
            observers: Mutex::default(),
        }
    }

    /// `None` when the program must start afresh. An error is a fault of ours.
    pub fn start(
        &self,
        context: &Context,
        warm_use: &WarmUse,
        launch: &Launch,
        streams: &Streams,
    ) -> io::Result<Option<Child>> {
        let layout = warm_use.layouts.lock().next_for(&launch.program);
        let Some(key) = describe(context, launch, &streams.stderr).zip(layout) else {
            return Ok(None);
        };
        let Some(parent) = self.parent(context, &key) else {
            return Ok(None);
        };
        let observer = Arc::clone(&parent.observer);
        let forked = parent.fork(context, &warm_use.observed, launch, streams);
        let child = forked.inspect_err(|_| self.parents.by_layout.discard(&key))?;
        if child.is_some() {
            context.used.lock().warm = true;
            warm_use.layouts.lock().take(&launch.program, key.1);
            let mut observers = warm_use.observers.lock();
            if !observers.iter().any(|it| Arc::ptr_eq(it, &observer)) {
                observers.push(observer);
            }
        }
        Ok(child)
    }

    fn parent(&self, context: &Context, key: &(Tool, u32)) -> Option<Arc<Parent>> {
        let (tool, parents) = (&key.0, &self.parents);
        let id = (tool.stamp.device, tool.stamp.inode);
        let is_barred = || {
            Arc::strong_count(&self.pause) > 1 || *parents.is_written.lock().entry(id).or_default()
        };
        if is_barred() {
            return None;
        }
        // After the trial, a further parent costs no more than the fresh start that it saves.
        if self.trials.lock().contains_key(tool) {
            parents.by_layout.make_on_next_use(key);
        }
        let mut may_work_later = false;
        let make = || {
            let made = self.start_parent(context, tool);
            may_work_later = matches!(made, Ok(None)) || context.stop.is_due();
            made.inspect_err(|cause| tracing::debug!("{} starts afresh: {cause}", tool.program))
                .ok()?
        };
        let parent = parents.by_layout.get(key, make);
        // A pause or a write may have begun while the parent was starting.
        if may_work_later
            || parent
                .as_ref()
                .is_some_and(|it| is_barred() || !it.trial.is_current())
        {
            parents.by_layout.discard(key);
            return None;
        }
        parent
    }

    /// `None` if one of the tool's files has only just changed.
    fn start_parent(&self, context: &Context, tool: &Tool) -> io::Result<Option<Parent>> {
        let known = self.trials.lock().get(tool).cloned();
        let trial = match known.filter(|trial| trial.is_current()) {
            Some(trial) => trial,
            None => {
                self.trials.lock().remove(tool);
                Arc::new(Trial::run(tool, context)?)
            }
        };
        if !trial.is_current() {
            return Ok(None);
        }
        let parent = Parent::start(tool, &trial, context, &self.shared_code, &self.huge_pages)?;
        self.names
            .lock()
            .insert(file_name(&tool.program).to_owned());
        let mut trials = self.trials.lock();
        if trials.len() >= MOST_TRIALS {
            trials.clear();
        }
        trials.insert(tool.clone(), trial);
        Ok(Some(parent))
    }
}

impl Parents {
    /// A parent keeps its program's file busy. So a file that a test writes gets none from then on.
    fn end_those_of(&self, written: &Path) {
        let Ok(found) = written.metadata() else {
            return;
        };
        let id = (found.dev(), found.ino());
        let was_wanted = self.is_written.lock().get_mut(&id).map(|it| *it = true);
        if was_wanted.is_some() {
            self.by_layout
                .discard_made(|(tool, _)| (tool.stamp.device, tool.stamp.inode) == id);
        }
    }
}

impl WarmUse {
    pub fn begin_pipeline(&self) {
        self.layouts
            .lock()
            .begin_pipeline(self.wrote.swap(false, SeqCst));
    }

    /// Only after this is it known whether a call of a warm tool was interrupted.
    pub fn end(&self) -> io::Result<()> {
        self.observers
            .lock()
            .drain(..)
            .try_for_each(|observer| observer.catch_up())
    }
}
