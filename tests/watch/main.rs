//! `floodlit watch`, on a real pseudo-terminal.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod building;
mod fixture;
mod freshness;
mod saves;
