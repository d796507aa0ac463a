//! `floodlit list`: the names that `run` would select.

use std::fmt::Write;
use std::fs;
use std::process::ExitCode;

use floodlit_client::Store;
use floodlit_lit_compat::Test;
use floodlit_proto::text;
use floodlit_report::console::Level;
use serde_json::json;

use crate::failure::print;
use crate::flags::Flags;
use crate::{Failure, reports, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { mut flags }: Args) -> Result<ExitCode, Failure> {
    flags.selection.shard()?;
    let mut options = flags.shortcuts.store_options();
    // Only `--changed` asks the stored passes.
    options.results &= flags.selection.changed.is_some();
    let store = Store::open(&options);
    let discovery = selecting::discover(&mut flags)?;
    let selection = selecting::filter(&flags, selecting::all_of(discovery)?);
    // That no test has failed is an answer, and no mistake.
    let selection = match selection.is_empty() && flags.selection.filter_failed {
        true => None,
        false => selecting::arrange(&flags, selection, &store)?,
    };
    let mut tests: Vec<&Test> = selection.iter().flat_map(|it| it.tests()).collect();
    tests.sort_by_cached_key(|test| test.full_name());
    match &flags.reports.json {
        Some(file) if reports::is_stdout(file) => {
            return print(&as_json(&tests)).map(|()| ExitCode::SUCCESS);
        }
        Some(file) => fs::write(file, as_json(&tests))
            .map_err(|error| Failure::usage(reports::cannot_write(file, &error)))?,
        None => {}
    }

    let is_verbose = flags.output.console.test_output > Level::Off;
    let grep = flags.selection.grep.as_ref().filter(|_| is_verbose);
    let mut text = String::new();
    for test in tests {
        let _ = writeln!(text, "{}", test.full_name());
        let lines = grep.and_then(|grep| grep.matching_lines(&test.file()).ok());
        for (number, line) in lines.into_iter().flatten() {
            let _ = writeln!(text, "  {number}: {line}");
        }
    }
    print(&text).map(|()| ExitCode::SUCCESS)
}

/// In the shape of a run's JSON, with each test's file in place of its result.
fn as_json(tests: &[&Test]) -> String {
    let entry = |test: &&Test| {
        json!({
            "name": text::display(&test.full_name()),
            "file": test.file().to_string_lossy(),
        })
    };
    let tests = Vec::from_iter(tests.iter().map(entry));
    format!("{:#}\n", json!({ "tests": tests }))
}
