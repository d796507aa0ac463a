//! Follows every system call of a program from its start to `main`.
//!
//! A warm parent does all that once, for many commands. That is right only if each call is on a
//! short list of harmless ones, and if the files that it looked at stay as they were. A filter
//! cannot be lifted, so this is learned from a trial process, which ends at `main`.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use crossbeam::channel::{TryRecvError, bounded};
use floodlit_shim::{OWN_CALL, TrialStep};
use floodlit_store::Stamp;
use libc::*;

use super::caller::{NamedPath, note_call};
use super::calls::{ARCHITECTURE, open_mode};
use super::filter::Filter;
use super::seccomp::{Answer, Received, filter_this_thread, is_our_thread, stat_unobserved};
use crate::observe::recorder::Access;
use crate::observe::work::ObservedWork;

/// The odd spelling keeps a later dlopen of the tool's own descriptor 4 from finding the shim.
pub const SHIM_PATH: &str = "/proc/self/./fd/4";
/// Those below it are the standard three, the control socket and the shim.
const FIRST_FREE_DESCRIPTOR: c_int = 5;
const TICK: Duration = Duration::from_millis(20);

/// The kernel's files that read the same for every command.
const CONSTANT_FILES: [&str; 8] = [
    SHIM_PATH,
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/self/exe",
    "/proc/sys/vm",
    "/sys/devices/system/cpu",
    "/sys/fs/selinux",
    "/sys/kernel/mm",
];

/// Enough of a `stat` to show any change, or the error that it gave.
type Version = Result<[i64; 8], Option<i32>>;

/// What a program depended on before `main`.
#[derive(Default)]
pub struct Startup {
    /// Each path with whether a link at its end was followed.
    versions: BTreeMap<(CString, bool), Version>,
    /// The paths that it named in its working folder, relative to that.
    pub in_working_folder: Vec<PathBuf>,
    /// LLVM's constructors ask what kind of file it is. In the trial it is a pipe or an empty file.
    pub looked_at_stderr: bool,
    /// A file was changed so recently that a further change might not show.
    pub is_too_recent: bool,
}

struct Trial<'a> {
    startup: Startup,
    work: &'a ObservedWork,
    folder: &'a Path,
    began: SystemTime,
    has_executed: bool,
    shim_is_working: bool,
    has_read_random_bytes: bool,
}

impl Startup {
    /// `start` starts the program in `folder`, and returns what kills it when dropped. The error
    /// says why the program cannot be warmed. Call this on a thread that is not observed.
    pub fn observe<P: Send + 'static>(
        start: impl FnOnce() -> io::Result<P> + Send + 'static,
        folder: &Path,
        work: &ObservedWork,
        gives_up: impl Fn() -> bool,
    ) -> io::Result<Startup> {
        let ((listener_sender, listener), (process_sender, started)) = (bounded(1), bounded(1));
        let mut trial = Trial {
            startup: Startup::default(),
            work,
            folder,
            began: SystemTime::now(),
            has_executed: false,
            shim_is_working: false,
            has_read_random_bytes: false,
        };
        thread::Builder::new().spawn(move || {
            let listener = filter_this_thread(Filter::Startup.program());
            let is_filtered = listener.is_ok();
            if listener_sender.send(listener).is_ok() && is_filtered {
                let _ = process_sender.send(start());
            }
        })?;
        let listener = listener.recv().map_err(io::Error::other)??;
        listener.wake_on_the_same_cpu();
        let (mut process, mut ending) = (None, None);
        // Our own thread must be answered until it has handed the process over.
        while process.is_none() || ending.is_none() {
            match listener.receive(Some(TICK))? {
                Received::Call(call) if is_our_thread(call.pid as i32) => {
                    _ = listener.answer(&call, Answer::GoOn)?
                }
                Received::Call(call) if ending.is_none() => match trial.judge(&call) {
                    Ok(false) => _ = listener.answer(&call, Answer::GoOn)?,
                    judged => ending = Some(judged),
                },
                Received::Closed => _ = ending.get_or_insert(Err("it ended before main".into())),
                Received::Call(_) | Received::Nothing => {}
            }
            match started.try_recv() {
                Ok(started) => process = Some(started?),
                Err(TryRecvError::Disconnected) if process.is_none() => {
                    return Err(io::ErrorKind::BrokenPipe.into());
                }
                Err(_) if process.is_some() && gives_up() => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                Err(_) => {}
            }
        }
        ending.transpose().map_err(io::Error::other)?;
        Ok(trial.startup)
    }

    /// Whether all that it read or found absent, outside its working folder, is as it was.
    pub fn is_unchanged(&self) -> bool {
        (self.versions.iter()).all(|((path, follow), then)| version(path, *follow) == *then)
    }
}

impl Trial<'_> {
    /// Returns whether the program has reached `main`.
    fn judge(&mut self, call: &seccomp_notif) -> Result<bool, String> {
        let (number, args) = (c_long::from(call.data.nr), call.data.args);
        if number == SYS_faccessat && args[0] as c_int == OWN_CALL {
            let step = TrialStep::from_number(args[2] as c_int);
            self.shim_is_working = step == Some(TrialStep::ShimBegins);
            return Ok(step == Some(TrialStep::ReachedMain));
        }
        // Until the first `execve` the process runs our code.
        if self.shim_is_working || !self.has_executed && number != SYS_execve {
            return Ok(false);
        }
        let starts = !std::mem::replace(&mut self.has_executed, true);
        if call.data.arch != ARCHITECTURE {
            return Err("it makes a 32-bit system call before main".into());
        } else if starts || self.only_reads_a_path(number, args) {
            for named in note_call(call, self.work).named {
                self.remember(named)?;
            }
            self.work.stop.check().map_err(|error| error.to_string())?;
        } else if !self.is_harmless(number, args.map(|it| it as c_int), args[2]) {
            return Err(format!("it makes system call {number} before main"));
        }
        Ok(false)
    }

    fn only_reads_a_path(&self, number: c_long, args: [u64; 6]) -> bool {
        let only_reads =
            |flags: u64| matches!(open_mode(flags as c_int).1, Access::Read | Access::Stat);
        let folder = args[0] as c_int;
        let folder_is_its_own = folder == AT_FDCWD || folder >= FIRST_FREE_DESCRIPTOR;
        #[allow(non_upper_case_globals)]
        match number {
            SYS_openat => folder_is_its_own && only_reads(args[2]),
            SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_readlinkat => {
                // An empty name would stand for the working folder, and not be noted.
                let flags = args[if number == SYS_statx { 2 } else { 3 }] as c_int;
                let is_stat = number == SYS_newfstatat || number == SYS_statx;
                folder_is_its_own && !(is_stat && folder == AT_FDCWD && flags & AT_EMPTY_PATH != 0)
            }
            SYS_statfs => true,
            #[cfg(target_arch = "x86_64")]
            SYS_open => only_reads(args[1]),
            #[cfg(target_arch = "x86_64")]
            SYS_stat | SYS_lstat | SYS_access | SYS_readlink => true,
            _ => false,
        }
    }

    /// Whether a fork keeps what the call did, and every command would get the same answer.
    fn is_harmless(&mut self, number: c_long, args: [c_int; 6], third: u64) -> bool {
        #[allow(non_upper_case_globals)]
        match (number, args) {
            (
                SYS_read | SYS_pread64 | SYS_lseek | SYS_fstat | SYS_close,
                [FIRST_FREE_DESCRIPTOR..=c_int::MAX, ..],
            ) => true,
            (SYS_fstat | SYS_newfstatat | SYS_statx, [2, ..])
            | (SYS_lseek, [2, 0, SEEK_CUR, ..]) => {
                self.startup.looked_at_stderr = true;
                true
            }
            (SYS_mmap, [_, _, protection, flags, descriptor, _]) => {
                let is_file = flags & MAP_ANONYMOUS == 0;
                let plain = MAP_ANONYMOUS | MAP_FIXED | MAP_DENYWRITE | MAP_NORESERVE | MAP_STACK;
                (!is_file || descriptor >= FIRST_FREE_DESCRIPTOR)
                    && (flags & !plain == MAP_PRIVATE
                        || flags == MAP_SHARED && protection == PROT_READ)
            }
            (SYS_madvise, [_, _, advice, ..]) => {
                [MADV_NORMAL, MADV_WILLNEED, MADV_HUGEPAGE, MADV_NOHUGEPAGE].contains(&advice)
            }
            // glibc's malloc draws a key, which no program sees.
            (SYS_getrandom, [_, 8, flags, ..]) if flags == GRND_NONBLOCK as c_int => {
                !std::mem::replace(&mut self.has_read_random_bytes, true)
            }
            // Before glibc 2.34, libpthread takes the two signals that are reserved for it.
            (SYS_rt_sigaction, [32 | 33, ..]) | (SYS_rt_sigprocmask, [SIG_UNBLOCK, ..]) => true,
            (SYS_prlimit64, [0, ..]) => third == 0,
            (SYS_set_tid_address | SYS_set_robust_list | SYS_rseq, _) => true,
            (SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid, _) => true,
            (SYS_uname | SYS_sysinfo, _) | (SYS_sched_getaffinity, [0, ..]) => true,
            #[cfg(target_arch = "x86_64")]
            (SYS_arch_prctl, _) => true,
            _ => false,
        }
    }

    fn remember(&mut self, (mut path, mut follow): NamedPath) -> Result<(), String> {
        if let Ok(relative) = path.strip_prefix(self.folder) {
            self.startup.in_working_folder.push(relative.to_owned());
            return Ok(());
        }
        if CONSTANT_FILES.iter().any(|known| path.starts_with(known)) {
            return Ok(());
        }
        // One absent folder stands for all the paths that the loader tried in it.
        while let Some(folder) = path.parent()
            && matches!(folder.try_exists(), Ok(false))
        {
            (path, follow) = (folder.to_owned(), true);
        }
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|it| it.to_string())?;
        let then = version(&name, follow);
        let found = if follow {
            path.metadata()
        } else {
            path.symlink_metadata()
        };
        let found = found.ok().filter(|found| !found.is_dir());
        let is_special = found
            .as_ref()
            .is_some_and(|it| !it.is_file() && !it.is_symlink());
        if is_special
            || ["/dev", "/proc", "/sys"]
                .iter()
                .any(|it| path.starts_with(it))
        {
            return Err(format!("it uses {} before main", path.display()));
        }
        self.startup.is_too_recent |= found.is_some_and(|it| Stamp::of(&it).is_racy(self.began));
        self.startup.versions.entry((name, follow)).or_insert(then);
        Ok(())
    }
}

fn version(path: &CStr, follow: bool) -> Version {
    let found = stat_unobserved(path, follow).map_err(|error| error.raw_os_error())?;
    let (device, inode, mode) = (
        found.st_dev as i64,
        found.st_ino as i64,
        found.st_mode.into(),
    );
    // A folder's times move with its entries, and listing those is not among the harmless calls.
    Ok(match found.st_mode & S_IFMT {
        S_IFDIR => [device, inode, mode, 0, 0, 0, 0, 0],
        _ => [
            device,
            inode,
            mode,
            found.st_size,
            found.st_mtime,
            found.st_mtime_nsec,
            found.st_ctime,
            found.st_ctime_nsec,
        ],
    })
}
