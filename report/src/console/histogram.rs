//! `--time-tests`: the slowest tests, and how test times are spread.

use std::io::{self, Write};

use crate::{Run, TestRecord};

const BAR_WIDTH: usize = 40;
const RULE_WIDTH: usize = 74;

/// Lists the `slowest` tests (`usize::MAX` for all), then draws the histogram.
pub fn write_histogram(out: &mut dyn Write, run: Run, slowest: usize) -> io::Result<()> {
    let mut timed: Vec<(f64, &TestRecord)> = run
        .tests
        .iter()
        .filter_map(|&test| Some((test.elapsed?, test)))
        .filter(|(seconds, _)| seconds.is_normal() && *seconds > 0.0)
        .collect();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some(&(longest, _)) = timed.last() else {
        return Ok(());
    };

    let total = timed.len();
    let (list_title, chart_title) = if run.lit_version[0] >= 23 {
        let shown = slowest.min(total);
        (
            format!("Slowest Tests ({shown} of {total}):"),
            format!("Test Times ({total}):"),
        )
    } else {
        ("Slowest Tests:".into(), "Tests Times:".into())
    };
    let rule = "-".repeat(RULE_WIDTH);
    writeln!(out, "{list_title}\n{rule}")?;
    for (seconds, test) in timed.iter().rev().take(slowest) {
        writeln!(out, "{seconds:.2}s: {}", test.full_name())?;
    }
    writeln!(out, "\n{chart_title}\n{rule}")?;

    let (step, rows) = choose_step(longest);
    let mut counts = vec![0; rows];
    for (seconds, _) in &timed {
        let row = (rows as f64 * seconds / longest) as usize;
        counts[row.min(rows - 1)] += 1;
    }

    let whole_digits = magnitude(longest);
    let decimals = (3 - whole_digits).max(0);
    let width = whole_digits + if decimals > 0 { decimals + 1 } else { 0 };
    let (width, decimals) = (width as usize, decimals as usize);
    let count_width = magnitude(total as f64) as usize;
    writeln!(
        out,
        "[{:^range$}] :: [{:^BAR_WIDTH$}] :: [{:^count$}]\n{rule}",
        "Range",
        "Percentage",
        "Count",
        range = 2 * width + 5,
        count = 2 * count_width + 1,
    )?;
    for (row, &count) in counts.iter().enumerate().rev() {
        let (from, to) = (row as f64 * step, (row + 1) as f64 * step);
        let bar = "*".repeat((BAR_WIDTH as f64 * (f64::from(count) / total as f64)) as usize);
        writeln!(
            out,
            "[{from:width$.decimals$}s,{to:width$.decimals$}s) :: [{bar:BAR_WIDTH$}] :: \
             [{count:count_width$}/{total:count_width$}]"
        )?;
    }
    writeln!(out, "{rule}")
}

/// The exponent of the first power of ten at or above `value`.
fn magnitude(value: f64) -> i32 {
    // Not `log10`, which rounds otherwise than lit at exact powers and would move a column.
    value.log(10.0).ceil() as i32
}

/// A round number of seconds per row that gives more than ten rows, and how many it gives.
fn choose_step(longest: f64) -> (f64, usize) {
    let top = magnitude(longest);
    (top - 3..=top)
        .rev()
        .flat_map(|power| [5.0, 2.0, 2.5, 1.0].map(|unit| unit * 10f64.powf(power.into())))
        .map(|step| (step, (longest / step).ceil() as usize))
        .find(|&(_, rows)| rows > 10)
        .unwrap_or((longest, 1))
}
