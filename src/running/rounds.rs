//! `--repeat` and `--until-failure`: many rounds of a selection, reported as one run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use floodlit_client::{Ending, Event, Finished, Selection, Session, Settings, Tally, history_id};
use floodlit_report::{Code, Note, TestRecord, counted};
use indicatif::ProgressBar;

use super::run_failure;
use crate::Failure;
use crate::flags::Flags;

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Rounds {
    /// Run each test N times, plainly, and fail it if it ever fails
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    repeat: Option<u64>,
    /// Run the tests again and again, plainly, until one fails. --repeat limits the rounds
    #[arg(long)]
    until_failure: bool,
}

/// One test's results so far.
struct Outcomes {
    /// Its first failure, or else its latest verdict.
    record: TestRecord,
    rounds: u64,
    failures: u64,
}

#[derive(Default)]
struct Merged {
    tests: Vec<Outcomes>,
    /// By suite id and path. A GoogleTest shard gives way to its cases, so positions vary.
    places: HashMap<(usize, Box<str>), usize>,
    unselected: Vec<TestRecord>,
    warnings: Vec<String>,
}

impl Rounds {
    pub fn are_asked_for(self) -> bool {
        self.repeat.is_some() || self.until_failure
    }

    /// The listener hears of each test once, after the last round.
    pub(super) fn run(
        self,
        session: &Session,
        selection: &Selection,
        flags: &Flags,
        settings: Settings,
        stop: &Arc<AtomicBool>,
        listener: &mut dyn FnMut(Event),
    ) -> Result<Finished, Failure> {
        let (began, progress) = (Instant::now(), ProgressBar::new_spinner());
        let (mut merged, mut ending, mut round) = (Merged::default(), Ending::Complete, 0);
        while round < self.repeat.unwrap_or(u64::MAX) && ending == Ending::Complete {
            round += 1;
            progress.set_message(format!(
                "Round {round}, {} failed",
                merged.failing().count()
            ));
            let settings = Settings {
                // The forks of a warm tool share an address layout, which hides a common kind of flake.
                plain: true,
                max_failures: self.until_failure.then_some(1).or(settings.max_failures),
                max_time: (settings.max_time).map(|it| it.saturating_sub(began.elapsed())),
                ..settings.clone()
            };
            // A failure ends the team's passes too.
            let plan = session.plan(
                selection.clone(),
                settings,
                flags.remote.options(selection)?,
            );
            let finished = session.run(plan, stop, &mut |_| {}).map_err(run_failure)?;
            ending = finished.ending;
            if !merged.add(finished) {
                break;
            }
        }
        progress.finish_and_clear();
        let is_whole = merged
            .tests
            .iter()
            .all(|it| it.record.code != Code::SKIPPED);
        if ending == Ending::MaxFailures && self.until_failure && is_whole {
            ending = Ending::Complete;
        }
        merged.mark_flaky(session, selection);
        merged.tell(selection, settings.workers, ending, round, listener);
        let selected = merged.tests.len();
        let records = merged.tests.into_iter().map(|it| it.record);
        Ok(Finished {
            records: records.chain(merged.unselected).collect(),
            selected,
            elapsed: began.elapsed().as_secs_f64(),
            ending,
            tally: Tally::default(),
            warnings: merged.warnings,
        })
    }
}

impl Merged {
    /// Returns whether any test ran in that round.
    fn add(&mut self, mut finished: Finished) -> bool {
        self.unselected = finished.records.split_off(finished.selected);
        self.warnings = finished.warnings;
        let (is_first, mut any_ran) = (self.tests.is_empty(), false);
        for record in finished.records {
            let ran = ![Code::SKIPPED, Code::UNSUPPORTED, Code::EXCLUDED].contains(&record.code);
            if !ran && !is_first {
                continue;
            }
            any_ran |= ran;
            let name = (record.suite.id, record.path.clone());
            let place = *self.places.entry(name).or_insert(self.tests.len());
            if place == self.tests.len() {
                let record = record.clone();
                self.tests.push(Outcomes {
                    record,
                    rounds: 0,
                    failures: 0,
                });
            }
            let test = &mut self.tests[place];
            let has_failed = test.failures > 0;
            test.rounds += u64::from(ran);
            test.failures += u64::from(record.code.is_failure);
            if !has_failed {
                test.record = record;
            }
        }
        any_ran
    }

    fn failing(&self) -> impl Iterator<Item = &Outcomes> {
        self.tests.iter().filter(|it| it.failures > 0)
    }

    fn mark_flaky(&mut self, session: &Session, selection: &Selection) {
        let is_flaky = |test: &Outcomes| test.failures > 0 && test.failures < test.rounds;
        for test in self.tests.iter_mut().filter(|it| is_flaky(it)) {
            test.record.details_mut().flaky = true;
        }
        for test in selection.tests() {
            let place = self.places.get(&(test.suite().id, test.path().into()));
            if let Some((history, &place)) = session.store().history().zip(place)
                && is_flaky(&self.tests[place])
            {
                history.record_flaky(history_id(test));
            }
        }
    }

    fn tell(
        &self,
        selection: &Selection,
        workers: usize,
        ending: Ending,
        rounds: u64,
        listener: &mut dyn FnMut(Event),
    ) {
        let selected = self.tests.len();
        listener(Event::Started {
            selected,
            discovered: selected + self.unselected.len(),
            workers: workers.min(selection.len()),
            expected_seconds: 0.0,
        });
        for Outcomes { record, .. } in self
            .tests
            .iter()
            .filter(|it| it.record.code != Code::SKIPPED)
        {
            listener(Event::Decided {
                record,
                expected_seconds: 0.0,
            });
        }
        listener(Event::Ended(ending));
        let line = |it: &Outcomes| {
            format!(
                "{}: {} of {}",
                it.record.full_name(),
                it.failures,
                it.rounds
            )
        };
        let lines: Vec<_> = self.failing().map(line).collect();
        let rounds = counted(rounds as usize, "round");
        let title = match lines.is_empty() {
            true => format!("No test failed in {rounds}."),
            false => format!("Failures in {rounds}:"),
        };
        listener(Event::Noted(&Note::new(&title, &lines)));
    }
}
