//! Talking gRPC, to a coordinator or to any REAPI service.
//!
//! A [`Target`] is a checked URL with its credentials, and gives [`Connection`]s. Over one,
//! [`Cache`] moves blobs and action results, [`Execution`] runs actions, and [`open_run`] starts a
//! run on a coordinator. [`fleet`] and [`reapi`] hold the generated messages and services.

pub mod batch;
mod cache;
mod connection;
mod execution;
mod identity;
mod packet;
mod retry;
mod run;
mod shared;
mod transfer;

/// Generated from `floodlit/v1/fleet.proto`, which documents the protocol.
#[allow(clippy::large_enum_variant)]
pub mod fleet {
    include!(concat!(env!("OUT_DIR"), "/floodlit.fleet.v1.rs"));
}

pub use bazel_remote_apis::build::bazel::remote::execution::v2 as reapi;
pub use bazel_remote_apis::build::bazel::semver;
pub use bazel_remote_apis::google;
pub use cache::Cache;
pub use connection::{ConnectError, Connection, Credentials, Target, Token, describe};
pub use execution::{Execution, Unanswered};
pub use packet::{Unpacked, pack};
pub use retry::{Backoff, is_transient, retry_delay, status_from};
pub use run::{RunResults, RunSender, open_run};
pub use shared::{SharedSet, SharedSets};
pub use tonic::{self, Code, Status};
pub use transfer::{CHUNK_BYTES, Source, ZSTD, ZSTD_LEVEL, pack_blob};

use crate::Digest;

/// The most that one message may hold, on the wire or unpacked.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Named in each request, so that no server must guess it from the length of a hash.
const SHA256: i32 = reapi::digest_function::Value::Sha256 as i32;

/// Changes when peers of the last one could no longer be understood.
const PROTOCOL: u32 = 1;

impl fleet::Version {
    pub fn current() -> fleet::Version {
        fleet::Version {
            protocol: PROTOCOL,
            release: env!("CARGO_PKG_VERSION").to_owned(),
        }
    }

    /// Refuses a peer that this release cannot talk to.
    pub fn check(peer: Option<&fleet::Version>) -> Result<(), Status> {
        let peer = peer.cloned().unwrap_or_default();
        if peer.protocol == PROTOCOL {
            return Ok(());
        }
        Err(Status::failed_precondition(format!(
            "floodlit {:.40} (protocol {}) cannot talk to floodlit {} (protocol {PROTOCOL}); \
             install the same release on both",
            peer.release,
            peer.protocol,
            env!("CARGO_PKG_VERSION"),
        )))
    }
}

impl fleet::Standing {
    pub fn word(self) -> &'static str {
        match self {
            fleet::Standing::Active => "active",
            fleet::Standing::Draining => "draining",
            fleet::Standing::SetAside => "set aside",
        }
    }
}

impl From<Digest> for reapi::Digest {
    fn from(Digest { hash, size_bytes }: Digest) -> Self {
        reapi::Digest { hash, size_bytes }
    }
}

impl From<reapi::Digest> for Digest {
    fn from(reapi::Digest { hash, size_bytes }: reapi::Digest) -> Self {
        Digest { hash, size_bytes }
    }
}
