//! Starts a program as lit's workers do, without copying our page tables.
//!
//! `std::process` falls back to a full fork for a umask, a limit or an ignored signal, and leaves
//! inherited descriptors open.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use floodlit_proto::text;
use floodlit_shim::OWN_CALL;
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, WaitOptions};

use crate::process::Launch;
use crate::process::unix::{c_strings, ignores_termination, pointers, resource_limit};

const CHILD_STACK: usize = 32 * 1024;
const MOST_DESCRIPTORS: usize = 5;

/// Linux 5.2 makes a pidfd that cannot be polled. `pidfd_open` came with the release that mended it.
static PIDFDS_WORK: LazyLock<AtomicBool> = LazyLock::new(|| {
    let ours = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty());
    ours.is_ok().into()
});

pub fn has_pidfds() -> bool {
    PIDFDS_WORK.load(Relaxed)
}

static COMMAND_LIMITS: OnceLock<Vec<(Resource, Rlimit)>> = OnceLock::new();

/// Gives these limits to each program that is started from now on, and not to this process.
#[cfg(feature = "fleet")]
pub fn limit_every_command(limits: Vec<(Resource, Rlimit)>) {
    COMMAND_LIMITS.get_or_init(|| limits);
}

/// The process group that a new process is to be in.
#[derive(Clone, Copy)]
pub enum Group {
    Ours,
    New,
    Existing(Pid),
}

/// A process that made a group and ended. The group lasts at least until this is dropped, since
/// only then is the process reaped.
pub struct GroupLeader(Pid);

impl GroupLeader {
    pub fn start() -> io::Result<GroupLeader> {
        extern "C" fn make_group(_: *mut c_void) -> c_int {
            join(Group::New).is_err().into()
        }
        // SAFETY: `make_group` makes one system call, and does not use its argument.
        unsafe { clone(make_group, ptr::null_mut(), None) }.map(GroupLeader)
    }

    pub fn pid(&self) -> Pid {
        self.0
    }
}

impl Drop for GroupLeader {
    fn drop(&mut self) {
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.0), WaitOptions::empty())
        });
    }
}

/// All that the child needs, made beforehand: it shares our memory, so it must not allocate.
struct Plan {
    program: CString,
    directory: CString,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    descriptors: Vec<c_int>,
    group: Group,
    umask: Option<u32>,
    limits: Vec<(Resource, Rlimit)>,
    blocked: libc::sigset_t,
    errno: c_int,
}

/// The process has `descriptors` as its 0, 1, 2 and so on. Not every kernel gives a pidfd.
pub fn spawn_with(
    launch: &Launch,
    descriptors: &[BorrowedFd],
    group: Group,
) -> io::Result<(Pid, Option<OwnedFd>)> {
    let args = c_strings(&launch.args)?;
    let env = c_strings(launch.env.iter().map(|(k, v)| format!("{k}={v}")))?;
    let mut plan = Plan {
        program: CString::new(text::to_bytes(&launch.program))?,
        directory: CString::new(text::to_bytes(&launch.directory))?,
        args: pointers(&args),
        env: pointers(&env),
        descriptors: descriptors.iter().map(AsRawFd::as_raw_fd).collect(),
        group,
        umask: launch.umask,
        limits: (COMMAND_LIMITS.get().into_iter().flatten().copied())
            .chain(launch.limits.iter().map(resource_limit))
            .collect(),
        blocked: blocked_signals(),
        errno: 0,
    };
    let mut pidfd: c_int = -1;
    // SAFETY: `run_child` makes system calls only, and takes a plan.
    let mut start = |pidfd| unsafe { clone(run_child, (&raw mut plan).cast(), pidfd) };
    let pid = match start(PIDFDS_WORK.load(Relaxed).then_some(&mut pidfd)) {
        // Older releases of gVisor refuse the flag.
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::EINVAL | libc::EPERM | libc::ENOSYS)
            ) =>
        {
            PIDFDS_WORK.store(false, Relaxed);
            start(None)?
        }
        started => started?,
    };
    // SAFETY: the kernel has just made this descriptor for us alone.
    let pidfd = (pidfd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(pidfd) });
    if plan.errno != 0 {
        let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        return Err(io::Error::from_raw_os_error(plan.errno));
    }
    Ok((pid, pidfd))
}

/// Runs `child` in a new process that shares our memory, until that has exec'd or exited.
///
/// # Safety
/// `child` may only make system calls, and `argument` must be what it expects.
unsafe fn clone(
    child: extern "C" fn(*mut c_void) -> c_int,
    argument: *mut c_void,
    pidfd: Option<&mut c_int>,
) -> io::Result<Pid> {
    let mut stack = Box::<[u128]>::new_uninit_slice(CHILD_STACK / size_of::<u128>());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let (flags, pidfd) = match pidfd {
        Some(pidfd) => (flags | libc::CLONE_PIDFD, ptr::from_mut(pidfd)),
        None => (flags, ptr::null_mut()),
    };
    // SAFETY: CLONE_VFORK holds this thread, so `argument` and `stack` outlive the child's use of
    // them. Signals are blocked meanwhile, so that no handler of ours runs in the child.
    unsafe {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let pid = libc::clone(
            child,
            stack.as_mut_ptr_range().end.cast(),
            flags,
            argument,
            pidfd,
        );
        let cloned = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        cloned
    }
}

/// Tests inherit those that were blocked when floodlit started, as they do under lit.
fn blocked_signals() -> libc::sigset_t {
    // SAFETY: all zeros is a valid set, and without a new one the call only fills it.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        blocked
    }
}

fn join(group: Group) -> io::Result<()> {
    let id = match group {
        Group::Ours => return Ok(()),
        Group::New => 0,
        Group::Existing(id) => id.as_raw_pid(),
    };
    // SAFETY: the call takes plain numbers.
    match unsafe { libc::syscall(libc::SYS_setpgid, 0, id, OWN_CALL) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Sets a signal to `SIG_DFL` or `SIG_IGN`, in a way that an observer is not told of.
fn set_disposition(signal: c_int, disposition: libc::sighandler_t) {
    // The kernel's structure starts with the handler on both architectures that can be observed.
    let (action, mask_bytes) = ([disposition, 0, 0, 0], 8usize);
    // SAFETY: neither disposition runs any code, and the kernel only reads `action`.
    unsafe {
        if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                &raw const action,
                0usize,
                mask_bytes,
                OWN_CALL,
            );
        } else {
            libc::signal(signal, disposition);
        }
    }
}

extern "C" fn run_child(plan: *mut c_void) -> c_int {
    // SAFETY: the parent's thread is suspended, so nothing else uses the plan.
    let plan = unsafe { &mut *plan.cast::<Plan>() };
    // SAFETY: the plan's pointers are to live C strings, in arrays that end with null.
    let error = unsafe { execute(plan) };
    plan.errno = error.raw_os_error().unwrap_or(libc::EINVAL);
    127
}

/// Makes system calls only, and returns only on failure.
unsafe fn execute(plan: &Plan) -> io::Error {
    // SAFETY: as the caller promises.
    unsafe {
        let count = plan.descriptors.len() as c_int;
        let mut sources = [0; MOST_DESCRIPTORS];
        for (source, &descriptor) in sources.iter_mut().zip(&plan.descriptors) {
            // A low one could be overwritten before its turn.
            *source = match descriptor < count {
                true => libc::fcntl(descriptor, libc::F_DUPFD, count),
                false => descriptor,
            };
        }
        let mut targets = (0..count).zip(sources);
        if join(plan.group).is_err()
            || libc::chdir(plan.directory.as_ptr()) != 0
            || targets.any(|(target, source)| libc::dup2(source, target) < 0)
        {
            return io::Error::last_os_error();
        }
        close_from(count);
        if let Some(mask) = plan.umask {
            libc::umask(mask);
        }
        for &(resource, limit) in &plan.limits {
            if let Err(errno) = rustix::process::setrlimit(resource, limit) {
                return errno.into();
            }
        }
        // lit's workers ignore SIGINT, and its tests inherit that.
        set_disposition(libc::SIGINT, libc::SIG_IGN);
        for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
            set_disposition(signal, libc::SIG_DFL);
        }
        // Our handler must not run in the child, which shares our memory.
        if !ignores_termination() {
            set_disposition(libc::SIGTERM, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &plan.blocked, ptr::null_mut());
        libc::execve(plan.program.as_ptr(), plan.args.as_ptr(), plan.env.as_ptr());
        io::Error::last_os_error()
    }
}

/// # Safety
/// Only for a new process, which will use none of the descriptors from `first` on.
pub(super) unsafe fn close_from(first: c_int) {
    // SAFETY: as the caller promises.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
            // Before Linux 5.9. Ours close on exec anyway, and inherited ones have low numbers.
            (first..1024).for_each(|descriptor| _ = libc::close(descriptor));
        }
    }
}

/// `None` if it has gone, or its group lies outside our namespace: rustix cannot take that answer, 0.
pub fn group_of(process: Pid) -> Option<Pid> {
    // SAFETY: the call takes and gives plain numbers.
    Pid::from_raw(unsafe { libc::getpgid(process.as_raw_pid()) }.max(0))
}

/// As [`group_of`], for its session.
pub(super) fn session_of(process: Pid) -> Option<Pid> {
    // SAFETY: the call takes and gives plain numbers.
    Pid::from_raw(unsafe { libc::getsid(process.as_raw_pid()) }.max(0))
}
