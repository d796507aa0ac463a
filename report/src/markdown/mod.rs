//! The markdown report.

use std::io::{self, Write};

use crate::{Counts, PageOptions, Run};

pub fn write_markdown(out: &mut dyn Write, run: Run, _options: &PageOptions) -> io::Result<()> {
    let counts = Counts::of(run.tests);
    writeln!(out, "# Test Results\n\n* {} tests passed", counts.passed)?;
    writeln!(out, "* {} tests skipped", counts.skipped)?;
    writeln!(out, "* {} tests failed", counts.failed)
}
