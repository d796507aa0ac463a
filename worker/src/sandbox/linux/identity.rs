//! What a test inherits from the client's process, wherever it runs.
#![allow(unsafe_code)]

use std::io;

use floodlit_proto::grpc::fleet::Identity;
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};

use crate::process::linux::limit_every_command;

/// The process must have one thread.
pub(super) fn take_on(identity: Identity) -> io::Result<()> {
    if let Some(mask) = identity.umask {
        process::umask(Mode::from_bits_truncate(mask));
    }
    if let Some(nice) = identity.nice {
        process::setpriority_process(None, nice).ok();
    }
    if let Some(personality) = identity.personality {
        // SAFETY: it takes a plain number, and bears only on the programs that are started later.
        unsafe { libc::personality(personality.into()) };
    }
    take_signals(identity);
    let ours = [
        (Resource::Stack, identity.stack_bytes),
        (Resource::As, identity.address_space_bytes),
        (Resource::Data, identity.data_bytes),
        (Resource::Fsize, identity.file_size_bytes),
        (Resource::Core, identity.core_file_bytes),
        (Resource::Memlock, identity.locked_bytes),
        (Resource::Sigpending, identity.pending_signals),
        (Resource::Msgqueue, identity.message_queue_bytes),
        (Resource::Locks, identity.file_locks),
        (Resource::Rss, identity.resident_bytes),
        (Resource::Nice, identity.nice_ceiling),
        (Resource::Rtprio, identity.realtime_priority),
        (Resource::Rttime, identity.realtime_microseconds),
    ];
    for (resource, limit) in ours.into_iter().filter_map(within_hard_limit) {
        process::setrlimit(resource, limit)?;
    }
    // This process runs all of a worker's slots, and needs more of these than one test does.
    let commands = [
        (Resource::Nofile, identity.open_files),
        (Resource::Cpu, identity.cpu_seconds),
    ];
    limit_every_command(commands.into_iter().filter_map(within_hard_limit).collect());
    Ok(())
}

fn within_hard_limit((resource, wanted): (Resource, Option<u64>)) -> Option<(Resource, Rlimit)> {
    let maximum = process::getrlimit(resource).maximum;
    let current = Some(wanted?.min(maximum.unwrap_or(u64::MAX))).filter(|it| *it != u64::MAX);
    Some((resource, Rlimit { current, maximum }))
}

fn take_signals(identity: Identity) {
    // This process needs the first two as they are, and Rust's runtime handles the others.
    let ours = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGSEGV, libc::SIGBUS];
    let has = |set: u64, signal: i32| set >> (signal - 1) & 1 == 1;
    // SAFETY: no handler is installed, and the set is emptied before it is used. A call for a signal
    // that cannot be changed fails, and does nothing.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::sigemptyset(&mut blocked);
        for signal in 1..=64 {
            if let Some(ignored) = identity.ignored_signals.filter(|_| !ours.contains(&signal)) {
                libc::signal(
                    signal,
                    if has(ignored, signal) {
                        libc::SIG_IGN
                    } else {
                        libc::SIG_DFL
                    },
                );
            }
            if has(identity.blocked_signals.unwrap_or_default(), signal) {
                libc::sigaddset(&mut blocked, signal);
            }
        }
        libc::sigprocmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut());
    }
}
