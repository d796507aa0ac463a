//! Owns one run, on the machine that has the files.
//!
//! [`Memory`] opens the store. A [`Runner`] takes it, and discovers the tests. A [`Selection`]
//! narrows and orders them, and [`Runner::run`] sees each through to its record in [`Finished`]:
//! from the cache, from a slot of this machine, or from a [`Backend`]. Wherever a pass comes from,
//! a [`Checker`] compares what it read with this machine's files, and wherever a failure comes from,
//! the `policy` has the plain path confirm it.

pub mod changed;
pub mod github;
mod grep;
mod memory;
mod parallel;
mod policy;
pub mod remote;
mod rules;
mod run;
mod selection;
mod why;

pub use grep::Grep;
pub use memory::{Checker, DEFAULT_MAX_BYTES, Memory, Remembering, default_cache_folder};
pub use rules::{SuiteRules, history_id};
pub use run::{Answer, Backend, Ending, Finished, Offer, Reply, Runner, Settings, Tally};
pub use selection::Selection;
pub use why::Explanation;
