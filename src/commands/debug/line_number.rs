//! Finds the RUN line that a number in the test's file belongs to.

use std::fs;

use floodlit_proto::text;

use crate::Failure;
use crate::commands::show::test::ChosenTest;

/// Its index among the job's lines.
pub fn find(test: &ChosenTest, number: usize) -> Result<usize, Failure> {
    let starts = (0..test.job.lines.len()).filter_map(|it| Some((it, test.line_number(it)?)));
    let nearest = starts.take_while(|(_, start)| *start <= number).last();
    match nearest {
        Some((index, start)) if start == number || continues(test, start, number) => Ok(index),
        _ => Err(Failure::usage(format!(
            "{} has no RUN line at line {number}. {}",
            test.job.test_file,
            hint(test)
        ))),
    }
}

/// A sentence with the numbers that `--line` takes.
pub fn hint(test: &ChosenTest) -> String {
    let numbers = (0..test.job.lines.len()).filter_map(|index| test.line_number(index));
    match Vec::from_iter(numbers.map(|it| it.to_string())).join(", ") {
        none if none.is_empty() => "Leave out --line".into(),
        numbers => format!("Pass --line with one of: {numbers}"),
    }
}

fn continues(test: &ChosenTest, start: usize, number: usize) -> bool {
    let bytes = fs::read(text::to_path(&test.job.test_file)).unwrap_or_default();
    let content = text::from_bytes(&bytes);
    let lines: Vec<&str> = content.lines().collect();
    let is_run = |line: &&&str| line.contains("RUN:");
    match lines.get(start.saturating_sub(1)..number) {
        Some([before @ .., last]) => {
            is_run(&last) && (before.iter().filter(is_run)).all(|it| it.trim_end().ends_with('\\'))
        }
        _ => false,
    }
}
