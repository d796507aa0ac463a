//! Owns runs, on the machine that has the files.
//!
//! A [`Session`] holds what outlives a run: the [`Store`] and the warm tools. A [`Selection`]
//! narrows and orders the discovered tests, and the session makes a [`RunPlan`] of it, which never
//! changes. [`Session::run`] then sees each test through to its record in [`Finished`], and tells a
//! listener of each [`Event`]. Nothing here prints.
//!
//! `run/lifecycle.rs` decides what happens next to a test, and `run/driver.rs` does it, with the
//! stores of passes in `cache` and the other machines in [`remote`]. `affected` judges a pass after a
//! program has changed.

mod affected;
mod cache;
pub mod changed;
mod compat;
mod doctor;
mod fresh_folders;
mod git;
pub mod github;
mod grep;
mod job;
mod paths;
pub mod remote;
mod rules;
mod run;
mod selection;
mod session;
mod store;
mod triage;
mod why;

#[allow(deprecated)]
pub use compat::{Answer, Backend, Checker, Memory, Offer, Remembering, Reply, Runner};
pub use doctor::Diagnosis;
pub use git::head_commit;
pub use grep::Grep;
pub use rules::{SuiteRules, history_id};
pub use run::{AffectedTests, Ending, Event, Finished, RunPlan, Settings, Tally};
pub use selection::Selection;
pub use session::{RunError, Session};
pub use store::{DEFAULT_MAX_BYTES, Store, StoreOptions, default_cache_folder};
pub use triage::{Baseline, Triage};
pub use why::Explanation;
