//! `floodlit update`: regenerates the checks of the failing tests.
//!
//! For each failure, [`regenerate`] runs the [`script`] that the test's first line names, with the
//! test's own [`tools`], while a [`backup`] of the file is kept. The [`summary`] follows a second run
//! of the tests that changed.

mod backup;
mod platform;
mod regenerate;
mod script;
mod summary;
mod tools;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;

use floodlit_client::{Selection, Session, Store};
use floodlit_lit_compat::Test;
use floodlit_report::Code;

use super::debug::jobs::JobRunner;
use crate::failure::{UNFINISHED, print};
use crate::flags::Flags;
use crate::reports::Reports;
use crate::running::Ran;
use crate::signals::Signals;
use crate::{Failure, running, selecting};
use regenerate::Update;
use summary::Entry;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with the update scripts, such as llvm/utils [default: found above each test]
    #[arg(long, value_name = "DIR")]
    scripts: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(mut args: Args) -> Result<ExitCode, Failure> {
    let signals = Signals::catch()?;
    if let Some(folder) = args.scripts.as_ref().filter(|it| !it.is_dir()) {
        return Err(Failure::usage(format!(
            "--scripts names {}, which is no folder. Give the one that has update_test_checks.py",
            folder.display()
        )));
    }
    args.flags.selection.shard()?;
    // The explanation would only suggest this very command.
    args.flags.output.digest.get_or_insert(false);
    let store = Store::open(&args.flags.shortcuts.store_options());
    let discovery = selecting::discover(&mut args.flags)?;
    let Some(selection) = selecting::select(&args.flags, discovery, &store)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let session = running::open(&args.flags, store, &selection)?;
    let exit_code = update(&session, &selection, &args, &signals);
    running::close(session, &args.flags);
    exit_code.map(ExitCode::from)
}

fn update(
    session: &Session,
    selection: &Selection,
    Args { scripts, flags }: &Args,
    signals: &Signals,
) -> Result<u8, Failure> {
    let stop = signals.flag();
    let run = |selection: Selection| {
        let reports = Reports::check(&flags.reports)?;
        running::run(session, selection, flags, reports, signals, &stop)
    };
    let first = run(selection.clone())?;
    if first.exit_code > 1 {
        return Ok(first.exit_code);
    }
    let mut codes = codes_of(&first);
    codes.retain(|_, code| code.is_failure);
    if codes.is_empty() {
        flags.note("no test fails, so there is nothing to update");
        return Ok(first.exit_code);
    }
    let with_code = |test| Some((test, codes.remove(&key(test))?));
    let mut failed = Vec::from_iter(selection.tests().filter_map(with_code));
    failed.sort_by_cached_key(|(test, _)| test.file());

    let workers = flags.execution.workers().min(failed.len());
    let runner = JobRunner::new(workers, signals.flag())?;
    let updates = regenerate::all(&failed, scripts.as_deref(), &runner, workers);
    let mut entries: HashMap<_, _> = (failed.iter().zip(updates))
        .map(|((test, _), update)| (key(test), Entry::new(&test.file(), update)))
        .collect();
    // These are the cases of GoogleTest programs, which are reported in place of their shards.
    for key in codes.into_keys() {
        let entry = Entry::new(key.1.as_ref(), Update::NoScript);
        entries.insert(key, entry);
    }

    let mut changed = selection.clone();
    let has_changed = |entry: &Entry| matches!(entry.update, Update::Changed);
    changed.retain(|test| entries.get(&key(test)).is_some_and(has_changed));
    let mut exit_code = 0;
    if !changed.is_empty() && !stop.load(SeqCst) {
        print("\n")?;
        let second = run(changed)?;
        exit_code = second.exit_code;
        for (key, code) in codes_of(&second) {
            (entries.entry(key)).and_modify(|entry| entry.code_after = Some(code));
        }
    }
    let entries = Vec::from_iter(entries.into_values());
    print(&summary::write(&entries))?;
    Ok(match stop.load(SeqCst) {
        true => UNFINISHED,
        false => exit_code.max(u8::from(!entries.iter().all(Entry::is_mended))),
    })
}

/// A suite's id and a path in it. Two suites may have the same name.
type Key = (usize, String);

fn key(test: &Test) -> Key {
    (test.suite().id, test.path().to_owned())
}

fn codes_of(ran: &Ran) -> HashMap<Key, Code> {
    let records = ran.finished.records.iter();
    (records.map(|it| ((it.suite.id, it.path.to_string()), it.code.clone()))).collect()
}
