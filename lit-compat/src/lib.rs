//! What a lit suite means.
//!
//! [`find_tests`] has the suite's own lit read its configs, in a Python process, or reads a `[suite]`
//! from `floodlit.toml`. It gives a [`Discovery`] of [`Test`]s, each in a [`Suite`]. Everything per
//! test is then Rust: [`Test::plan`] reads the directives and gives a [`Plan`], which is a verdict, a
//! job for a worker, or a referral to the [`Pool`], where lit's own code runs the test. A
//! [`Loader`] finds the tests of a suite that needs a build's site config. With a [`Prober`], it judges
//! a lit that is not a known release by what that lit does.
//!
//! [`format`] lets such a test be observed and cached. [`syntax`] parses a job's commands, [`gtest`] reads what a GoogleTest shard left, and [`times`]
//! keeps lit's timing file. [`pyregex`] and [`python_text`] give Python's meaning to patterns and text.

mod compat;
mod construct;
mod discovery;
mod error;
mod filters;
mod find;
mod findings;
pub mod format;
pub mod gtest;
mod loader;
mod options;
mod plan;
mod planner;
mod probes;
pub mod pyregex;
mod python;
pub mod python_text;
mod scope;
mod script;
mod suite;
pub mod syntax;
mod temporary_folder;
mod test;
pub mod times;
mod toml_suite;

#[allow(deprecated)]
pub use compat::discover;
pub use discovery::Discovery;
pub use error::LoadError;
pub use find::find_tests;
pub use loader::{JobRunner, Loader, Prober, Provenance};
pub use options::{DiagnosticLevel, LoadOptions, Order};
pub use plan::{Decided, Plan};
pub use python::pool::{Pool, PoolError};
pub use python::result::{PythonMetric, PythonResult, ResultCode};
pub use suite::Suite;
pub use test::Test;
