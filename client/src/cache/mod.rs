//! The stores of passes. Each is a [`PassStore`](crate::job::PassStore).

pub mod deferred;
pub mod local;
pub mod team;
