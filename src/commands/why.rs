//! `floodlit why`: why a test would run, or is cached.

use std::fmt::Write;
use std::process::ExitCode;

use floodlit_client::{Session, Settings, Store};

use crate::failure::{print, say};
use crate::flags::Flags;
use crate::{Failure, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { mut flags }: Args) -> Result<ExitCode, Failure> {
    flags.selection.shard()?;
    let settings = Settings {
        workers: 1,
        plain: flags.shortcuts.plain,
        ..Settings::default()
    };
    let store = Store::open(&flags.shortcuts.store_options());
    let discovery = selecting::discover(&mut flags)?;
    let Some(selection) = selecting::select(&flags, discovery, &store)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let services = flags.remote.options(&selection)?;
    let session = Session::new(store, 1, selection.discovery().temporary_folder());
    let session = session.map_err(Failure::unfinished)?;
    let plan = session.plan(selection, settings, services);
    let mut explained = Vec::new();
    let warnings = plan.explain_with_team(|test, why| explained.push((test.full_name(), why)));
    warnings
        .map_err(Failure::unfinished)?
        .iter()
        .for_each(|it| say("warning", it));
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
