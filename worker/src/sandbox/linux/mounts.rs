//! The file system that a sandbox sees.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{env, io};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_change,
    mount_remount, unmount,
};

use super::context;

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/ptmx", "pts/ptmx"),
];
/// Tools count processors here, and warm start learns whether it may use huge pages, and how many.
const MACHINE_FACTS: [&str; 3] = ["devices/system", "fs/cgroup/memory.max", "kernel/mm"];

/// In a new mount namespace.
pub(super) fn switch_root(root: &Path, provide_proc: fn() -> io::Result<()>) -> io::Result<()> {
    mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )
    .and_then(|()| mount_bind(root, root))
    .map_err(context("mount the sandbox's root"))?;
    env::set_current_dir(root)?;
    for point in ["dev", "proc", "sys"] {
        if !fs::symlink_metadata(point)?.is_dir() {
            return Err(io::Error::other(format!("/{point} is not a folder")));
        }
    }
    mount_dev().map_err(context("mount the sandbox's /dev"))?;
    mount_sys().map_err(context("mount the sandbox's /sys"))?;
    provide_proc().map_err(context("mount the sandbox's /proc"))?;
    rustix::process::pivot_root(".", ".")
        .and_then(|()| unmount(".", UnmountFlags::DETACH))
        .map_err(context("change to the sandbox's root"))?;
    env::set_current_dir("/")
}

fn mount_dev() -> io::Result<()> {
    mount("tmpfs", "dev", "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    for name in DEVICES {
        let (outer, inner) = (Path::new("/dev").join(name), Path::new("dev").join(name));
        if outer.exists() {
            File::create(&inner)?;
            bind_read_only(&outer, &inner)?;
        }
    }
    for (link, target) in DEVICE_LINKS {
        symlink(target, link)?;
    }
    fs::create_dir("dev/shm")?;
    fs::set_permissions("dev/shm", PermissionsExt::from_mode(0o1777))?;
    fs::create_dir("dev/pts")?;
    // Only tests of terminals miss it.
    let options = c"newinstance,ptmxmode=0666,mode=620";
    mount("devpts", "dev/pts", "devpts", MountFlags::NOSUID, options).ok();
    Ok(())
}

fn mount_sys() -> io::Result<()> {
    mount("tmpfs", "sys", "tmpfs", MountFlags::NOSUID, c"mode=555")?;
    for name in MACHINE_FACTS {
        let (outer, inner) = (Path::new("/sys").join(name), Path::new("sys").join(name));
        if outer.is_dir() {
            fs::create_dir_all(&inner)?;
        } else if let Some(folder) = inner.parent().filter(|_| outer.exists()) {
            fs::create_dir_all(folder)?;
            File::create(&inner)?;
        }
        // Linux refuses where a container has covered a part.
        if mount_bind(&outer, &inner).is_ok() {
            make_read_only(&inner)?;
        }
    }
    make_read_only(Path::new("sys"))
}

pub(super) fn share_proc() -> io::Result<()> {
    Ok(rustix::mount::mount_bind_recursive("/proc", "proc")?)
}

/// For the first process of a new PID namespace.
pub(super) fn mount_proc() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "proc", "proc", flags, None::<&CStr>)?;
    // If the worker is root, its tests own these, and need no capability to change the kernel's
    // settings through them.
    for entry in fs::read_dir("proc")? {
        let entry = entry?;
        let is_process = entry.file_name() == "1";
        if !is_process && !entry.file_type()?.is_symlink() {
            bind_read_only(&entry.path(), &entry.path())?;
        }
    }
    Ok(())
}

/// A device can still be written, but its mode cannot be changed.
fn bind_read_only(source: &Path, target: &Path) -> io::Result<()> {
    mount_bind(source, target)?;
    make_read_only(target)
}

fn make_read_only(target: &Path) -> io::Result<()> {
    // The kernel refuses to let a user namespace clear these.
    let kept = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
    let kept = MountFlags::from_bits_retain((statvfs(target)?.f_flag & kept).bits() as u32);
    Ok(mount_remount(
        target,
        MountFlags::BIND | MountFlags::RDONLY | kept,
        "",
    )?)
}
