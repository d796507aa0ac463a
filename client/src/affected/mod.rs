//! Judging a pass by the functions that its test entered, once a program has been built anew.
//!
//! The [`Judge`] gives the validator a way to compare builds. A `comparison` of two builds leaves
//! out the functions that are `ignored`, and `linking` looks for changes that reach a test without
//! any changed function. `builds` keeps each build's table for later runs, and `coverage` finds the
//! changed code that no test entered.

mod builds;
mod comparison;
mod coverage;
mod ignored;
mod judge;
mod linking;

pub(crate) use builds::{Build, Builds, entered};
pub(crate) use comparison::Effect;
pub(crate) use coverage::Coverage;
pub(crate) use judge::{Judge, allowance, expected_seconds, time_for_hashes};
