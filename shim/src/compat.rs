//! What earlier releases exported, kept so that programs written against them still work.

// A type alias would not let a program import the variants, and a re-export cannot be deprecated.
/// Deprecated: use `ChildEvent`.
pub use crate::ChildEvent as Reply;
