//! The system calls through which a process can depend on the world, and what each means.

use libc::*;

use crate::observe::recorder::Access::{self, Alter, Look, Make, Overwrite, Read, Stat, Update};

#[cfg(target_arch = "x86_64")]
pub const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const ARCHITECTURE: u32 = 0xc000_00b7;

/// Calls from this number on are newer than this table, so nothing is assumed of them.
pub const FIRST_UNKNOWN: c_long = 463;
const SYS_FCHMODAT2: c_long = 452;

/// The options of `prctl` whose answer changes under a filter.
pub const FILTER_PRCTLS: [c_int; 3] = [PR_GET_NO_NEW_PRIVS, PR_GET_SECCOMP, PR_SET_SECCOMP];
/// This bit of a number marks a call of x86-64's 32-bit ABI.
const X32_CALL: c_int = 0x4000_0000;

/// Where a call has a path: the indexes of the arguments.
#[derive(Clone, Copy)]
pub struct Place {
    pub folder: Option<usize>,
    pub path: usize,
}

/// Whether a link at the end of the path is followed.
#[derive(Clone, Copy)]
pub enum Follow {
    Always,
    Never,
    /// Unless the argument at this index has AT_SYMLINK_NOFOLLOW.
    ByFlags(usize),
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Path(Place, Follow, Access),
    /// The flags are the next argument, or start the structure that it points to.
    Open {
        place: Place,
        indirect: bool,
    },
    Execute(Place),
    List,
    Socket,
    Connect,
    Bind,
    Detach,
    /// Reaches files in a way that cannot be followed.
    Opaque(&'static str),
    SetSignalHandler,
    /// A debugger attaches to a process that is already running.
    Attach,
    /// It cannot be observed without a change to what the program sees.
    Unobservable(&'static str),
}

use Follow::{Always, ByFlags, Never};
use Meaning::{Execute, Opaque, Path, Unobservable};

const fn plain(path: usize) -> Place {
    Place { folder: None, path }
}

const fn at(folder: usize) -> Place {
    Place {
        folder: Some(folder),
        path: folder + 1,
    }
}

const fn open(place: Place, indirect: bool) -> Meaning {
    Meaning::Open { place, indirect }
}

/// What is moved or linked into the scratch files will be read there unseen, so it counts as read.
const RENAME_AT: &[Meaning] = &[
    Path(at(0), Never, Read),
    Path(at(0), Never, Alter),
    Path(at(2), Never, Alter),
    Path(at(2), Never, Make),
];

const COMMON: &[(c_long, &[Meaning])] = &[
    (SYS_openat, &[open(at(0), false)]),
    (SYS_newfstatat, &[Path(at(0), ByFlags(3), Stat)]),
    (SYS_statx, &[Path(at(0), ByFlags(2), Stat)]),
    (SYS_faccessat, &[Path(at(0), Always, Look)]),
    (SYS_faccessat2, &[Path(at(0), ByFlags(3), Look)]),
    (SYS_readlinkat, &[Path(at(0), Never, Look)]),
    (SYS_chdir, &[Path(plain(0), Always, Look)]),
    (SYS_execve, &[Execute(plain(0))]),
    (SYS_execveat, &[Execute(at(0))]),
    (SYS_getdents64, &[Meaning::List]),
    (SYS_openat2, &[open(at(0), true)]),
    (SYS_statfs, &[Path(plain(0), Always, Look)]),
    (SYS_getxattr, &[Path(plain(0), Always, Look)]),
    (SYS_lgetxattr, &[Path(plain(0), Never, Look)]),
    (SYS_listxattr, &[Path(plain(0), Always, Look)]),
    (SYS_llistxattr, &[Path(plain(0), Never, Look)]),
    (SYS_inotify_add_watch, &[Path(plain(1), Always, Look)]),
    (SYS_mkdirat, &[Path(at(0), Never, Make)]),
    (SYS_mknodat, &[Path(at(0), Never, Make)]),
    (SYS_symlinkat, &[Path(at(1), Never, Make)]),
    (
        SYS_linkat,
        &[Path(at(0), Always, Read), Path(at(2), Never, Make)],
    ),
    (SYS_unlinkat, &[Path(at(0), Never, Alter)]),
    (SYS_renameat2, RENAME_AT),
    (SYS_truncate, &[Path(plain(0), Always, Alter)]),
    (SYS_fchmodat, &[Path(at(0), Always, Alter)]),
    (SYS_FCHMODAT2, &[Path(at(0), ByFlags(3), Alter)]),
    (SYS_fchownat, &[Path(at(0), ByFlags(4), Alter)]),
    (SYS_utimensat, &[Path(at(0), ByFlags(3), Alter)]),
    (SYS_setxattr, &[Path(plain(0), Always, Alter)]),
    (SYS_lsetxattr, &[Path(plain(0), Never, Alter)]),
    (SYS_removexattr, &[Path(plain(0), Always, Alter)]),
    (SYS_lremovexattr, &[Path(plain(0), Never, Alter)]),
    (SYS_socket, &[Meaning::Socket]),
    (SYS_connect, &[Meaning::Connect]),
    (SYS_bind, &[Meaning::Bind]),
    (SYS_setsid, &[Meaning::Detach]),
    (SYS_setpgid, &[Meaning::Detach]),
    (SYS_rt_sigaction, &[Meaning::SetSignalHandler]),
    (SYS_ptrace, &[Meaning::Attach]),
    (SYS_prctl, &[Unobservable("seccomp")]),
    (SYS_seccomp, &[Unobservable("seccomp")]),
    (SYS_landlock_restrict_self, &[Unobservable("Landlock")]),
    (SYS_io_uring_setup, &[Opaque("io_uring")]),
    (SYS_open_by_handle_at, &[Opaque("file handles")]),
    (SYS_chroot, &[Opaque("chroot")]),
    (SYS_pivot_root, &[Opaque("pivot_root")]),
    (SYS_mount, &[Opaque("mount")]),
    (SYS_move_mount, &[Opaque("mount")]),
    (SYS_open_tree, &[Opaque("mount")]),
    (SYS_name_to_handle_at, &[Opaque("file handles")]),
    (SYS_fanotify_init, &[Opaque("fanotify")]),
    (SYS_umount2, &[Opaque("mount")]),
    (SYS_fsopen, &[Opaque("mount")]),
    (SYS_fspick, &[Opaque("mount")]),
    (SYS_mount_setattr, &[Opaque("mount")]),
    (SYS_shmget, &[Opaque("System V IPC")]),
    (SYS_semget, &[Opaque("System V IPC")]),
    (SYS_msgget, &[Opaque("System V IPC")]),
    (SYS_mq_open, &[Opaque("a message queue")]),
    (SYS_mq_unlink, &[Opaque("a message queue")]),
    (SYS_add_key, &[Opaque("the kernel's keyrings")]),
    (SYS_request_key, &[Opaque("the kernel's keyrings")]),
    (SYS_keyctl, &[Opaque("the kernel's keyrings")]),
    (SYS_setns, &[Opaque("namespaces")]),
];

#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, &[Meaning])] = &[
    (SYS_access, &[Path(plain(0), Always, Look)]),
    (SYS_readlink, &[Path(plain(0), Never, Look)]),
    (SYS_open, &[open(plain(0), false)]),
    (SYS_stat, &[Path(plain(0), Always, Stat)]),
    (SYS_lstat, &[Path(plain(0), Never, Stat)]),
    (SYS_creat, &[Path(plain(0), Always, Overwrite)]),
    (SYS_getdents, &[Meaning::List]),
    (SYS_mkdir, &[Path(plain(0), Never, Make)]),
    (SYS_mknod, &[Path(plain(0), Never, Make)]),
    (SYS_symlink, &[Path(plain(1), Never, Make)]),
    (
        SYS_link,
        &[Path(plain(0), Always, Read), Path(plain(1), Never, Make)],
    ),
    (SYS_unlink, &[Path(plain(0), Never, Alter)]),
    (SYS_rmdir, &[Path(plain(0), Never, Alter)]),
    (SYS_renameat, RENAME_AT),
    (
        SYS_rename,
        &[
            Path(plain(0), Never, Read),
            Path(plain(0), Never, Alter),
            Path(plain(1), Never, Alter),
            Path(plain(1), Never, Make),
        ],
    ),
    (SYS_chmod, &[Path(plain(0), Always, Alter)]),
    (SYS_chown, &[Path(plain(0), Always, Alter)]),
    (SYS_lchown, &[Path(plain(0), Never, Alter)]),
    (SYS_utime, &[Path(plain(0), Always, Alter)]),
    (SYS_utimes, &[Path(plain(0), Always, Alter)]),
    (SYS_futimesat, &[Path(at(0), Always, Alter)]),
];

/// The C library's bindings lack `renameat` here.
#[cfg(target_arch = "aarch64")]
const OLDER: &[(c_long, &[Meaning])] = &[(38, RENAME_AT)];

pub fn numbers() -> impl Iterator<Item = c_long> {
    COMMON.iter().chain(OLDER).map(|(number, _)| *number)
}

pub fn meanings(call: &seccomp_data) -> &'static [Meaning] {
    // Each of its calls would have to wait for the supervisor, which does not know their numbers.
    if call.arch != ARCHITECTURE || call.nr > 0 && call.nr & X32_CALL != 0 {
        return &[Unobservable("32-bit system calls")];
    }
    let mut known = COMMON.iter().chain(OLDER);
    match known.find(|(number, _)| *number == c_long::from(call.nr)) {
        Some((_, meanings)) => meanings,
        None if c_long::from(call.nr) < FIRST_UNKNOWN && call.nr >= 0 => &[],
        None => &[Opaque("a system call that floodlit does not know")],
    }
}

/// Whether the last link is followed, and what is done to the file.
pub fn open_mode(flags: c_int) -> (bool, Access) {
    let has = |flag: c_int| flags & flag == flag;
    let access = if has(O_PATH) {
        // The descriptor serves for little but `fstat`.
        Stat
    } else if has(O_CREAT | O_EXCL) {
        Make
    } else if has(O_CREAT | O_TRUNC) {
        Overwrite
    } else if has(O_APPEND) && flags & O_ACCMODE != O_RDONLY {
        Access::Append
    } else if flags & (O_ACCMODE | O_CREAT | O_TRUNC) != O_RDONLY {
        Update
    } else {
        Read
    };
    (!has(O_NOFOLLOW) && access != Make, access)
}
