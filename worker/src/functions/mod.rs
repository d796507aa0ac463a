//! Recording which functions a test enters.
//!
//! An observer sees each program that is started, and each library that a loader opens. It gives the
//! process one of the [`Copies`] in its place, in which each function sets a flag. The flags lie in
//! the memory of the attempt's [`FunctionLog`], so they outlive a process however it ends.

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod linux;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub use linux::{Copies, FunctionLog, Inheritance, RecordingCopy};

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod unsupported;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub use unsupported::{Copies, FunctionLog};

use floodlit_inputs::Fact;

/// What was entered in one file.
pub struct Entered {
    pub fact: Fact,
    /// The times that a process loaded the file and recorded it. A warm child loads nothing.
    pub loads: u32,
}
