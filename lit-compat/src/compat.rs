//! What earlier releases exported, kept so that programs written against them still work.

use crate::{Discovery, LoadError, LoadOptions, Test, find_tests};

/// Finds the tests, and calls `found` once with all of them.
#[deprecated(note = "use `find_tests`")]
pub fn discover(
    options: &LoadOptions,
    found: &mut dyn FnMut(&[Test]),
) -> Result<Discovery, LoadError> {
    find_tests(options).inspect(|discovery| found(&discovery.tests))
}
