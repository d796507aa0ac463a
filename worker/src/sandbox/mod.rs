//! Running jobs among files that came from another machine, at that machine's paths.
//!
//! A [`Root`] is a folder in which inputs are laid out. [`enter`] makes it the calling process's
//! `/`, with nothing else of the machine in view; an [`Executor`](crate::Executor) made afterwards
//! runs jobs there. [`host`] does both for a parent process, which keeps the blobs and the token.

mod changes;
mod host;
#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod platform;
mod root;

pub use changes::Moment;
pub use host::host;
pub(crate) use host::{Reply, Request, frame};
pub(crate) use platform::remove_tree;
pub use platform::{enter, identity, loader_of};
pub use root::{LayoutError, Root};
