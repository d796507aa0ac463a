//! Waits for children and their output in one `poll`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions};

use super::{Group, ProcessTree, pipe, spawn_with};
use crate::process::{Drain, GRACE, KILLED, Launch, Status, Streams, TICK};
use crate::stop::Stop;

/// Enough reads to empty the largest pipe that a process may make.
const MOST_LAST_READS: u32 = 20;

const ABORTED: Status = -(libc::SIGABRT as Status);

type Collect = Box<dyn FnMut(&File) -> io::Result<Status> + Send>;

/// Something that makes a descriptor readable when it ends.
pub struct Child {
    ended: File,
    collect: Collect,
}

impl Child {
    /// `collect` is called when `ended` is readable, and gives a status as `waitpid` does.
    pub fn new(
        ended: OwnedFd,
        mut collect: impl FnMut(&File) -> io::Result<i32> + Send + 'static,
    ) -> Child {
        Child {
            ended: ended.into(),
            collect: Box::new(move |ended| collect(ended).map(from_wait_status)),
        }
    }

    fn of_process(pid: Pid, pidfd: Option<OwnedFd>) -> io::Result<Child> {
        match pidfd {
            Some(pidfd) => Ok(Child::new(pidfd, move |_| reap(pid))),
            None => Child::of_thread(move || reap(pid).ok().map(from_wait_status)),
        }
    }

    /// Work that stands in for a process. `None` from it is a fault of ours.
    pub fn of_thread(work: impl FnOnce() -> Option<Status> + Send + 'static) -> io::Result<Child> {
        let (ended, mut writer) = pipe()?;
        thread::Builder::new()
            .spawn(move || work().map(|status| writer.write_all(&status.to_ne_bytes())))?;
        let collect = Box::new(|mut ended: &File| {
            let mut status = [0; 8];
            ended.read_exact(&mut status)?;
            Ok(Status::from_ne_bytes(status))
        });
        Ok(Child { ended, collect })
    }
}

pub fn spawn(launch: &Launch, streams: Streams, tree: &ProcessTree) -> io::Result<Child> {
    let descriptors = [&streams.stdin, &streams.stdout, &streams.stderr].map(AsFd::as_fd);
    let group = tree.group()?.map_or(Group::Ours, Group::Existing);
    let (pid, pidfd) = spawn_with(launch, &descriptors, group)?;
    tree.add(pid);
    Child::of_process(pid, pidfd)
}

fn reap(pid: Pid) -> io::Result<i32> {
    let waited = retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()))?;
    Ok(waited.ok_or(Errno::CHILD)?.1.as_raw())
}

fn from_wait_status(raw: i32) -> Status {
    let status = ExitStatus::from_raw(raw);
    let signal = status.signal().unwrap_or_default();
    status.code().unwrap_or(-signal).into()
}

#[derive(Clone, Copy)]
enum Event {
    Ended(usize),
    Output(usize),
}

/// Gives each child's status. When `stop` says so, kills the tree first. A drain that is still open
/// afterwards is held by a process that was left behind.
pub fn wait_all(
    mut children: Vec<Child>,
    drains: &mut [Drain],
    stop: &Stop,
    tree: &ProcessTree,
) -> io::Result<Vec<Status>> {
    let mut statuses = vec![None; children.len()];
    let mut give_up_at = None;
    let mut last_reads = 0;
    loop {
        let running = (0..children.len()).filter(|&index| statuses[index].is_none());
        let due = (0..drains.len()).filter(|&index| drains[index].is_due(drains, &statuses));
        let events: Vec<_> = due
            .map(Event::Output)
            .chain(running.map(Event::Ended))
            .collect();
        if events.is_empty() || give_up_at.is_some_and(|time| Instant::now() >= time) {
            break;
        }
        if give_up_at.is_none() && stop.is_due() {
            tree.kill_for(stop);
            give_up_at = Some(Instant::now() + GRACE);
        }
        let is_waiting = statuses.contains(&None) || drains.iter().any(Drain::is_waited_for);
        let descriptors = events.iter().filter_map(|event| match *event {
            Event::Ended(index) => Some(children[index].ended.as_fd()),
            Event::Output(index) => drains[index].source.as_ref().map(AsFd::as_fd),
        });
        let ready = readable(descriptors, if is_waiting { TICK } else { Duration::ZERO })?;
        last_reads += u32::from(!is_waiting);
        if !ready.contains(&true) || last_reads > MOST_LAST_READS {
            tree.forget_finished();
            if !is_waiting {
                break;
            }
        }
        for (event, _) in events.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            match event {
                Event::Ended(index) => {
                    let Child { ended, collect } = &mut children[index];
                    let status = collect(ended)?;
                    // A command that was asked for its stack counts as killed, as it is under lit.
                    let was_asked = status == ABORTED && stop.timed_out();
                    statuses[index] = Some(if was_asked { KILLED } else { status });
                    tree.forget_finished();
                }
                Event::Output(index) => read_once(&mut drains[index])?,
            }
        }
    }
    Ok(statuses.into_iter().map(|s| s.unwrap_or(KILLED)).collect())
}

fn readable<'a>(
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
    patience: Duration,
) -> io::Result<Vec<bool>> {
    let watch = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
    let mut watched: Vec<_> = descriptors.map(watch).collect();
    let patience = Timespec::try_from(patience).map_err(io::Error::other)?;
    retry_on_intr(|| rustix::event::poll(&mut watched, Some(&patience)))?;
    Ok(watched.iter().map(|fd| !fd.revents().is_empty()).collect())
}

fn read_once(drain: &mut Drain) -> io::Result<()> {
    let Some(source) = &drain.source else {
        return Ok(());
    };
    let mut buffer = [std::mem::MaybeUninit::uninit(); 64 * 1024];
    let (bytes, _) = match rustix::io::read(source, &mut buffer) {
        Err(Errno::INTR) => return Ok(()),
        read => read?,
    };
    if bytes.is_empty() || !drain.sink.accept(bytes)? {
        drain.source = None;
    }
    Ok(())
}
