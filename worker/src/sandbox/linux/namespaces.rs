//! Leaving the machine's users, mounts, processes and network behind.

#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::path::Path;
use std::{fs, io, mem};

use floodlit_proto::grpc::fleet::Identity;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, Signal, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::identity::take_on;
use super::{context, mounts};

const HINT: &str = "hint: this needs unprivileged user namespaces. See the sysctls \
    user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or the \
    container's seccomp profile and masked paths. In a container that is there for floodlit alone, \
    give the worker --isolation container, or an engine's client --remote-isolation container";

/// Makes `root` the caller's `/`, as `identity`, with no capabilities and only a loopback network.
/// `root` must have the folders `dev`, `proc` and `sys`.
///
/// The process must have one thread. The call returns in a grandchild, which keeps the caller's
/// descriptors and environment. The original process exits with that one's code. When either ends,
/// so does all that was started inside.
pub fn enter(root: &Path, identity: Identity) -> io::Result<()> {
    leave_machine(identity, libc::CLONE_NEWPID)?;
    continue_in_child(|| ())?;
    mounts::switch_root(root, mounts::mount_proc).map_err(explain)?;
    drop_capabilities().map_err(context("drop capabilities"))?;
    take_on(identity).map_err(context("set limits"))?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // The namespace's first process stays behind to reap orphans.
    continue_in_child(|| ())
}

/// As [`enter`], but in the calling process, which stays among its neighbours. Linux refuses a new
/// `/proc` inside a sandbox that has covered part of its own, as bubblewrap and Docker do.
pub(in crate::sandbox) fn enter_nested(root: &Path, identity: Identity) -> io::Result<()> {
    leave_machine(identity, 0)?;
    mounts::switch_root(root, mounts::share_proc).map_err(explain)?;
    drop_capabilities().map_err(context("drop capabilities"))?;
    take_on(identity).map_err(context("set limits"))
}

fn leave_machine(identity: Identity, more_flags: libc::c_int) -> io::Result<()> {
    unshare(identity, more_flags)
        .map_err(context("make namespaces"))
        .map_err(explain)?;
    raise_loopback().map_err(context("start the sandbox's network"))
}

fn explain(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{error}\n{HINT}"))
}

/// Gives up the terminal, and all inherited descriptors but the first three.
pub(in crate::sandbox) fn detach() {
    process::setsid().ok();
    let entries = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open: Vec<i32> = entries
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: the process is new, so nothing in it owns one of these.
        unsafe { libc::close(descriptor) };
    }
}

fn unshare(identity: Identity, more_flags: libc::c_int) -> io::Result<()> {
    let outer = Identity::of_this_process();
    let (user, group) = (outer.user_id, outer.group_id);
    let flags = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | more_flags
        | libc::CLONE_NEWNET
        | libc::CLONE_NEWIPC;
    // SAFETY: takes no pointers, and leaves the table of descriptors shared.
    if unsafe { libc::unshare(flags) } != 0 {
        return Err(io::Error::last_os_error());
    }
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write(
        "/proc/self/uid_map",
        format!("{} {user} 1", identity.user_id),
    )?;
    fs::write(
        "/proc/self/gid_map",
        format!("{} {group} 1", identity.group_id),
    )
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid ifreq.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: SIOCSIFFLAGS reads one ifreq, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// After this, even user 0 gains none by running a program.
pub(super) fn drop_capabilities() -> io::Result<()> {
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            // A container may lack the capability that this takes.
            Err(Errno::INVAL | Errno::PERM) => break,
            removed => removed?,
        }
    }
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    Ok(thread::set_capabilities(None, sets)?)
}

/// The parent never returns: it reaps until the child ends, calls `clean_up`, and exits as the child did.
pub(super) fn continue_in_child(clean_up: fn()) -> io::Result<()> {
    // SAFETY: the process is new, and has one thread.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => return Ok(()),
        child => child,
    };
    let code = loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended.as_raw_nonzero().get() == child => {
                let signal = status.terminating_signal().unwrap_or_default();
                break status.exit_status().unwrap_or(128 + signal);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break 1,
        }
    };
    clean_up();
    // SAFETY: ends the process, without the clean-up that is now the child's to do.
    unsafe { libc::_exit(code) }
}
