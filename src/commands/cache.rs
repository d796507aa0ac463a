//! `floodlit cache`: looking after the store.

use std::process::ExitCode;

use floodlit_store::{History, Results, StoreError};

use crate::Failure;
use crate::failure::{print, say};
use crate::flags::CacheFolderFlag;

#[derive(clap::Args)]
pub struct Args {
    action: Action,

    #[command(flatten)]
    folder: CacheFolderFlag,

    /// The size that `gc` keeps results within [default: floodlit.toml's, or 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = floodlit_config::parse_size)]
    max_size: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Print what is stored
    Stats,
    /// Evict the passes used longest ago, and forget tests that no longer run
    Gc,
    /// Check every entry, and remove the damaged ones
    Verify,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let folder = args.folder.path()?;
    let results = Results::open(&folder).map_err(Failure::unfinished)?;
    let history = History::open(&folder).map_err(Failure::unfinished)?;
    let mut damaged = 0;
    let mut lines = vec![format!("Folder:  {}", folder.display())];
    match args.action {
        Action::Stats => {}
        Action::Gc => {
            let max_bytes = args.max_size.map_or_else(configured_max_bytes, Ok)?;
            lines.push(format!("Evicted: {}", results.collect_garbage(max_bytes)));
            history.collect_garbage();
        }
        Action::Verify => {
            damaged = results.verify() + history.verify();
            lines.push(format!("Damaged: {damaged}"));
        }
    }
    let megabytes = |bytes: u64| bytes as f64 / 1e6;
    let (passes, size) = (results.count(), megabytes(results.bytes()));
    lines.push(format!("Passes:  {passes} ({size:.1} MB)"));
    let (tests, size) = (history.count(), megabytes(history.bytes()));
    lines.push(format!("History: {tests} tests ({size:.1} MB)"));

    match results.close().and(history.close()) {
        Ok(()) => {
            print(&(lines.join("\n") + "\n"))?;
            Ok(ExitCode::from(u8::from(damaged > 0)))
        }
        Err(fault @ StoreError::Damaged { .. }) => {
            say("warning", fault);
            Ok(ExitCode::FAILURE)
        }
        Err(fault) => Err(Failure::unfinished(fault)),
    }
}

fn configured_max_bytes() -> Result<u64, Failure> {
    let here = std::env::current_dir().map_err(Failure::usage)?;
    let config = floodlit_config::find(&here).map_err(Failure::usage)?;
    let configured = config.and_then(|config| config.cache.max_bytes);
    Ok(configured.unwrap_or(floodlit_client::DEFAULT_MAX_BYTES))
}
