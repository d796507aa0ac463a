//! One tool, stopped before `main`, and the conversation with the shim inside it.

use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use floodlit_inputs::Evidence;
use floodlit_proto::text;
use floodlit_shim::{
    CONTROL_VARIABLE, ChildEvent, DECOY, Greeting, LARGEST_MESSAGE, LIBRARY, Request,
};
use floodlit_store::Stamp;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SocketType};
use rustix::process::{Pid, Signal, WaitOptions};

use super::huge_pages::{Budget, FORKS_BEFORE_COPYING, Grant};
use super::shared_code::{Loaded, SharedCode};
use super::tool::{Tool, is_per_test};
use crate::context::{Context, Services, finish_unobserved};
use crate::elf::{loader_of, starts_through_libc};
use crate::observe::{LineRecorder, Observer, unobserved};
use crate::process::linux::spawn_with;
use crate::process::{Child, CleanupProcess, Launch, Streams, empty_input};

const LONGEST_ANSWER: Duration = Duration::from_secs(30);

/// glibc looks in these, within each folder of its search path.
const LOADER_FOLDERS: [&str; 8] = [
    "glibc-hwcaps",
    "tls",
    "aarch64",
    "atomics",
    "avx512_1",
    "haswell",
    "x86_64",
    "xeon_phi",
];

/// Killed when dropped. If we die first, it sees its socket close and ends its children.
struct Process {
    pid: Pid,
    control: OwnedFd,
    cleanup: Arc<CleanupProcess>,
}

pub struct Parent {
    process: Process,
    libraries: Vec<(PathBuf, Stamp)>,
    searches_working_folder: bool,
    /// With what the loader read, which counts for each child's test.
    observer: Option<(Observer, Arc<Evidence>)>,
    forks: AtomicU32,
    code_size: u64,
    budget: Arc<Budget>,
    /// `None` where only a private copy can put the code on huge pages.
    shared_code: Option<Vec<Loaded>>,
    private_copy: OnceLock<Option<Grant>>,
}

impl Parent {
    /// `None` if the tool could tell, or would gain nothing.
    pub fn start(
        tool: &Tool,
        services: &Services,
        shared_code: &SharedCode,
        budget: &Arc<Budget>,
    ) -> io::Result<Option<Parent>> {
        let folder = services.scratch.root().join(DECOY);
        let (program, decoy_folder) = (text::to_path(&tool.program), folder.clone());
        let is_suitable = unobserved(move || {
            fs::create_dir_all(decoy_folder).and_then(|()| takes_the_shim(&program))
        })??;
        if !is_suitable {
            return Ok(None);
        }
        let (launch, cleanup) = (decoy_launch(tool, &folder), Arc::clone(&services.cleanup));
        let began = SystemTime::now();
        let start = move || Process::start(&launch, cleanup);
        // Even where no test is observed, this shows what the constructors looked for.
        let (started, observer) = match Observer::start() {
            Ok(observer) => {
                let recorder = services.recorder(vec![folder])?;
                let started = observer.run(LineRecorder::new(Arc::clone(&recorder)), start)?;
                (started, Some((observer, recorder)))
            }
            Err(error) if tool.observed => return Err(error),
            Err(_) => (start(), None),
        };
        let (process, greeting) = started?;
        let (searches_working_folder, names) = match Greeting::parse(&greeting) {
            Some(Greeting::Ready {
                searches_working_folder,
                libraries,
            }) => (searches_working_folder, libraries),
            Some(Greeting::Refused(reason)) => {
                let reason = text::from_bytes(reason);
                tracing::debug!("{} starts afresh: {reason}", tool.program);
                return Ok(None);
            }
            None => return Ok(None),
        };
        let mut libraries = Vec::new();
        for name in names {
            let path = text::to_path(&text::from_bytes(name));
            let stamp = Stamp::of(&fs::metadata(&path)?);
            libraries.push((path, stamp));
        }
        // A file that changed just now may not be the one that was loaded.
        let stamps = || {
            libraries
                .iter()
                .map(|(_, stamp)| stamp)
                .chain([&tool.stamp])
        };
        if stamps().any(|stamp| stamp.is_racy(began)) {
            return Ok(None);
        }
        let is_telling = |path: &Path| !is_loaders_search(path, &libraries);
        let observer = match observer {
            Some((_, recorder)) if recorder.touched_own(is_telling) => return Ok(None),
            Some((observer, _)) if !tool.observed => Some((observer, Arc::default())),
            Some((observer, recorder)) => Some((observer, finish_unobserved(recorder)?)),
            None => None,
        };
        let program = text::to_path(&tool.program);
        let files = libraries.iter().map(|(path, stamp)| (&**path, *stamp));
        let files = files.chain([(&*program, tool.stamp)]);
        Ok(Some(Parent {
            shared_code: shared_code.loaded_by(process.pid, files),
            process,
            code_size: stamps().map(|stamp| stamp.size).sum(),
            libraries,
            searches_working_folder,
            observer,
            forks: AtomicU32::new(0),
            budget: Arc::clone(budget),
            private_copy: OnceLock::new(),
        }))
    }

    pub fn libraries_are_unchanged(&self) -> bool {
        let is_unchanged = |(path, stamp): &(PathBuf, Stamp)| {
            fs::metadata(path).is_ok_and(|found| Stamp::of(&found) == *stamp)
        };
        self.libraries.iter().all(is_unchanged)
    }

    /// Whether a fresh start in `folder` would fail, or load another library.
    fn is_wrong_for(&self, folder: &Path) -> bool {
        let mut names = self
            .libraries
            .iter()
            .filter_map(|(path, _)| path.file_name());
        !folder.is_dir()
            || (self.searches_working_folder && names.any(|name| folder.join(name).exists()))
    }

    pub fn fork(
        self: Arc<Self>,
        context: &Context,
        line_recorder: Option<&LineRecorder>,
        launch: &Launch,
        streams: &Streams,
    ) -> io::Result<Option<Child>> {
        if self.is_wrong_for(&text::to_path(&launch.directory)) {
            return Ok(None);
        }
        let mut ticket = 0;
        if let Some(((observer, loaded), line_recorder)) = self.observer.as_ref().zip(line_recorder)
        {
            line_recorder.recorder.add_shared_work(loaded);
            ticket = observer.issue_ticket(line_recorder);
        }
        let Some(request) = request(launch, ticket, self.prepare_code()?) else {
            return Ok(None);
        };
        let (replies, their_end) = socket_pair()?;
        let descriptors = [&streams.stdin, &streams.stdout, &streams.stderr].map(AsFd::as_fd);
        let descriptors = [&descriptors[..], &[their_end.as_fd()]].concat();
        self.process.send(&request, &descriptors)?;
        drop(their_end);

        let replies = File::from(replies);
        let ChildEvent::Started { pid } = next_event(&replies)? else {
            return Err(io::Error::other("a warm parent answered out of turn"));
        };
        context
            .tree
            .add(Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?);
        Ok(Some(Child::new(replies.into(), move |replies| {
            let ChildEvent::Ended { status } = next_event(replies)? else {
                return Err(io::Error::other("a warm parent answered out of turn"));
            };
            self.observer
                .iter()
                .try_for_each(|(observer, _)| observer.check())?;
            Ok(status)
        })))
    }

    /// Moves the code onto huge pages once that pays. Returns whether the shim is to copy it.
    fn prepare_code(&self) -> io::Result<bool> {
        let mut is_shared = self.shared_code.is_some();
        for file in self.shared_code.iter().flatten() {
            is_shared &= file.before_fork(&self.budget, |part, copy| {
                self.process.send(&part.encode(), &[copy.as_fd()])
            })?;
        }
        let grant = || self.budget.grant(self.code_size);
        Ok(self.forks.fetch_add(1, Relaxed) >= FORKS_BEFORE_COPYING
            && !is_shared
            && self.private_copy.get_or_init(grant).is_some())
    }
}

fn request(launch: &Launch, ticket: u32, copy_code: bool) -> Option<Vec<u8>> {
    let per_test = launch.env.iter().filter(|(name, _)| is_per_test(name));
    let variables: Vec<_> = per_test
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let strings: Vec<_> = launch
        .args
        .iter()
        .chain(&variables)
        .map(|s| text::to_bytes(s))
        .collect();
    let strings: Vec<&[u8]> = strings.iter().map(AsRef::as_ref).collect();
    if strings.iter().any(|string| string.contains(&0)) {
        return None;
    }
    let (arguments, variables) = strings.split_at(launch.args.len());
    let request = Request {
        ticket,
        copy_code,
        folder: &text::to_bytes(&launch.directory),
        arguments,
        variables,
    };
    request.encode()
}

/// Whether a look at `path`, in a parent's empty folder, was only the loader's for a library.
fn is_loaders_search(path: &Path, libraries: &[(PathBuf, Stamp)]) -> bool {
    let mut below = path.iter().skip_while(|name| *name != DECOY).skip(1);
    below.next().is_none_or(|name| {
        LOADER_FOLDERS.iter().any(|folder| name == *folder)
            || (libraries.iter()).any(|(library, _)| library.file_name() == Some(name))
    })
}

fn next_event(mut replies: &File) -> io::Result<ChildEvent> {
    let mut message = [0; 8];
    let lost = |error| io::Error::other(format!("a warm parent was lost: {error}"));
    replies.read_exact(&mut message).map_err(lost)?;
    match ChildEvent::parse(message) {
        ChildEvent::Failed { errno } => Err(io::Error::from_raw_os_error(errno)),
        event => Ok(event),
    }
}

/// Our end, which does not wait for ever, and the shim's.
fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = net::SocketFlags::CLOEXEC;
    let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    set_socket_timeout(&ours, Timeout::Recv, Some(LONGEST_ANSWER))?;
    Ok((ours, theirs))
}

/// Without the shim the program would simply run, with the decoy as its argument.
fn takes_the_shim(program: &Path) -> io::Result<bool> {
    let found = fs::metadata(program)?;
    let has_privileges = found.mode() & (libc::S_ISUID | libc::S_ISGID) != 0
        || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 0][..]).is_ok();
    if LIBRARY.is_empty() || !found.is_file() || has_privileges {
        return Ok(false);
    }
    let file = File::open(program)?;
    let this = Path::new("/proc/self/exe");
    // In an engine's action, the program that was started is our loader itself.
    let ours = fs::read(loader_of(&File::open(this)?).unwrap_or(this.to_owned())).ok();
    let theirs = loader_of(&file).and_then(|loader| fs::read(loader).ok());
    Ok(ours.is_some() && theirs == ours && starts_through_libc(&file) == Some(true))
}

fn decoy_launch(tool: &Tool, folder: &Path) -> Launch {
    let directory = text::from_os(folder);
    let mut env = tool.env.clone();
    for (_, value) in env.iter_mut().filter(|(name, _)| is_per_test(name)) {
        value.clone_from(&directory);
    }
    // The odd spelling keeps a later dlopen of the tool's own descriptor 4 from finding the shim.
    let ours = [
        ("LD_PRELOAD", "/proc/self/./fd/4"),
        ("LD_BIND_NOW", "1"),
        (CONTROL_VARIABLE, "3"),
    ];
    env.extend(ours.map(|(name, value)| (name.to_owned(), value.to_owned())));
    Launch {
        program: tool.program.clone(),
        args: vec![tool.argv0.clone(), DECOY.to_owned()],
        env: Arc::new(env),
        directory,
        ..Launch::default()
    }
}

impl Process {
    fn start(launch: &Launch, cleanup: Arc<CleanupProcess>) -> io::Result<(Process, Vec<u8>)> {
        let mut shim = File::from(memfd_create("floodlit-shim", MemfdFlags::CLOEXEC)?);
        shim.write_all(LIBRARY)?;
        let output = memfd_create("floodlit-output", MemfdFlags::CLOEXEC)?;
        let (input, (control, their_end)) = (empty_input()?, socket_pair()?);
        let descriptors = [
            input.as_fd(),
            output.as_fd(),
            output.as_fd(),
            their_end.as_fd(),
            shim.as_fd(),
        ];
        let (pid, _) = spawn_with(launch, &descriptors)?;
        drop(their_end);
        cleanup.watch(pid);
        let process = Process {
            pid,
            control,
            cleanup,
        };
        let mut greeting = vec![0; LARGEST_MESSAGE];
        let length = retry_on_intr(|| rustix::io::read(&process.control, &mut greeting[..]))?;
        greeting.truncate(length);
        Ok((process, greeting))
    }

    fn send(&self, message: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut rights = SendAncillaryBuffer::new(&mut room);
        rights.push(SendAncillaryMessage::ScmRights(descriptors));
        let (control, body) = (&self.control, [IoSlice::new(message)]);
        retry_on_intr(|| net::sendmsg(control, &body, &mut rights, net::SendFlags::NOSIGNAL))?;
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(self.pid, Signal::KILL);
        self.cleanup.forget(self.pid);
        let _ = retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()));
    }
}
