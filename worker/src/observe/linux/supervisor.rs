//! Answers an observer's notifications: notes each call for the test that made it, and lets it go on.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::iter::successors;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use bstr::ByteSlice;
use floodlit_inputs::Reason;
use floodlit_proto::text;
use libc::seccomp_notif;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::process::Pid;

use super::calls::{ARCHITECTURE, Follow, Meaning, Place, meanings, open_mode};
use super::seccomp::{Listener, is_our_thread, read_memory, read_string};
use crate::observe::recorder::{Access, LineRecorder, Recorder};
use crate::process::linux::{group_of, parent_of};

/// A script's interpreter may be a script. Linux stops at this depth.
const MOST_INTERPRETERS: usize = 6;

/// It does not keep the recorder of an attempt that has ended.
type WeakLineRecorder = (Weak<Recorder>, Arc<AtomicUsize>);

#[derive(Default)]
struct Routes {
    everything: Option<LineRecorder>,
    last_ticket: u32,
    tickets: FxHashMap<u32, WeakLineRecorder>,
    groups: FxHashMap<Pid, WeakLineRecorder>,
}

/// Says which test a call belongs to.
#[derive(Default)]
pub struct CallRouter {
    routes: Mutex<Routes>,
    broken: AtomicBool,
}

impl CallRouter {
    pub fn connect(&self, line_recorder: Option<LineRecorder>) {
        self.routes.lock().everything = line_recorder;
    }

    pub fn issue_ticket(&self, line_recorder: &LineRecorder) -> u32 {
        let routes = &mut *self.routes.lock();
        routes
            .groups
            .retain(|_, line_recorder| line_recorder.0.strong_count() > 0);
        routes.last_ticket = routes.last_ticket % (i32::MAX as u32) + 1;
        let weak = (
            Arc::downgrade(&line_recorder.recorder),
            Arc::clone(&line_recorder.line),
        );
        routes.tickets.insert(routes.last_ticket, weak);
        routes.last_ticket
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }

    fn route(&self, call: &seccomp_notif) -> Option<LineRecorder> {
        let routes = &mut *self.routes.lock();
        if routes.everything.is_some() || routes.last_ticket == 0 {
            return routes.everything.clone();
        }
        let caller = Pid::from_raw(call.pid as i32)?;
        let [folder, _, ticket, ..] = call.data.args;
        if i64::from(call.data.nr) == libc::SYS_faccessat
            && folder as i32 == floodlit_shim::OWN_CALL
            && let Some(line_recorder) = routes.tickets.remove(&(ticket as u32))
        {
            routes.groups.insert(caller, line_recorder);
            return None;
        }
        // A caller that has been killed does nothing more.
        group_of(caller)?;
        let mut ancestors = successors(Some(caller), |&pid| parent_of(pid));
        let found = ancestors.find_map(|pid| routes.groups.get(&group_of(pid)?));
        if let Some((recorder, line)) = found {
            return recorder.upgrade().map(|recorder| LineRecorder {
                recorder,
                line: Arc::clone(line),
            });
        }
        for recorder in routes
            .groups
            .values()
            .filter_map(|line_recorder| line_recorder.0.upgrade())
        {
            recorder.add_reason(Reason::UntracedProcess);
        }
        None
    }
}

pub fn supervise(listener: Listener, router: &CallRouter) {
    let answer_all = || -> io::Result<()> {
        while let Some(call) = listener.receive()? {
            if let Some(line_recorder) = router.route(&call) {
                let caller = Caller {
                    thread: call.pid as i32,
                    args: call.data.args,
                    line_recorder,
                };
                meanings(&call.data).iter().for_each(|m| caller.note(*m));
            }
            listener.let_continue(&call)?;
        }
        Ok(())
    };
    // The listener is still open here, so the flag is set before any call can fail.
    if !matches!(catch_unwind(AssertUnwindSafe(answer_all)), Ok(Ok(()))) {
        router.broken.store(true, SeqCst);
    }
}

struct Caller {
    thread: i32,
    args: [u64; 6],
    line_recorder: LineRecorder,
}

impl Caller {
    fn note(&self, meaning: Meaning) {
        let Err(error) = self.try_note(meaning) else {
            return;
        };
        // With a bad address or descriptor the call fails too, and a dead caller makes none.
        let harmless = [libc::EFAULT, libc::ENOENT, libc::ESRCH].map(Some);
        if !harmless.contains(&error.raw_os_error()) {
            let cause = error.to_string();
            self.line_recorder
                .recorder
                .add_reason(Reason::UninspectedProcess { cause });
        }
    }

    fn try_note(&self, meaning: Meaning) -> io::Result<()> {
        let recorder = &self.line_recorder.recorder;
        match meaning {
            Meaning::Path(place, follow, access) => {
                let follow = match follow {
                    Follow::Always => true,
                    Follow::Never => false,
                    Follow::ByFlags(at) => self.args[at] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
                };
                self.note_place(place, follow, access)?;
            }
            Meaning::Open { place, indirect } => {
                let mut flags = self.args[place.path + 1];
                if indirect {
                    // The flags, the mode and how to resolve.
                    let mut how = [[0; 8]; 3];
                    read_memory(self.thread, flags, how.as_flattened_mut())?;
                    if u64::from_ne_bytes(how[2]) & libc::RESOLVE_IN_ROOT != 0 {
                        recorder.add_reason(Reason::OtherRoot);
                    }
                    flags = u64::from_ne_bytes(how[0]);
                }
                let (follow, access) = open_mode(flags as i32);
                self.note_place(place, follow, access)?;
            }
            Meaning::Execute(place) => self.note_program(place)?,
            Meaning::List => {
                let folder = self.descriptor_path(self.args[0] as i32)?;
                self.line_recorder
                    .note(&folder, true, Access::List, self.thread);
            }
            Meaning::Socket => {
                let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
                match (self.args[0] as i32, self.args[1] as i32 & !flags) {
                    // A datagram can be sent anywhere without connecting.
                    (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => {}
                    _ => recorder.add_reason(Reason::Network),
                }
            }
            Meaning::Connect => self.note_address(Access::Connect)?,
            Meaning::Bind => self.note_address(Access::Make)?,
            Meaning::Detach => recorder.note_detached(),
            Meaning::Opaque(what) => recorder.add_reason(Reason::Facility(what)),
        }
        Ok(())
    }

    fn descriptor_path(&self, descriptor: i32) -> io::Result<PathBuf> {
        fs::read_link(match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{descriptor}", self.thread),
        })
    }

    fn note_place(
        &self,
        place: Place,
        follow: bool,
        access: Access,
    ) -> io::Result<Option<PathBuf>> {
        let name = read_string(self.thread, self.args[place.path])?;
        let access = match access {
            // This is `fstat`, and the descriptor was noted when it was opened.
            Access::Stat if name.is_empty() => return Ok(None),
            // Our builtins go by no file's times.
            Access::Stat if is_our_thread(self.thread) => Access::Look,
            access => access,
        };
        let folder = place.folder.map_or(libc::AT_FDCWD, |i| self.args[i] as i32);
        self.note_name(folder, OsString::from_vec(name).as_ref(), follow, access)
    }

    fn note_name(
        &self,
        folder: i32,
        name: &Path,
        follow: bool,
        access: Access,
    ) -> io::Result<Option<PathBuf>> {
        let bytes = name.as_os_str().as_bytes();
        let follow = follow || bytes.ends_with(b"/") || bytes.ends_with(b"/.");
        let path = match name.is_absolute() {
            true => name.to_owned(),
            false => {
                let folder = self.descriptor_path(folder)?;
                // Such a folder holds nothing, but can still be left.
                let is_removed = folder.as_os_str().as_bytes().ends_with(b" (deleted)");
                if is_removed && name.components().any(|part| part == Component::ParentDir) {
                    self.line_recorder
                        .recorder
                        .add_reason(Reason::RemovedFolder);
                }
                folder.join(name)
            }
        };
        // A descriptor of a pipe or socket has a name that is no path.
        Ok(path
            .is_absolute()
            .then(|| self.line_recorder.note(&path, follow, access, self.thread))
            .flatten())
    }

    /// The kernel opens a program's interpreter without telling us.
    fn note_program(&self, place: Place) -> io::Result<()> {
        let mut program = self.note_place(place, true, Access::Read)?;
        for _ in 0..MOST_INTERPRETERS {
            let Some(interpreter) = program.and_then(|it| self.interpreter_of(&it)) else {
                break;
            };
            program = self.note_name(libc::AT_FDCWD, &interpreter, true, Access::Read)?;
        }
        Ok(())
    }

    fn note_address(&self, access: Access) -> io::Result<()> {
        let mut address = vec![0; (self.args[2] as usize).min(size_of::<libc::sockaddr_un>())];
        read_memory(self.thread, self.args[1], &mut address)?;
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        let name = address.strip_prefix(&family).unwrap_or_default();
        match name.split_str("\0").next().filter(|name| !name.is_empty()) {
            Some(name) => {
                self.note_name(
                    libc::AT_FDCWD,
                    OsStr::from_bytes(name).as_ref(),
                    true,
                    access,
                )?;
            }
            None => self.line_recorder.recorder.add_reason(Reason::Network),
        }
        Ok(())
    }

    fn interpreter_of(&self, program: &Path) -> Option<PathBuf> {
        // Opening anything else, such as a named pipe, might never return.
        fs::metadata(program).ok().filter(fs::Metadata::is_file)?;
        let mut file = File::open(program).ok()?;
        let mut start = [0; 256];
        let length = file.read(&mut start).ok()?;
        let start = &start[..length];
        match start.strip_prefix(b"#!") {
            Some(line) => {
                let line = line.split_str("\n").next()?;
                let name = line
                    .split(|b| b" \t\0".contains(b))
                    .find(|w| !w.is_empty())?;
                Some(OsStr::from_bytes(name).into())
            }
            None if is_foreign(start) => {
                self.line_recorder
                    .recorder
                    .add_reason(Reason::ForeignProgram(text::from_os(program)));
                None
            }
            None => crate::elf::loader_of(&file),
        }
    }
}

/// binfmt_misc may hand such a program to an emulator, which the kernel opens unseen.
fn is_foreign(start: &[u8]) -> bool {
    let machine = (ARCHITECTURE as u16).to_ne_bytes();
    let is_native = start.starts_with(b"\x7fELF") && start.get(18..20) == Some(&machine);
    !is_native && start.contains(&0)
}
