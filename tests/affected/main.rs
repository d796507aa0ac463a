//! Judging tests by the functions that they entered, with real compilers and through the binary.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../changed/checkout.rs"]
mod checkout;
#[allow(dead_code)]
#[path = "../fleet/fixture.rs"]
mod fleet;

mod changed;
mod fixture;
mod processes;
mod remote;
mod runs;
mod stamps;
mod toolchains;
mod traps;
