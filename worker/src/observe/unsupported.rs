//! Platforms that cannot say what a process reads.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::ObservedWork;

pub enum Observer {}

impl Observer {
    pub fn for_attempts() -> io::Result<Observer> {
        let reason = "that needs Windows, or Linux on x86-64 or AArch64";
        Err(io::Error::new(ErrorKind::Unsupported, reason))
    }

    pub fn run<T>(&self, _: &Arc<ObservedWork>, _: impl FnOnce() -> T) -> io::Result<T> {
        match *self {}
    }
}

pub fn look_from_another_process() -> bool {
    false
}

pub fn unobserved<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(work())
}

#[cfg(not(target_os = "linux"))]
pub fn as_this_thread<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    work
}

#[cfg(all(target_os = "linux", feature = "fleet"))]
pub fn stand_in_for(_user_id: u32) {}
