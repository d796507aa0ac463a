//! `floodlit watch`: a round of building and testing after each save.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use floodlit_client::{Ending, Finished, Selection, Store};
use floodlit_lit_compat::{Order, Test};
use floodlit_report::{Code, TestRecord, counted};

use crate::finding::NotFound;
use crate::flags::Flags;
use crate::reports::Reports;
use crate::signals::Signals;
use crate::watching::{BuildCommand, Built, Phase, Saves, Scope, Suites, Watcher};
use crate::{Failure, running, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { mut flags }: Args) -> Result<ExitCode, Failure> {
    let signals = Signals::catch_as_normal_end()?;
    flags.selection.shard()?;
    Reports::check(&flags.reports)?;
    flags.shortcuts.affected = true;
    // This makes the cache folder, in which the choice of a build is remembered.
    drop(Store::open(&flags.shortcuts.store_options()));
    let mut suites = Suites::new(&flags);
    match suites.load(&mut flags) {
        Ok(_) => {}
        // The configs may need tools, or a build tree, that the first build makes.
        Err(NotFound::BrokenConfig(_) | NotFound::NoBuild(_))
            if BuildCommand::of(&flags, None)?.is_some() => {}
        Err(problem) => return Err(problem.into()),
    }
    let stop = signals.new_flag()?;
    let watcher = Watcher::start(Scope::of(&flags, suites.loaded()), Arc::clone(&stop))?;
    flags.note(format!("watching {}. Ctrl-C ends it", watcher.scope()));
    if BuildCommand::of(&flags, suites.loaded())?.is_none() {
        flags.note("nothing is built, since floodlit.toml has no `build` under [run]");
    }
    let mut watch = Watch {
        flags,
        signals,
        stop,
        suites,
        watcher,
    };
    watch.until_signal().map(|()| ExitCode::SUCCESS)
}

struct Watch {
    flags: Flags,
    signals: Signals,
    /// A save or a signal sets it.
    stop: Arc<AtomicBool>,
    suites: Suites,
    watcher: Watcher,
}

impl Watch {
    fn until_signal(&mut self) -> Result<(), Failure> {
        // They add up until a round has run the tests to their end.
        let mut untested = Saves::default();
        loop {
            let outcome = self.round(&untested);
            self.watcher.enter(Phase::Idle);
            if self.signals.end_deferral() {
                return Ok(());
            }
            match outcome {
                Ok(Some(summary)) => {
                    untested = Saves::default();
                    self.flags.note(summary);
                }
                Ok(None) => {}
                Err(failure) => _ = failure.report(),
            }
            let scope = Scope::of(&self.flags, self.suites.loaded());
            if self.suites.loaded().is_some() && scope != *self.watcher.scope() {
                self.watcher.move_to(scope)?;
            }
            if !self.watcher.has_saves() {
                self.flags.note("waiting for a save");
            }
            let saves = self.watcher.next_saves()?;
            self.flags.note(&saves);
            self.suites.note(&saves);
            untested.add(saves);
        }
    }

    /// Gives a summary, unless it was cancelled.
    fn round(&mut self, untested: &Saves) -> Result<Option<String>, Failure> {
        let command = BuildCommand::of(&self.flags, self.suites.loaded())?;
        if let Some(command) = &command {
            self.flags.note(format!("building: {command}"));
            self.watcher.enter(Phase::Building(self.suites.tools()));
            self.signals.defer();
            let began = Instant::now();
            if command.run(&self.stop)? == Built::Cancelled || self.signals.end_deferral() {
                return Ok(None);
            }
            let seconds = began.elapsed().as_secs_f64();
            self.flags.note(format!("built in {seconds:.2} s"));
        }
        let ready = SystemTime::now();
        self.watcher.enter(Phase::Testing);
        let all = self.suites.current(&mut self.flags)?;
        // The configs have led to another build tree, or to other targets in it.
        if BuildCommand::of(&self.flags, Some(&all))? != command {
            return self.round(untested);
        }
        let Some(finished) = self.test(all, untested)? else {
            return Ok(None);
        };
        let since = if command.is_some() {
            "the build"
        } else {
            "the start"
        };
        let is_cancelled = finished.ending == Ending::Interrupted;
        Ok((!is_cancelled).then(|| summary(&finished, ready, since)))
    }

    /// `None` if no run was started.
    fn test(&self, all: Selection, untested: &Saves) -> Result<Option<Finished>, Failure> {
        let flags = &self.flags;
        let reports = Reports::check(&flags.reports)?;
        let store = Store::open(&flags.shortcuts.store_options());
        let filtered = selecting::filter(flags, all);
        let selection = selecting::arrange(flags, filtered, &store)?;
        let Some(mut selection) = selection.filter(|_| !self.stop.load(SeqCst)) else {
            return Ok(None);
        };
        put_saved_tests_early(&mut selection, untested, flags);
        // A session ends with its round, since the next build could not overwrite a warm tool.
        let session = running::open(flags, store, &selection)?;
        let ran = running::run(
            &session,
            selection,
            flags,
            reports,
            &self.signals,
            &self.stop,
        );
        running::close(session, flags);
        Ok(Some(ran?.finished))
    }
}

fn put_saved_tests_early(selection: &mut Selection, saves: &Saves, flags: &Flags) {
    if flags.selection.order() == Order::Smart {
        selection.bring_forward(|test: &Test| saves.files.contains(&test.file()));
    }
}

fn summary(finished: &Finished, ready: SystemTime, since: &str) -> String {
    let records = finished.records.iter();
    let has_run = |it: &&TestRecord| !it.cached && it.code != Code::UNSUPPORTED;
    let ends: Vec<f64> = (records.clone().filter(has_run))
        .filter_map(|it| Some(it.start? + it.elapsed?))
        .collect();
    let failed = records.filter(|it| it.code.is_failure).count();
    let ready = ready.duration_since(UNIX_EPOCH).unwrap_or_default();
    let timing = ends.iter().copied().reduce(f64::min).map(|first| {
        let seconds = (first - ready.as_secs_f64()).max(0.0);
        format!("; the first verdict came {seconds:.2} s after {since}")
    });
    let ran = counted(ends.len(), "test");
    format!("{ran} ran, {failed} failed{}", timing.unwrap_or_default())
}
