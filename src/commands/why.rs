//! `floodlit why`: why a test would run, or is cached.

use std::fmt::Write;
use std::process::ExitCode;

use floodlit_client::{Memory, Runner, Settings};

use crate::failure::print;
use crate::flags::Flags;
use crate::{Failure, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { flags }: Args) -> Result<ExitCode, Failure> {
    flags.selection.shard()?;
    let settings = Settings {
        workers: 1,
        plain: flags.shortcuts.plain,
        ..Settings::default()
    };
    let memory = Memory::open(&flags.shortcuts.remembering());
    let mut runner = Runner::new(settings, memory).map_err(Failure::unfinished)?;
    let discovery = selecting::found(runner.discover(&flags.load_options(), None))?;
    let Some(selection) = selecting::select(&flags, discovery, runner.memory())? else {
        return Ok(ExitCode::SUCCESS);
    };
    if let Some(options) = flags.remote.options(&selection)? {
        options.choose_keys(runner.memory());
    }
    let explained = runner.explain(&selection);
    let mut explained: Vec<_> = explained
        .map(|(test, why)| (test.full_name(), why))
        .collect();
    explained.sort_by(|a, b| a.0.cmp(&b.0));

    let mut text = String::new();
    for (name, explanation) in explained {
        let _ = writeln!(text, "{name}: {}", explanation.status);
        for reason in explanation.reasons {
            let _ = writeln!(text, "  {reason}");
        }
    }
    print(&text).map(|()| ExitCode::SUCCESS)
}
