//! What the examples and the tests share.

pub mod case;
pub mod generator;
pub mod random;
