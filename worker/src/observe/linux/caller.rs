//! Notes one system call for the work that made it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use bstr::ByteSlice;
use floodlit_inputs::Reason;
use floodlit_proto::text;
use libc::seccomp_notif;

use super::calls::{ARCHITECTURE, Follow, Meaning, Place, meanings, open_mode};
use super::loading::{Load, is_from_loader};
use super::privileges::{IS_POWERLESS_ROOT, is_refused, may_need_privilege, shows_another_user};
use super::seccomp::{is_our_thread, read_memory, read_string};
use crate::functions::Copies;
use crate::observe::recorder::{Access, Recorder};
use crate::observe::work::ObservedWork;
use crate::process::linux::{grants_privileges, has_terminal};

/// A script's interpreter may be a script. Linux stops at this depth.
const MOST_INTERPRETERS: usize = 6;

/// How the names of terminals start.
const TERMINALS: [&str; 3] = ["/dev/tty", "/dev/pts/", "/dev/console"];

/// An absolute path as the call spelled it, and whether a link at its end is followed.
pub type NamedPath = (PathBuf, bool);

struct Caller<'a> {
    thread: i32,
    args: [u64; 6],
    call: &'a seccomp_notif,
    work: &'a ObservedWork,
    noted: Noted,
}

#[derive(Default)]
pub struct Noted {
    pub named: Vec<NamedPath>,
    /// It has only files whose functions may be recorded.
    pub load: Option<Load>,
}

/// It may abort the work.
pub fn note_call(call: &seccomp_notif, work: &ObservedWork) -> Noted {
    let mut caller = Caller {
        thread: call.pid as i32,
        args: call.data.args,
        call,
        work,
        noted: Noted::default(),
    };
    if shows_another_user(call) {
        caller.add_reason(Reason::AnotherUser);
    } else if *IS_POWERLESS_ROOT && may_need_privilege(call) {
        caller.add_reason(Reason::Unprivileged);
    }
    for &meaning in meanings(&call.data) {
        caller.note(meaning);
    }
    caller.noted
}

impl Caller<'_> {
    fn note(&mut self, meaning: Meaning) {
        let Err(error) = self.try_note(meaning) else {
            return;
        };
        // With a bad address or descriptor the call fails too, and a dead caller makes none.
        let harmless = [libc::EFAULT, libc::ENOENT, libc::ESRCH].map(Some);
        if harmless.contains(&error.raw_os_error()) {
            return;
        }
        let reason = Reason::UninspectedProcess {
            cause: error.to_string(),
        };
        match meaning {
            // The program may be one that gains privileges.
            Meaning::Execute(_) => self.work.stop.abort(reason.to_string()),
            Meaning::SetSignalHandler => self.work.has_interrupting_handler.store(true, SeqCst),
            _ => self.add_reason(reason),
        }
    }

    fn add_reason(&self, reason: Reason) {
        if let Some(recorder) = self.work.recorder() {
            recorder.add_reason(reason);
        }
    }

    fn try_note(&mut self, meaning: Meaning) -> io::Result<()> {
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
                        self.add_reason(Reason::OtherRoot);
                    }
                    flags = u64::from_ne_bytes(how[0]);
                }
                let (follow, access) = open_mode(flags as i32);
                if let Some(path) = self.note_place(place, follow, access)? {
                    self.note_terminal(&path, flags as i32);
                    self.note_library(path, flags as i32);
                }
            }
            Meaning::Execute(place) => self.note_program(place)?,
            Meaning::List => {
                let folder = self.descriptor_path(self.args[0] as i32)?;
                self.record(&folder, true, Access::List);
            }
            Meaning::Socket => {
                let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
                match (self.args[0] as i32, self.args[1] as i32 & !flags) {
                    // A datagram can be sent anywhere without connecting.
                    (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => {}
                    _ => self.add_reason(Reason::Network),
                }
            }
            Meaning::Connect => self.note_address(Access::Connect)?,
            Meaning::Bind => self.note_address(Access::Make)?,
            Meaning::Detach => self
                .work
                .recorder()
                .into_iter()
                .for_each(|it| it.note_detached()),
            Meaning::SetSignalHandler => self.note_handler()?,
            Meaning::Attach if self.work.function_log().is_some_and(|it| !it.is_empty()) => {
                self.work
                    .stop
                    .abort("it attaches a debugger, which would see its code being recorded");
            }
            Meaning::Attach => {}
            Meaning::Unobservable(what) => self
                .work
                .stop
                .abort(format!("it uses {what}, so it cannot be observed")),
            Meaning::Opaque(what) => self.add_reason(Reason::Facility(what)),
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
        &mut self,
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
        &mut self,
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
                    self.add_reason(Reason::RemovedFolder);
                }
                folder.join(name)
            }
        };
        // A descriptor of a pipe or socket has a name that is no path.
        if !path.is_absolute() {
            return Ok(None);
        }
        let resolved = self
            .record(&path, follow, access)
            .unwrap_or_else(|| path.clone());
        if !matches!(
            access,
            Access::Look | Access::Stat | Access::Read | Access::List
        ) {
            (self.work.before_write)(&resolved);
        }
        self.work.note_write(&resolved, access);
        if *IS_POWERLESS_ROOT && is_refused(&self.call.data, &resolved, access) {
            self.add_reason(Reason::Unprivileged);
        }
        self.noted.named.push((path, follow));
        Ok(Some(resolved))
    }

    fn record(&self, path: &Path, follow: bool, access: Access) -> Option<PathBuf> {
        (self.work.line_recorder.as_ref())?.note(path, follow, access, self.thread)
    }

    /// The kernel opens a program's interpreter without telling us.
    fn note_program(&mut self, place: Place) -> io::Result<()> {
        let mut next = self.note_place(place, true, Access::Read)?;
        let mut loaded = Vec::new();
        for _ in 0..=MOST_INTERPRETERS {
            let Some(program) = next else { break };
            // A filter may only be installed by a thread that gives up gaining privileges.
            if grants_privileges(&program) {
                let program = program.display();
                self.work.stop.abort(format!(
                    "{program} would not gain its privileges while it is observed"
                ));
            }
            loaded.extend(
                self.may_record(&program)
                    .filter(|it| it.count_as_load(&program))
                    .map(|_| program.clone()),
            );
            let Some(interpreter) = self.interpreter_of(&program) else {
                break;
            };
            next = self.note_name(libc::AT_FDCWD, &interpreter, true, Access::Read)?;
        }
        self.noted.load = (!loaded.is_empty()).then_some(Load::Program(loaded));
        Ok(())
    }

    /// glibc's loader opens a library in just this way.
    fn note_library(&mut self, path: PathBuf, flags: i32) {
        if let Some(recorder) = self.may_record(&path)
            && i64::from(self.call.data.nr) == libc::SYS_openat
            && flags == libc::O_RDONLY | libc::O_CLOEXEC
            && recorder.has_read(&path)
            && is_from_loader(self.call) == Some(true)
            && recorder.count_as_load(&path)
        {
            self.noted.load = Some(Load::Library(path));
        }
    }

    fn may_record(&self, path: &Path) -> Option<&Recorder> {
        (self.work.recorder()).filter(|it| it.function_log.is_some() && Copies::may_have(path))
    }

    fn note_handler(&self) -> io::Result<()> {
        if self.args[1] == 0 || self.work.has_interrupting_handler.load(SeqCst) {
            return Ok(());
        }
        let mut action = [[0; 8]; 2];
        read_memory(self.thread, self.args[1], action.as_flattened_mut())?;
        let [handler, flags] = action.map(usize::from_ne_bytes);
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler)
            && flags as i32 & libc::SA_RESTART == 0
        {
            self.work.has_interrupting_handler.store(true, SeqCst);
        }
        Ok(())
    }

    /// Observed commands have a process group of their own, which cannot use our terminal.
    fn note_terminal(&self, opened: &Path, flags: i32) {
        let is_terminal =
            |start: &&str| opened.as_os_str().as_bytes().starts_with(start.as_bytes());
        // Whenever bash starts, it opens the terminal in this way and closes it again.
        let is_bash_starting = || {
            let program = fs::read_link(format!("/proc/{}/exe", self.thread));
            flags == libc::O_RDWR | libc::O_NONBLOCK && program.is_ok_and(|it| it.ends_with("bash"))
        };
        if !TERMINALS.iter().any(is_terminal) || is_bash_starting() {
            return;
        }
        if has_terminal() {
            (self.work.stop).abort("it uses the terminal, so it cannot be observed");
        } else if let Some(line) = &self.work.line_recorder {
            // It would go otherwise in a run that has one.
            line.recorder.add_reason(Reason::Facility("the terminal"));
        }
    }

    fn note_address(&mut self, access: Access) -> io::Result<()> {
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
            None => self.add_reason(Reason::Network),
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
                self.add_reason(Reason::ForeignProgram(text::from_os(program)));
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
