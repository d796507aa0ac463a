//! Each way in which a shortcut could change a verdict, and that it does not.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod checker;
mod kernels;
mod no_bash;
mod observing;
mod split;
mod warm;

use support::{Project, Ran};

/// One test at a time, in the order of their names, so that it is known which ones get a shortcut.
const IN_ORDER: &[&str] = &["-j1", "--order=lexical"];

impl Project {
    /// Shortcuts are set up for a program's third use. These tests sort first, and make three.
    fn use_thrice(&self, command: &str) {
        for name in ["0", "1", "2"] {
            self.write(
                &format!("suite/{name}.test"),
                format!("RUN: {command}\nCHECK: hello\n"),
            );
        }
    }
}

impl Ran {
    fn used(&self, test: &str, shortcut: &str) -> bool {
        self.test(test).used(shortcut)
    }
}
