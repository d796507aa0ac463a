//! `--changed` and `floodlit summary`, in git repositories made for each test.

#[path = "../support/mod.rs"]
mod support;

mod checkout;
mod errors;
mod inputs;
mod rules;
mod summary;
