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
    // A test could still read it in /proc/PID/environ.
    // SAFETY: no other thread has been started yet, and the value is a writable C string.
    #[cfg(unix)]
    unsafe {
        let value = libc::getenv(c"FLOODLIT_TOKEN".as_ptr());
        if !value.is_null() {
            value.write_bytes(b'x', libc::strlen(value));
        }
    }
    // SAFETY: no other thread has been started yet.
    unsafe { env::remove_var(VARIABLE) };
}

pub fn from_environment() -> Option<Token> {
    TAKEN.get()?.clone()
}
