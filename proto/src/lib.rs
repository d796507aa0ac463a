//! The vocabulary that floodlit's parts share.
//!
//! A [`Job`] is one test with everything expanded. An [`Attempt`] says how to run it, and an
//! [`Outcome`] what happened, with the [`Input`]s that it was seen to read. Content is named by
//! [`Digest`]. Paths and commands travel as strings that [`text`] converts without loss.
//!
//! The `grpc` feature adds the module of that name: the services, and clients for them.

mod compat;
mod digest;
#[cfg(feature = "grpc")]
pub mod grpc;
mod shortcuts;
pub mod text;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/floodlit.v1.rs"));
}

#[allow(deprecated)]
pub use compat::lock;
pub use digest::{Hasher, Sha256, sha256, sha256_of_reader};
pub use generated::*;
pub use prost::Message;

/// A job lacks these unless it preserves them: each attempt gets a folder of its own.
pub const TEMPORARY_FOLDER_VARIABLES: [&str; 4] = ["TMP", "TMPDIR", "TEMP", "TEMPDIR"];
