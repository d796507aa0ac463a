//! Answers an observer's notifications: notes each call for the test that made it, and lets it go on.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::iter::successors;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use bstr::ByteSlice;
use libc::seccomp_notif;
use rustc_hash::FxHashMap;
use rustix::process::{Pid, getpgid};

use super::calls::{Follow, Meaning, Place, meanings, open_mode};
use super::seccomp::{Listener, read_memory, read_string};
use crate::observe::recorder::{Access, Recorder, Tap};
use crate::process::linux::parent_of;
use crate::sync::Lock;

/// A script's interpreter may be a script. Linux stops at this depth.
const MOST_INTERPRETERS: usize = 6;

/// A tap that ends with its attempt.
type WeakTap = (Weak<Recorder>, Arc<AtomicUsize>);

#[derive(Default)]
struct Routes {
    everything: Option<Tap>,
    last_ticket: u32,
    tickets: FxHashMap<u32, WeakTap>,
    groups: FxHashMap<Pid, WeakTap>,
}

/// Says which test a call belongs to.
#[derive(Default)]
pub struct Switchboard {
    routes: Lock<Routes>,
    broken: AtomicBool,
}

impl Switchboard {
    pub fn connect(&self, tap: Option<Tap>) {
        self.routes.lock().everything = tap;
    }

    pub fn issue_ticket(&self, tap: &Tap) -> u32 {
        let routes = &mut *self.routes.lock();
        routes.groups.retain(|_, tap| tap.0.strong_count() > 0);
        routes.last_ticket = routes.last_ticket % (i32::MAX as u32) + 1;
        let weak = (Arc::downgrade(&tap.recorder), Arc::clone(&tap.line));
        routes.tickets.insert(routes.last_ticket, weak);
        routes.last_ticket
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }

    fn route(&self, call: &seccomp_notif) -> Option<Tap> {
        let routes = &mut *self.routes.lock();
        if routes.everything.is_some() || routes.last_ticket == 0 {
            return routes.everything.clone();
        }
        let caller = Pid::from_raw(call.pid as i32)?;
        let [folder, _, ticket, ..] = call.data.args;
        if i64::from(call.data.nr) == libc::SYS_faccessat
            && folder as i32 == floodlit_shim::OWN_CALL
            && let Some(tap) = routes.tickets.remove(&(ticket as u32))
        {
            routes.groups.insert(caller, tap);
            return None;
        }
        // A caller that has been killed does nothing more.
        getpgid(Some(caller)).ok()?;
        let mut ancestors = successors(Some(caller), |&pid| parent_of(pid));
        let found = ancestors.find_map(|pid| routes.groups.get(&getpgid(Some(pid)).ok()?));
        if let Some((recorder, line)) = found {
            return recorder.upgrade().map(|recorder| Tap {
                recorder,
                line: Arc::clone(line),
            });
        }
        for recorder in routes.groups.values().filter_map(|tap| tap.0.upgrade()) {
            recorder.lose_track("a process could not be traced to its test");
        }
        None
    }
}

/// Marks the switchboard as broken unless it is defused, so that a panic does too.
struct Fuse<'a>(&'a Switchboard);

impl Drop for Fuse<'_> {
    fn drop(&mut self) {
        self.0.broken.store(true, SeqCst);
    }
}

pub fn supervise(listener: Listener, switchboard: &Switchboard) {
    let fuse = Fuse(switchboard);
    let answer_all = || -> io::Result<()> {
        while let Some(call) = listener.receive()? {
            if let Some(tap) = switchboard.route(&call) {
                let caller = Caller {
                    thread: call.pid as i32,
                    args: call.data.args,
                    tap,
                };
                meanings(&call.data).iter().for_each(|m| caller.note(*m));
            }
            listener.let_continue(&call)?;
        }
        Ok(())
    };
    if answer_all().is_ok() {
        std::mem::forget(fuse);
    }
}

struct Caller {
    thread: i32,
    args: [u64; 6],
    tap: Tap,
}

impl Caller {
    fn note(&self, meaning: Meaning) {
        let Err(error) = self.try_note(meaning) else {
            return;
        };
        // With a bad address or descriptor the call fails too, and a dead caller makes none.
        let harmless = [libc::EFAULT, libc::ENOENT, libc::ESRCH].map(Some);
        if !harmless.contains(&error.raw_os_error()) {
            let reason = format!("a process could not be inspected: {error}");
            self.tap.recorder.lose_track(reason);
        }
    }

    fn try_note(&self, meaning: Meaning) -> io::Result<()> {
        let recorder = &self.tap.recorder;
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
                let mut flags = self.args[place.path + 1].to_ne_bytes();
                if indirect {
                    read_memory(self.thread, self.args[place.path + 1], &mut flags)?;
                }
                let (follow, access) = open_mode(u64::from_ne_bytes(flags) as i32);
                self.note_place(place, follow, access)?;
            }
            Meaning::Execute(place) => self.note_program(place)?,
            Meaning::List => {
                let folder = self.descriptor_path(self.args[0] as i32)?;
                self.tap.note(&folder, true, Access::List, self.thread);
            }
            Meaning::Socket => match self.args[0] as i32 {
                libc::AF_UNIX => {}
                _ => recorder.refuse("it used the network"),
            },
            Meaning::Connect => self.note_address(Access::Connect)?,
            Meaning::Bind => self.note_address(Access::Make)?,
            Meaning::Detach => recorder.note_detached(),
            Meaning::Opaque(what) => recorder.lose_track(format!("it used {what}")),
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
            false => self.descriptor_path(folder)?.join(name),
        };
        // A descriptor of a pipe or socket has a name that is no path.
        Ok(path
            .is_absolute()
            .then(|| self.tap.note(&path, follow, access, self.thread))
            .flatten())
    }

    /// The kernel opens a program's interpreter without telling us.
    fn note_program(&self, place: Place) -> io::Result<()> {
        let mut program = self.note_place(place, true, Access::Read)?;
        for _ in 0..MOST_INTERPRETERS {
            let Some(interpreter) = program.as_deref().and_then(interpreter_of) else {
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
            None => self.tap.recorder.refuse("it used the network"),
        }
        Ok(())
    }
}

fn interpreter_of(program: &Path) -> Option<PathBuf> {
    // Opening anything else, such as a named pipe, might never return.
    fs::metadata(program).ok().filter(fs::Metadata::is_file)?;
    let mut file = File::open(program).ok()?;
    let mut start = [0; 256];
    let length = file.read(&mut start).ok()?;
    match start[..length].strip_prefix(b"#!") {
        Some(line) => {
            let line = line.split_str("\n").next()?;
            let name = line.split(|b| b" \t".contains(b)).find(|w| !w.is_empty())?;
            Some(OsStr::from_bytes(name).into())
        }
        None => crate::process::linux::loader_of(&file),
    }
}
