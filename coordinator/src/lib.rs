//! Decides when and where a job runs.
//!
//! [`scheduler`] makes every decision, with no I/O and no clock. [`embedded`] drives it for threads
//! of one process, and `server`, a feature, for clients and workers over gRPC.

pub mod embedded;
pub mod scheduler;
#[cfg(feature = "server")]
pub mod server;
