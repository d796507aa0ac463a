//! Noticing what a root without capabilities is refused, and a real root would not be.
//!
//! A worker shows a root client's tests the user id 0, and gives them no capability. The supervisor
//! has the same rights as they have, so it can ask the kernel what they will be told. In a container
//! they have the worker's user instead, so a test that asks about it is noticed too.
#![allow(
    non_upper_case_globals,
    reason = "the C library's names for system calls"
)]

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use libc::*;
use rustix::fs::Access as Right;
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, capabilities};

use super::seccomp::read_memory;
use crate::observe::recorder::Access;

/// Whether the client is root, where the tests cannot be given its user.
static IS_CLIENT_ROOT: OnceLock<bool> = OnceLock::new();

pub static IS_POWERLESS_ROOT: LazyLock<bool> = LazyLock::new(|| {
    let may_override =
        capabilities(None).map(|it| it.effective.contains(CapabilitySet::DAC_OVERRIDE));
    *IS_CLIENT_ROOT.get_or_init(is_root) && may_override != Ok(true)
});

static IS_ANOTHER_USER: LazyLock<bool> =
    LazyLock::new(|| *IS_CLIENT_ROOT.get_or_init(is_root) != is_root());

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Call it before the first test, in a process that could not take on the client's user.
#[cfg(feature = "fleet")]
pub fn stand_in_for(user_id: u32) {
    IS_CLIENT_ROOT.get_or_init(|| user_id == 0);
}

const ID_QUESTIONS: [c_long; 3] = [SYS_getuid, SYS_geteuid, SYS_getresuid];

/// The calls that need a privilege unless these arguments name root, or nobody.
const ID_CALLS: &[(c_long, &[usize])] = &[
    (SYS_setuid, &[0]),
    (SYS_setgid, &[0]),
    (SYS_setfsuid, &[0]),
    (SYS_setfsgid, &[0]),
    (SYS_setreuid, &[0, 1]),
    (SYS_setregid, &[0, 1]),
    (SYS_setresuid, &[0, 1, 2]),
    (SYS_setresgid, &[0, 1, 2]),
    (SYS_fchown, &[1, 2]),
    (SYS_fchownat, &[2, 3]),
    #[cfg(target_arch = "x86_64")]
    (SYS_chown, &[1, 2]),
    #[cfg(target_arch = "x86_64")]
    (SYS_lchown, &[1, 2]),
];

/// The calls that may need a privilege whatever their arguments, or that tell whether there is one.
const OTHER_CALLS: [c_long; 21] = [
    SYS_acct,
    SYS_adjtimex,
    SYS_bpf,
    SYS_capget,
    SYS_capset,
    SYS_clock_settime,
    SYS_fsetxattr,
    SYS_ioprio_set,
    SYS_lsetxattr,
    SYS_mlock,
    SYS_mlockall,
    SYS_perf_event_open,
    SYS_sched_setattr,
    SYS_sched_setscheduler,
    SYS_setdomainname,
    SYS_setgroups,
    SYS_sethostname,
    SYS_setpriority,
    SYS_setxattr,
    SYS_syslog,
    SYS_unshare,
];

/// The calls that the supervisor must then be told of too.
pub fn numbers() -> impl Iterator<Item = c_long> {
    let all = ID_CALLS
        .iter()
        .map(|(number, _)| *number)
        .chain(OTHER_CALLS);
    let all = all.chain([SYS_prlimit64]).filter(|_| *IS_POWERLESS_ROOT);
    all.chain(ID_QUESTIONS.into_iter().filter(|_| *IS_ANOTHER_USER))
}

/// Whether the call would show that the test's user is root and the client's is not, or the reverse.
pub fn shows_another_user(call: &seccomp_notif) -> bool {
    let number = c_long::from(call.data.nr);
    *IS_ANOTHER_USER && (ID_QUESTIONS.contains(&number) || ID_CALLS.iter().any(|it| it.0 == number))
}

pub fn may_need_privilege(call: &seccomp_notif) -> bool {
    let (number, args) = (c_long::from(call.data.nr), call.data.args);
    let is_device = |mode: u64| matches!(mode as mode_t & S_IFMT, S_IFCHR | S_IFBLK);
    match number {
        SYS_mknodat => is_device(args[2]),
        #[cfg(target_arch = "x86_64")]
        SYS_mknod => is_device(args[1]),
        SYS_prlimit64 => args[2] != 0 && raises_hard_limit(call.pid, args[1], args[2]),
        _ => match ID_CALLS.iter().find(|(it, _)| *it == number) {
            Some((_, ids)) => ids.iter().any(|&at| !matches!(args[at] as i32, 0 | -1)),
            None => OTHER_CALLS.contains(&number),
        },
    }
}

/// `/proc/PID/limits` has a heading, and then a line for each resource in the order of their numbers.
fn raises_hard_limit(thread: u32, resource: u64, address: u64) -> bool {
    let mut wanted = [[0; 8]; 2];
    let mut fits = || {
        read_memory(thread as i32, address, wanted.as_flattened_mut()).ok()?;
        let limits = std::fs::read_to_string(format!("/proc/{thread}/limits")).ok()?;
        let line = limits.lines().nth(resource as u32 as usize + 1)?;
        let hard = line.get(26..)?.split_whitespace().nth(1)?;
        Some(u64::from_ne_bytes(wanted[1]) <= hard.parse().unwrap_or(u64::MAX))
    };
    fits() != Some(true)
}

/// Whether the modes of `path`, or of the folders above it, keep the call from it.
pub fn is_refused(call: &seccomp_data, path: &Path, access: Access) -> bool {
    let refuses = |path: &Path, right| rustix::fs::access(path, right) == Err(Errno::ACCESS);
    let may_not_change_folder = || path.parent().is_some_and(|it| refuses(it, Right::WRITE_OK));
    let asked = |at: usize| Right::from_bits_truncate(call.args[at] as _);
    let right = match (c_long::from(call.nr), access) {
        (SYS_faccessat | SYS_faccessat2, _) => asked(2),
        #[cfg(target_arch = "x86_64")]
        (SYS_access, _) => asked(1),
        (SYS_chdir | SYS_execve | SYS_execveat, _) => Right::EXEC_OK,
        (SYS_truncate, _) | (_, Access::Connect) => Right::WRITE_OK,
        (_, Access::Look | Access::Stat) => Right::EXISTS,
        (_, Access::Read | Access::List) => Right::READ_OK,
        (_, Access::Make | Access::Alter) => return may_not_change_folder(),
        (_, Access::Overwrite | Access::Update | Access::Append) if path.exists() => {
            Right::READ_OK | Right::WRITE_OK
        }
        (_, Access::Overwrite | Access::Update | Access::Append) => return may_not_change_folder(),
    };
    // Root too can run only a file that someone may run.
    let is_for_nobody = || {
        path.metadata()
            .is_ok_and(|it| it.is_file() && it.mode() & 0o111 == 0)
    };
    refuses(path, right) && !(right.contains(Right::EXEC_OK) && is_for_nobody())
}
