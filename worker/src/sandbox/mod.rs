//! Running jobs among files that came from another machine, at that machine's paths.
//!
//! A [`Root`] is a folder in which inputs are laid out. [`enter`] makes it the calling process's
//! `/`, with nothing else of the machine in view; an [`Executor`](crate::Executor) made afterwards
//! runs jobs there. [`serve`] does both for a parent process, which keeps the blobs and the token,
//! and sends it jobs through the `driver`. In a `container`, every root is the container's own `/`.
//! Windows has no such roots, and makes do with `relocation`.

mod changes;
mod container;
mod driver;
mod entry;
mod messages;
#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(windows)]
#[path = "windows.rs"]
mod platform;
#[cfg(not(any(target_os = "linux", windows)))]
#[path = "unsupported.rs"]
mod platform;
mod process;
mod relocation;
mod root;
mod server;

pub use crate::compat::sandbox::*;
pub use changes::Moment;
pub(crate) use container::{Container, Holder};
pub(crate) use driver::{Sandbox, SandboxError};
pub use platform::enter;
pub(crate) use platform::{hide_memory, remove_tree};
pub(crate) use relocation::Relocation;
pub use root::{LayoutError, Root};
pub use server::serve;
pub(crate) use server::serve_nested;
