//! Paths that describe the machine, the process or its terminal.

use std::path::Path;

/// How Linux names a file that is only in memory, which `/dev/stderr` may lead to.
const IN_MEMORY: &str = "/memfd:";

/// These describe the machine or the process itself, or hold nothing.
const NOT_INPUTS: &[&str] = &[
    "/dev/fd",
    "/dev/full",
    "/dev/null",
    "/dev/random",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/meminfo",
    "/proc/mounts",
    "/proc/self",
    "/proc/stat",
    "/proc/sys",
    "/proc/thread-self",
    "/sys/devices/system",
    "/sys/fs/cgroup",
    "/sys/fs/selinux",
    "/sys/kernel/mm",
];

pub fn is_virtual(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_in = |folder: &str| bytes.starts_with(folder.as_bytes());
    if cfg!(windows) {
        // A link may lead to a network path or to a device.
        return is_in(r"\\");
    }
    is_in(IN_MEMORY) || is_in("/proc/") || is_in("/sys/") || (is_in("/dev/") && !is_in("/dev/shm"))
}

pub(super) fn is_terminal_description(path: &Path) -> bool {
    let database = path.ancestors().nth(2).and_then(Path::file_name);
    database.is_some_and(|name| name == "terminfo" || name == ".terminfo")
}

pub(super) fn is_no_input(path: &Path) -> bool {
    let below_proc = path.to_str().and_then(|path| path.strip_prefix("/proc/"));
    below_proc.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        || path
            .to_str()
            .is_some_and(|path| path.starts_with(IN_MEMORY))
        || NOT_INPUTS.iter().any(|known| path.starts_with(known))
}
