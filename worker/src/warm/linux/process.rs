//! A tool that is started with the shim, and with decoys for all that differs between its commands.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use floodlit_proto::text;
use floodlit_shim::{CONTROL_VARIABLE, DECOY, LARGEST_MESSAGE, LIBRARY, TRIAL};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SocketType};
use rustix::process::{Pid, Signal, WaitOptions};

use super::tool::{Tool, is_per_test};
use crate::context::Services;
use crate::observe::linux::SHIM_PATH;
use crate::process::linux::{Group, spawn_with};
use crate::process::{self, CleanupProcess, Launch, empty_input};
use crate::stop::Stop;

/// A tool that takes longer to reach `main` is given up, and starts afresh.
pub const LONGEST_START: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: Duration = Duration::from_secs(30);
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

pub enum Role {
    Trial,
    Parent,
}

/// Killed when dropped. If we die first, a parent sees its socket close and ends its children.
pub struct ShimProcess {
    pub pid: Pid,
    control: OwnedFd,
    cleanup: Arc<CleanupProcess>,
}

/// The empty folder in which these processes start.
pub fn decoy_folder(services: &Services) -> PathBuf {
    services.scratch.root().join(DECOY)
}

impl ShimProcess {
    /// The result starts the process, under the filter of the thread that calls it.
    pub fn starter(
        tool: &Tool,
        role: Role,
        services: &Services,
    ) -> impl FnOnce() -> io::Result<ShimProcess> + Send + use<> {
        let directory = text::from_os(decoy_folder(services));
        let mut env = tool.env.clone();
        for (_, value) in env.iter_mut().filter(|(name, _)| is_per_test(name)) {
            value.clone_from(&directory);
        }
        let control = match role {
            Role::Trial => TRIAL,
            Role::Parent => "3",
        };
        let ours = [("LD_PRELOAD", SHIM_PATH), (CONTROL_VARIABLE, control)];
        env.extend(ours.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let launch = Launch {
            program: tool.program.clone(),
            args: vec![tool.argv0.clone(), DECOY.to_owned()],
            env: Arc::new(env),
            directory,
            ..Launch::default()
        };
        let cleanup = Arc::clone(&services.cleanup);
        let stderr_is_file = tool.stderr_is_file;
        move || ShimProcess::start(&launch, stderr_is_file, cleanup)
    }

    fn start(
        launch: &Launch,
        stderr_is_file: bool,
        cleanup: Arc<CleanupProcess>,
    ) -> io::Result<ShimProcess> {
        let mut shim = File::from(memfd_create("floodlit-shim", MemfdFlags::CLOEXEC)?);
        shim.write_all(LIBRARY)?;
        let (input, (_, output)) = (empty_input()?, process::pipe()?);
        let file = stderr_is_file
            .then(process::linux::memory_file)
            .transpose()?;
        let (control, their_end) = socket_pair()?;
        let descriptors = [
            input.as_fd(),
            output.as_fd(),
            file.as_ref().unwrap_or(&output).as_fd(),
            their_end.as_fd(),
            shim.as_fd(),
        ];
        let (pid, _) = spawn_with(launch, &descriptors, Group::New)?;
        cleanup.watch(pid);
        Ok(ShimProcess {
            pid,
            control,
            cleanup,
        })
    }

    pub fn read_greeting(&self, stop: &Stop) -> io::Result<Vec<u8>> {
        let began = Instant::now();
        let mut watched = [PollFd::new(&self.control, PollFlags::IN)];
        while retry_on_intr(|| rustix::event::poll(&mut watched, Some(&TICK)))? == 0 {
            if stop.is_due() || began.elapsed() > LONGEST_START {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
        let mut greeting = vec![0; LARGEST_MESSAGE];
        let length = retry_on_intr(|| rustix::io::read(&self.control, &mut greeting[..]))?;
        greeting.truncate(length);
        Ok(greeting)
    }

    pub fn send(&self, message: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(5))];
        let mut rights = SendAncillaryBuffer::new(&mut room);
        rights.push(SendAncillaryMessage::ScmRights(descriptors));
        let (control, body) = (&self.control, [IoSlice::new(message)]);
        retry_on_intr(|| net::sendmsg(control, &body, &mut rights, net::SendFlags::NOSIGNAL))?;
        Ok(())
    }
}

impl Drop for ShimProcess {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(self.pid, Signal::KILL);
        self.cleanup.forget(self.pid);
        let _ = retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

/// Our end, which does not wait for ever, and the shim's.
pub fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = net::SocketFlags::CLOEXEC;
    let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    set_socket_timeout(&ours, Timeout::Recv, Some(LONGEST_ANSWER))?;
    set_socket_timeout(&ours, Timeout::Send, Some(LONGEST_ANSWER))?;
    Ok((ours, theirs))
}
