//! Platforms that cannot say what a process reads.

use std::io::{self, ErrorKind};

use super::LineRecorder;

pub enum Observer {}

impl Observer {
    pub fn start() -> io::Result<Observer> {
        let reason = "that needs Linux on x86-64 or AArch64";
        Err(io::Error::new(ErrorKind::Unsupported, reason))
    }

    pub fn run<T>(&self, _: LineRecorder, _: impl FnOnce() -> T) -> io::Result<T> {
        match *self {}
    }
}

pub fn unobserved<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(work())
}
