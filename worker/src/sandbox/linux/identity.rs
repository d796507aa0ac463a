//! What a test inherits from the client's process, wherever it runs.

use std::io;

use floodlit_proto::grpc::fleet::Identity;
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};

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
