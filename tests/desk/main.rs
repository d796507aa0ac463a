//! `show`, `debug` and `update`.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod debug;
mod show;
mod update;

use support::Ran;

/// Checks that the command was refused with one error, which has each of the `parts`.
#[track_caller]
fn expect_error(ran: Ran, parts: &[&str]) {
    let stderr = &ran.expect_exit(2).stderr;
    assert_eq!(stderr.matches("floodlit: error: ").count(), 1, "{stderr}");
    expect_parts(stderr, parts);
}

#[track_caller]
fn expect_parts(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// An ending for a config, with which lit's own code has to run the tests.
const PYTHON_FORMAT: &str = "
import sys, types, lit.Test
class Format(lit.formats.FileBasedTest):
    def execute(self, test, config):
        return lit.Test.FAIL, ''
module = sys.modules['own_format'] = types.ModuleType('own_format')
module.Format, Format.__module__ = Format, 'own_format'
config.test_format = Format()
";
