//! A real coordinator and real workers, driven by `floodlit run` and through the gRPC API.

#![cfg(target_os = "linux")]

mod access;
mod baselines;
mod chaos;
mod container;
mod dashboard;
mod evidence;
mod faults;
mod fixture;
mod operating;
mod runs;
mod sandbox;
mod storage;
#[path = "../support/mod.rs"]
mod support;
