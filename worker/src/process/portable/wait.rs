//! Waits for children and their output, with a thread for each.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Instant;

use super::ProcessTree;
use crate::process::{Drain, GRACE, KILLED, Status, TICK};
use crate::stop::Stop;

const PIECE_BYTES: usize = 64 * 1024;
/// Past this, a writer that is faster than its sink is held up.
const PIECES_IN_FLIGHT: usize = 16;

/// A call that returns when the command has ended.
pub struct Child(Box<dyn FnOnce() -> io::Result<Status> + Send>);

impl Child {
    pub(super) fn new(wait: impl FnOnce() -> io::Result<Status> + Send + 'static) -> Child {
        Child(Box::new(wait))
    }

    /// Work that stands in for a process, done once it is waited for. `None` from it is a fault of
    /// ours.
    pub fn of_thread(work: impl FnOnce() -> Option<Status> + Send + 'static) -> io::Result<Child> {
        let work = crate::observe::as_this_thread(work);
        Ok(Child::new(move || {
            let status = catch_unwind(AssertUnwindSafe(work)).ok().flatten();
            status.ok_or_else(|| io::Error::other("a builtin ended without a status"))
        }))
    }
}

enum Event {
    Ended(usize, io::Result<Status>),
    /// Empty at the pipe's end.
    Output(usize, io::Result<Vec<u8>>),
}

/// Gives each child's status. When `stop` says so, kills the tree first. A drain that is still open
/// afterwards is held by a process that was left behind.
pub fn wait_all(
    children: Vec<Child>,
    drains: &mut [Drain],
    stop: &Stop,
    tree: &ProcessTree,
) -> io::Result<Vec<Status>> {
    let (sender, events) = mpsc::sync_channel(PIECES_IN_FLIGHT);
    let mut statuses = vec![None; children.len()];
    for (index, Child(wait)) in children.into_iter().enumerate() {
        let sender = sender.clone();
        thread::Builder::new().spawn(move || sender.send(Event::Ended(index, wait())).ok())?;
    }
    // A reader goes on for as long as its sender is kept here.
    let mut readers: Vec<Option<mpsc::Sender<()>>> = vec![None; drains.len()];
    let mut give_up_at = None;
    let mut killed = false;
    loop {
        for (index, drain) in drains.iter().enumerate() {
            if let Some(source) = &drain.source
                && readers[index].is_none()
                && drain.is_due(drains, &statuses)
            {
                readers[index] = Some(read_aside(index, source.try_clone()?, sender.clone())?);
            }
        }
        let is_running = statuses.contains(&None);
        let mut open = drains.iter().filter(|it| it.source.is_some()).peekable();
        if (!is_running && open.peek().is_none())
            || give_up_at.is_some_and(|time| Instant::now() >= time)
        {
            break;
        }
        if !killed && stop.is_due() {
            tree.kill_for(stop);
            killed = true;
        }
        if killed || !(is_running || open.any(Drain::is_waited_for)) {
            give_up_at.get_or_insert_with(|| Instant::now() + GRACE);
        }
        match events.recv_timeout(TICK) {
            Ok(Event::Ended(index, status)) => {
                statuses[index] = Some(status?);
                tree.forget_finished();
            }
            Ok(Event::Output(index, bytes)) => {
                let (drain, bytes) = (&mut drains[index], bytes?);
                if drain.source.is_some() && (bytes.is_empty() || !drain.sink.accept(&bytes)?) {
                    (drain.source, readers[index]) = (None, None);
                }
            }
            Err(_) => tree.forget_finished(),
        }
    }
    Ok(statuses.into_iter().map(|s| s.unwrap_or(KILLED)).collect())
}

fn read_aside(
    index: usize,
    mut source: File,
    events: SyncSender<Event>,
) -> io::Result<mpsc::Sender<()>> {
    let (keeper, wanted) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; PIECE_BYTES];
        while wanted.try_recv() == Err(mpsc::TryRecvError::Empty) {
            let piece = match source.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.map(|length| buffer[..length].to_vec()),
            };
            let is_last = !piece.as_ref().is_ok_and(|piece| !piece.is_empty());
            if events.send(Event::Output(index, piece)).is_err() || is_last {
                break;
            }
        }
    })?;
    Ok(keeper)
}
