//! What a run prints: its events as they come, its summary, and the explanation of its failures.

mod digest;

use std::io::{self, BufWriter, Write};

use floodlit_client::{AffectedTests, Ending, Event, Finished, Selection, Tally};
use floodlit_proto::text;
use floodlit_report::console::{self, Display, RunningTest, write_histogram, write_summary};
use floodlit_report::{Code, NotedRun, Run, TestRecord};
use indicatif::HumanCount;

use crate::failure::say;
use crate::flags::{Diagnostics, Flags};
use digest::Digest;

pub struct Console<'a> {
    flags: &'a Flags,
    options: console::Options,
    display: Option<Display>,
    digest: Option<Digest>,
    /// The tests that were running when the run ended early.
    stopped: Vec<RunningTest>,
    /// Why the run stopped itself.
    fault: Option<String>,
    /// How many tests could not be cached, and why.
    uncached: Option<String>,
}

impl<'a> Console<'a> {
    pub fn new(flags: &'a Flags, selection: &Selection) -> Console<'a> {
        let options = console::Options {
            lit_major: selection.discovery().lit_version[0],
            ..flags.output.console.clone()
        };
        Console {
            flags,
            options,
            display: None,
            digest: Digest::if_wanted(flags, selection),
            stopped: Vec::new(),
            fault: None,
            uncached: None,
        }
    }

    pub fn show(&mut self, event: Event) {
        match (event, &mut self.display) {
            (
                Event::Started {
                    selected,
                    discovered,
                    workers,
                    expected_seconds,
                },
                _,
            ) => {
                self.display = Some(Display::start(
                    &self.options,
                    selected,
                    discovered,
                    workers,
                    expected_seconds,
                ));
            }
            (
                Event::Decided {
                    record,
                    expected_seconds,
                },
                Some(it),
            ) => it.update(record, expected_seconds),
            (Event::Running(tests), Some(it)) => it.tick(tests),
            (Event::Stopped(tests), _) => self.stopped = tests.to_vec(),
            (Event::AffectedDecided(tests), Some(it))
                if self.flags.output.diagnostics >= Diagnostics::Note =>
            {
                it.note(&format!("floodlit: {}", describe_affected(tests)));
            }
            (Event::Warning(warning), Some(it)) => {
                it.note(&format!("floodlit: warning: {}", text::display(warning)));
            }
            (Event::Warning(warning), None) => say("warning", warning),
            (Event::Uncached(line), _) => self.uncached = Some(line.to_owned()),
            (Event::ServiceFailed(cause), _) => self.fault = Some(cause.to_owned()),
            (Event::Ended(ending), _) => {
                if let Some(it) = self.display.take() {
                    it.finish(ending == Ending::Interrupted);
                }
            }
            _ => {}
        }
    }

    /// What lit prints after its last test, and then the digest, which must not scroll away under a
    /// long list. A closed pipe is no error, since it must not cost the reports.
    pub fn summarize(&self, finished: &Finished, run: NotedRun, got_signal: bool) {
        match (self.fault.as_ref()).filter(|_| finished.ending == Ending::Interrupted) {
            Some(fault) => say("error", format!("{fault}; skipping remaining tests")),
            // A save under `watch` has cancelled the run, and the next one follows at once.
            None if finished.ending == Ending::Interrupted && !got_signal => return,
            None => say_why_it_ended(finished.ending),
        }
        if self.flags.output.diagnostics >= Diagnostics::Warning {
            let _ = console::write_stopped(&mut io::stderr().lock(), &self.stopped);
        }
        let _ = self.write_summary(run);
    }

    fn write_summary(&self, noted @ NotedRun { run, .. }: NotedRun) -> io::Result<()> {
        let out = &mut BufWriter::new(io::stdout().lock());
        if let Some(slowest) = self.flags.output.slowest_shown {
            write_histogram(out, run, slowest)?;
        }
        write_summary(out, run, &self.options)?;
        out.flush()?;
        (self.digest.iter()).try_for_each(|digest| digest.write(out, noted))?;
        console::write_standings(out, noted)?;
        out.flush()
    }

    /// What floodlit adds to lit's summary on stderr.
    pub fn remark_on(&self, finished: &Finished, run: Run) {
        // It is said even under `-q`, since a failed attempt is never forgotten.
        let _ = console::write_passed_only_plainly(&mut io::stderr().lock(), run);
        let flags = self.flags;
        let Tally {
            passes,
            cached,
            passed_only_plainly,
            audited,
            disagreements,
        } = &finished.tally;
        if flags.output.diagnostics >= Diagnostics::Warning {
            finished.warnings.iter().for_each(|it| say("warning", it));
        }
        let ran_elsewhere = |test: &&TestRecord| test.shortcuts.contains(&"remote");
        let elsewhere = &finished.records.iter().filter(ran_elsewhere).count();
        let by_function = finished
            .records
            .iter()
            .filter(|it| it.is_by_function() && it.code == Code::PASS)
            .count();
        let is_cached_failure = |it: &&TestRecord| it.cached && it.code == Code::XFAIL;
        let cached_failures = finished.records.iter().filter(is_cached_failure).count();
        let counts = [
            (
                &cached.saturating_sub(by_function),
                format!("of {passes} passes came from the cache"),
            ),
            (
                &by_function,
                format!("of {passes} passes stand by function"),
            ),
            (&cached_failures, "expectedly failed, from the cache".into()),
            (elsewhere, "ran on other machines".into()),
            (passed_only_plainly, "passed only without shortcuts".into()),
            (audited, "audited".into()),
        ];
        let counts = counts.iter().filter(|(count, _)| **count > 0);
        let parts: Vec<String> = counts.map(|(n, what)| format!("{n} {what}")).collect();
        if !parts.is_empty() && flags.output.diagnostics >= Diagnostics::Note {
            let _ = writeln!(io::stderr(), "floodlit: {}", parts.join(", "));
        }
        self.uncached.iter().for_each(|it| flags.note(it));
        for test in finished.records.iter().filter(|it| it.is_missed()) {
            let name = test.full_name();
            say(
                "warning",
                format!(
                    "miss: {name} failed, although it had entered no changed code. It will always run"
                ),
            );
        }
        for name in disagreements {
            let has_passed = |it: &TestRecord| it.code == Code::XPASS && it.full_name() == *name;
            let finding = match finished.records.iter().any(has_passed) {
                true => "was cached as an expected failure, and passed plainly",
                false => "passed with shortcuts, and not plainly",
            };
            say("error", format!("audit: {name} {finding}"));
        }
    }
}

fn describe_affected(
    AffectedTests {
        ran,
        failed,
        following,
    }: AffectedTests,
) -> String {
    let tests = if ran == 1 { "test" } else { "tests" };
    let [ran, failed, count] = [ran, failed, following].map(|it| HumanCount(it as u64));
    let outcome = match (ran.0, failed.0) {
        (0, _) => "No test is affected.".to_owned(),
        (_, 0) => format!("All {ran} affected {tests} passed."),
        _ => format!("{failed} of {ran} affected {tests} failed."),
    };
    let follow = if following == 1 { "follows" } else { "follow" };
    format!("{outcome} {count} entered no changed code, and {follow}.")
}

fn say_why_it_ended(ending: Ending) {
    let reason = match ending {
        Ending::Complete => return,
        Ending::MaxFailures => "warning: reached maximum number of test failures",
        Ending::MaxTime => "warning: reached timeout",
        Ending::Interrupted => "  interrupted by user",
        Ending::LostTests => "error: floodlit's slots ended before their tests did",
    };
    let _ = writeln!(io::stderr(), "{reason}, skipping remaining tests");
}
