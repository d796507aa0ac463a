//! The HTML report.

use std::io::{self, Write};

use crate::{Counts, PageOptions, Run};

pub fn write_html(out: &mut dyn Write, run: Run, _options: &PageOptions) -> io::Result<()> {
    let counts = Counts::of(run.tests);
    writeln!(out, "<!doctype html><title>Test Results</title>")?;
    writeln!(out, "<p>{} passed, {} failed", counts.passed, counts.failed)
}
