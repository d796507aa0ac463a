//! Runs a job.
//!
//! An [`Executor`] makes one attempt at a job. It cleans the job's `scratch` files, and has a `shell`
//! run the script, with lit's `builtins`. The `line_runner` makes each command of a `pipeline` a
//! new `process`, a `warm` one, or a call of the in-process `checker`; idle slots may `split` the
//! lines among them. Meanwhile `observe` records what the test reads, and `functions` which code it
//! enters. Nothing here judges whether a shortcut's failure stands: the client does that.

#[cfg(feature = "fleet")]
pub mod batch;
mod builtins;
mod capture;
mod checker;
mod compat;
mod context;
mod declared;
mod elf;
mod executor;
#[cfg(feature = "fleet")]
pub mod fleet;
mod functions;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod huge_pages;
mod line_runner;
mod observe;
mod on_demand;
mod pipeline;
mod process;
#[cfg(feature = "fleet")]
pub mod sandbox;
mod scratch;
mod shell;
mod split;
mod stop;
mod warm;

#[allow(deprecated)]
pub use compat::{declared_inputs, named_paths};
pub use declared::declared_evidence;
pub use elf::loader_of;
pub use executor::{Executor, FormatProcesses};
pub use stop::Cancel;
