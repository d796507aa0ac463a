//! Which failures are new, for the console.

use std::io::{self, Write};

use crate::NotedRun;
use crate::text::one_line;

const MOST_NAMED: usize = 100;

/// Writes nothing unless a failure has a standing. New failures come last, and so stay on the screen.
pub fn write_standings(
    out: &mut dyn Write,
    NotedRun { run, review, .. }: NotedRun,
) -> io::Result<()> {
    let Some(tally) = review.tally(run.tests) else {
        return Ok(());
    };
    let judged = run
        .tests
        .iter()
        .filter_map(|it| Some((review.standing(it)?, it.full_name())));
    let mut judged = Vec::from_iter(judged);
    judged
        .sort_by_cached_key(|(standing, name)| (standing.is_new(), standing.word(), name.clone()));
    writeln!(out, "\nFailures: {tally}")?;
    let unnamed = judged.len().saturating_sub(MOST_NAMED);
    if unnamed > 0 {
        writeln!(out, "  ({unnamed} are not named here)")?;
    }
    for (standing, name) in &judged[unnamed..] {
        writeln!(out, "  {} ({standing})", one_line(name, 500))?;
    }
    Ok(())
}
