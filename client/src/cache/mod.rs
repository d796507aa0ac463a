//! The two stores of passes. Each is a [`PassStore`](crate::job::PassStore).

pub mod local;
pub mod team;
