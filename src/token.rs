//! Taking the token out of the environment, so that no config, test or job inherits it.

#![allow(unsafe_code)]

use std::env;
use std::sync::OnceLock;

use floodlit_proto::grpc::Token;

const VARIABLE: &str = "FLOODLIT_TOKEN";

static TAKEN: OnceLock<Option<Token>> = OnceLock::new();

/// For the start of `main`.
pub fn take_from_environment() {
    TAKEN.get_or_init(|| Token::new(&env::var_os(VARIABLE)?.to_string_lossy()));
    // SAFETY: no other thread has been started yet.
    unsafe { env::remove_var(VARIABLE) };
}

pub fn from_environment() -> Option<Token> {
    TAKEN.get()?.clone()
}
