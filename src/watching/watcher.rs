//! The thread that hears of changed files, and cancels a round for a save.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{iter, thread};

use notify::Event;

use super::outputs::Outputs;
use super::snapshot::{Change, Snapshot};
use super::{Phase, Saves, Scope};
use crate::Failure;

/// One save is several events, and "save all" several saves.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_BURST: Duration = Duration::from_millis(500);

/// Each of these says which files of its folder are watched.
const FOLDER_MARKS: [&str; 2] = [".gitignore", "CMakeCache.txt"];

pub struct Watcher {
    scope: Arc<Scope>,
    messages: Sender<Message>,
    inbox: Arc<Inbox>,
}

enum Message {
    Event(notify::Result<Event>),
    Phase(Phase),
    End,
}

struct Inbox {
    pending: Mutex<Pending>,
    has_mail: Condvar,
    /// It is set while there is something pending.
    stop: Arc<AtomicBool>,
}

#[derive(Default)]
struct Pending {
    saves: Saves,
    fault: Option<Failure>,
}

impl Watcher {
    pub fn start(scope: Scope, stop: Arc<AtomicBool>) -> Result<Watcher, Failure> {
        let inbox = Inbox {
            pending: Mutex::default(),
            has_mail: Condvar::new(),
            stop,
        };
        Watcher::with_inbox(Arc::new(scope), Arc::new(inbox))
    }

    fn with_inbox(scope: Arc<Scope>, inbox: Arc<Inbox>) -> Result<Watcher, Failure> {
        let (messages, received) = channel();
        let events = messages.clone();
        let system = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Every build and test opens files.
            if !event.as_ref().is_ok_and(|it| it.kind.is_access()) {
                let _ended = events.send(Message::Event(event));
            }
        });
        let system = system.map_err(|error| {
            Failure::unfinished(format!(
                "cannot watch files: {error}\nhint: end other programs that watch files, or on \
                 Linux raise the limit, as with `sudo sysctl fs.inotify.max_user_instances=1024`"
            ))
        })?;
        let mut listener = Listener {
            snapshot: Snapshot::take(Arc::clone(&scope), system)?,
            outputs: Outputs::default(),
            scope: Arc::clone(&scope),
            inbox: Arc::clone(&inbox),
        };
        let thread = thread::Builder::new().spawn(move || listener.listen(&received));
        thread.map_err(|error| Failure::unfinished(format!("cannot start a thread: {error}")))?;
        Ok(Watcher {
            scope,
            messages,
            inbox,
        })
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The old scope is watched until the new one is, so no save is lost.
    pub fn move_to(&mut self, scope: Scope) -> Result<(), Failure> {
        *self = Watcher::with_inbox(Arc::new(scope), Arc::clone(&self.inbox))?;
        Ok(())
    }

    pub fn enter(&self, phase: Phase) {
        let _ended = self.messages.send(Message::Phase(phase));
    }

    pub fn has_saves(&self) -> bool {
        !self.inbox.lock().saves.files.is_empty()
    }

    /// Waits for a save, and clears the flag that it has set.
    pub fn next_saves(&self) -> Result<Saves, Failure> {
        let is_empty = |it: &mut Pending| it.saves.files.is_empty() && it.fault.is_none();
        let pending = self.inbox.has_mail.wait_while(self.inbox.lock(), is_empty);
        let mut pending = pending.unwrap_or_else(PoisonError::into_inner);
        self.inbox.stop.store(false, SeqCst);
        let Pending { saves, fault } = std::mem::take(&mut *pending);
        fault.map_or(Ok(saves), Err)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ended = self.messages.send(Message::End);
    }
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn deliver(&self, add: impl FnOnce(&mut Pending)) {
        let mut pending = self.lock();
        add(&mut pending);
        self.stop.store(true, SeqCst);
        self.has_mail.notify_one();
    }
}

struct Listener {
    scope: Arc<Scope>,
    snapshot: Snapshot,
    outputs: Outputs,
    inbox: Arc<Inbox>,
}

impl Listener {
    fn listen(&mut self, messages: &Receiver<Message>) {
        let mut has_ended = false;
        while !has_ended && let Ok(first) = messages.recv() {
            let began = Instant::now();
            let next =
                || (began.elapsed() < LONGEST_BURST).then(|| messages.recv_timeout(QUIET).ok())?;
            let mut paths = BTreeSet::new();
            for message in iter::once(first).chain(iter::from_fn(next)) {
                match message {
                    Message::Event(Ok(event)) if !event.need_rescan() => {
                        paths.extend(event.paths.into_iter().map(place_to_look));
                    }
                    // Events were lost.
                    Message::Event(_) => paths.extend(self.scope.roots.iter().cloned()),
                    Message::Phase(phase) => self.outputs.enter(phase),
                    Message::End => has_ended = true,
                }
            }
            match self.saves_among(paths) {
                Ok(saves) if saves.files.is_empty() => {}
                Ok(saves) => self.inbox.deliver(|it| it.saves.add(saves)),
                Err(fault) => return self.inbox.deliver(|it| it.fault = Some(fault)),
            }
            self.outputs.settle();
        }
    }

    fn saves_among(&mut self, paths: BTreeSet<PathBuf>) -> Result<Saves, Failure> {
        let mut saves = Saves::default();
        for (file, change) in self.snapshot.refresh(paths)? {
            if self.outputs.is_save(&file, change, &self.scope) {
                (saves.came_or_went).extend((change != Change::Edited).then(|| file.clone()));
                saves.files.insert(file);
            }
        }
        Ok(saves)
    }
}

fn place_to_look(mut path: PathBuf) -> PathBuf {
    if FOLDER_MARKS.iter().any(|it| path.ends_with(it)) {
        path.pop();
    }
    path
}
