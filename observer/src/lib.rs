//! The DLL that reports what a test reads on Windows, and the messages that it sends.
//!
//! floodlit loads [`LIBRARY`] into itself, and gives a [`Channel`] to its export `floodlit_attach`.
//! From then on, a thread that gives a token to `floodlit_set_token` is observed, and so is every
//! process that descends from it. Before each call that names a file, the DLL sends a [`Message`]
//! through the channel's pipe, and waits for one byte in reply.
//!
//! The DLL only reports. The worker decides what each [`Note`] means.

#[cfg(all(windows, feature = "hooks"))]
mod hooks;
mod message;

pub use message::{Call, Channel, LARGEST_MESSAGE, LostCounts, Message, Note};

/// The DLL. It is empty on other systems than Windows on x86-64.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/observer.dll"));
