//! What a test inherits from the client's process, wherever it runs.

use std::{fs, io};

use floodlit_proto::grpc::fleet::Identity;
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};

/// This process's own, for its tests to appear to run as elsewhere.
pub fn identity() -> Identity {
    let limit = |resource| Some(process::getrlimit(resource).current.unwrap_or(u64::MAX));
    Identity {
        user_id: process::geteuid().as_raw(),
        group_id: process::getegid().as_raw(),
        umask: umask(),
        stack_bytes: limit(Resource::Stack),
        address_space_bytes: limit(Resource::As),
        data_bytes: limit(Resource::Data),
        file_size_bytes: limit(Resource::Fsize),
    }
}

/// The system call reads it only by setting it, which other threads would feel.
fn umask() -> Option<u32> {
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let digits = status.lines().find_map(|it| it.strip_prefix("Umask:"))?;
    u32::from_str_radix(digits.trim(), 8).ok()
}

pub(super) fn take_umask_and_limits(identity: Identity) -> io::Result<()> {
    if let Some(mask) = identity.umask {
        process::umask(Mode::from_bits_truncate(mask));
    }
    for (resource, wanted) in [
        (Resource::Stack, identity.stack_bytes),
        (Resource::As, identity.address_space_bytes),
        (Resource::Data, identity.data_bytes),
        (Resource::Fsize, identity.file_size_bytes),
    ] {
        let Some(wanted) = wanted else { continue };
        let maximum = process::getrlimit(resource).maximum;
        let current = Some(wanted.min(maximum.unwrap_or(u64::MAX))).filter(|it| *it != u64::MAX);
        process::setrlimit(resource, Rlimit { current, maximum })?;
    }
    Ok(())
}
