//! What is remembered: blobs, cached results and history.
//!
//! [`Files`] says what is at a path now. [`Keys`] turns a job into a [`Key`], which leads in
//! [`Results`] to a few [`Pass`]es, each standing while its [`Inputs`] hold. [`History`] has each
//! test's [`Past`] and the [`Trace`] of its last pass, in a file of its own.
//! [`Tables`] has the fingerprints of programs' functions, which [`Results`] keeps with the passes.
//! [`Blobs`] and [`Records`] are the bounded stores of a coordinator and its workers, and [`Runs`]
//! has the runs that a coordinator remembers.

mod blobs;
mod compat;
mod database;
mod files;
mod history;
mod key;
mod results;
mod runs;
mod tables;

pub use blobs::{BlobWriter, Blobs, Records};
pub use compat::Depth;
pub use database::{Content, StoreError};
pub use files::{Files, KnownHash, Node, Resolved, Stamp, kind_of, resolve, spelled};
pub use history::{History, NewTrace, Past, PastVerdict, PastVerdicts, Sighting, Trace};
pub use key::{Key, KeyParts, Keys, Roots, Variables};
pub use results::{InputDigests, Inputs, Pass, Results};
pub use runs::{FlakyTest, Runs};
pub use tables::{Allowance, NoTable, Tables};
