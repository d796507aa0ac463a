//! Decides when and where a job runs.
//!
//! [`scheduler`] makes every decision, with no I/O and no clock. [`embedded`] drives it for threads
//! of one process.

pub mod embedded;
pub mod scheduler;
