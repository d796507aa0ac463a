//! `floodlit list`: the names that `run` would select.

use std::fmt::Write;
use std::process::ExitCode;

use floodlit_client::Store;
use floodlit_lit_compat::Test;
use floodlit_report::console::Level;

use crate::failure::print;
use crate::flags::Flags;
use crate::{Failure, selecting};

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
    let Some(selection) = selecting::select(&flags, discovery, &store)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut tests: Vec<&Test> = selection.tests().collect();
    tests.sort_by_cached_key(|test| test.full_name());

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
