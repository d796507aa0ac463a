//! `floodlit run`: what lit does.

use std::process::ExitCode;

use floodlit_client::Store;

use crate::failure::print;
use crate::flags::Flags;
use crate::reports::Reports;
use crate::running::Rounds;
use crate::showing::ShowFlags;
use crate::signals::Signals;
use crate::{Failure, running, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,

    #[command(flatten, next_help_heading = "Finding flaky tests")]
    rounds: Rounds,

    #[command(flatten, next_help_heading = "Instead of a run")]
    show: ShowFlags,
}

pub fn run(
    Args {
        mut flags,
        rounds,
        show,
    }: Args,
) -> Result<ExitCode, Failure> {
    let signals = Signals::catch()?;
    if flags.selection.incremental {
        print("WARNING: --incremental is deprecated. Failing tests now always run first.\n")?;
    }
    flags.selection.shard()?;
    let reports = Reports::check(&flags.reports)?;
    let store = Store::open(&flags.shortcuts.store_options());
    let discovery = selecting::discover(&mut flags)?;
    if show.any() {
        return print(&show.text(&discovery)?).map(|()| ExitCode::SUCCESS);
    }
    let Some(selection) = selecting::select(&flags, discovery, &store)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let session = running::open(&flags, store, &selection)?;
    let ran = running::run_in_rounds(
        rounds,
        &session,
        selection,
        &flags,
        reports,
        &signals,
        &signals.flag(),
    );
    running::close(session, &flags);
    Ok(ExitCode::from(ran?.exit_code))
}
