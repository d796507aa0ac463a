//! Tells which functions of a program differ between two builds, and which of them a test entered.
//!
//! A [`Table`] is made from one build's file. It has a fingerprint for each function, which stays the
//! same when code and data only move. Two tables give the [`Changes`] between their builds.
//!
//! A table also writes a copy of its program in which each function sets a flag when it is entered.
//! The flags of one test become a [`FunctionSet`]. A program reaches another by name too, so
//! [`Linkage`] has the names that each defines and imports.
//!
//! All that depends on the processor is behind the trait in `isa`.

mod address;
mod analysis;
mod bootstrap;
mod changes;
mod copy;
mod elf;
mod hash;
mod isa;
mod linkage;
mod names;
mod set;
mod table;

pub use bootstrap::{Request, RequestCall};
pub use changes::Changes;
pub use copy::{CopyLayout, Role};
pub use elf::{NotUnderstood, loaded_size};
pub use linkage::Linkage;
pub use names::FunctionName;
pub use set::FunctionSet;
pub use table::Table;
