//! What the markdown and HTML reports share.

use std::collections::HashSet;

#[derive(Clone, Debug, Default)]
pub struct PageOptions {
    pub title: Option<String>,
    /// The most bytes that the markdown may take.
    pub size_limit: Option<usize>,
    /// Full names of the tests that already fail on the base branch.
    pub baseline_failures: HashSet<String>,
}
