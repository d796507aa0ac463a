//! The two comments on a pull request: test results, and the summary of the change.

mod bounded;
mod change;
mod escape;
mod failed_attempts;
mod failure;
mod remarks;
mod results;

pub use change::{ChangeSummary, ChangedFile, FileStatus, write_change_summary};
pub use results::write_markdown;

/// The text for the largest value in `range` that gives one. Smaller values must give less text.
fn largest_fit(
    range: std::ops::RangeInclusive<usize>,
    render: impl Fn(usize) -> Option<String>,
) -> Option<String> {
    let (mut low, mut high) = range.into_inner();
    let mut best = render(low)?;
    while low < high {
        let middle = low + (high - low).div_ceil(2);
        match render(middle) {
            Some(text) => (best, low) = (text, middle),
            None => high = middle - 1,
        }
    }
    Some(best)
}
