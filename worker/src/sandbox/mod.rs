//! Running jobs among files that came from another machine, at that machine's paths.
//!
//! A [`Root`] is a folder in which inputs are laid out. [`enter`] makes it the calling process's
//! `/`, with nothing else of the machine in view; an [`Executor`](crate::Executor) made afterwards
//! runs jobs there. [`host()`] does both for a parent process, which keeps the blobs and the token.
//! Windows can do no such thing, and makes do with `relocation`.

mod changes;
mod host;
#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(windows)]
#[path = "windows.rs"]
mod platform;
#[cfg(not(any(target_os = "linux", windows)))]
#[path = "unsupported.rs"]
mod platform;
mod relocation;
mod root;

pub use crate::compat::sandbox::*;
pub use changes::Moment;
pub use host::host;
pub(crate) use host::{Reply, Request, frame, nested_host, read_frame};
pub use platform::enter;
pub(crate) use platform::remove_tree;
pub(crate) use relocation::Relocation;
pub use root::{LayoutError, Root};
