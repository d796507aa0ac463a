//! A fork of the Python process that read the configs, which has put itself under our filter.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use floodlit_lit_compat::Pool;
use floodlit_lit_compat::format::Channel;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::Pid;

use crate::context::Services;
use crate::observe::ObservedWork;
use crate::observe::linux::ForeignObserver;
use crate::process::ProcessTree;

/// How often a wait for the process looks for a reason to stop.
const TICK: Duration = Duration::from_millis(50);
const TIME_TO_START: Duration = Duration::from_secs(30);

pub struct Process {
    /// Dropping it kills the process with all that it started.
    _tree: ProcessTree,
    channel: Channel<UnixStream>,
    observer: ForeignObserver,
}

impl Process {
    pub fn start(pool: &Pool, services: &Services) -> io::Result<Process> {
        // Only we may enter the folder, so no stranger can connect.
        let folder = services.scratch.lend_folder()?;
        let address = folder.join("s");
        let connected = UnixListener::bind(&address).and_then(|listener| {
            let (call, flags, program) = ForeignObserver::filter();
            let started = pool.start_observed(&address, call, &flags, &program);
            let id = started.map_err(io::Error::other)?;
            Ok((id, listener.accept()?.0))
        });
        services.scratch.take_back(folder);
        let (id, stream) = connected?;
        let tree = ProcessTree::new(Arc::clone(&services.cleanup), None)?;
        Pid::from_raw(id).into_iter().for_each(|it| tree.add(it));
        stream.set_read_timeout(Some(TIME_TO_START))?;
        let (listener, flags_index) = receive_listener(&stream)?;
        stream.set_read_timeout(Some(TICK))?;
        Ok(Process {
            _tree: tree,
            observer: ForeignObserver::start(listener, flags_index)?,
            channel: Channel::new(stream),
        })
    }

    pub fn channel(&mut self) -> &mut Channel<UnixStream> {
        &mut self.channel
    }

    pub fn observe(&self, work: &Arc<ObservedWork>) -> io::Result<()> {
        self.observer.route_to(Some(work))
    }

    pub fn stop_observing(&self) -> io::Result<()> {
        self.observer.route_to(None)
    }
}

fn receive_listener(stream: &UnixStream) -> io::Result<(OwnedFd, u8)> {
    let (mut byte, mut space) = (
        [0],
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
    );
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(&mut byte)];
    rustix::io::retry_on_intr(|| {
        recvmsg(stream, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let listener = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let listener = listener.ok_or_else(|| io::Error::other("Python could not be observed"))?;
    Ok((listener, byte[0]))
}
