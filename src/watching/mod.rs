//! The parts of `watch`.
//!
//! A [`Watcher`] turns the system's events into [`Saves`]. It compares the files in its [`Scope`]
//! with a `snapshot`, and leaves out the `outputs` of a round. A round runs the [`BuildCommand`], and
//! takes its tests from [`Suites`], which reads the configs again only when it must.

mod build;
mod outputs;
mod process;
mod saves;
mod scope;
mod snapshot;
mod suites;
mod watcher;

pub use build::{BuildCommand, Built};
pub use outputs::Phase;
pub use saves::Saves;
pub use scope::Scope;
pub use suites::Suites;
pub use watcher::Watcher;
