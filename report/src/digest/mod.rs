//! What a reviewer needs to know of each failure, without opening its log.

mod checkout;
mod commands;
mod diagnosis;
mod difference;
mod log;
mod long_lines;
mod mismatch;
mod pattern;
mod shown_logs;
mod signature;
mod stack;

use std::cmp::Reverse;
use std::collections::HashMap;

pub use checkout::Checkout;
pub(crate) use commands::subcommand;
pub(crate) use diagnosis::Check;
pub use diagnosis::Diagnosis;
pub use log::RunLine;
pub use mismatch::Mismatch;
pub use signature::failure_signature;

use crate::junit::JunitName;
use crate::text::one_line;
use crate::{Code, NotedRun, PageOptions, Review, Standing, TestRecord};
use commands::{run_command, shell_word};
use shown_logs::ShownLogs;

const NAME_LIMIT: usize = 500;

/// A failed test, or the failed attempt of a test that passed only without shortcuts.
pub(crate) struct Failure<'a> {
    pub test: &'a TestRecord,
    pub name: String,
    /// The test's file. This and the checks' files are relative to the checkout where possible.
    pub file: String,
    pub diagnosis: Diagnosis,
    pub standing: Option<Standing>,
    pub review: &'a Review,
    /// Those of the files above that were found in the checkout.
    pub files_in_checkout: Vec<String>,
    /// The path that a command takes for this test.
    pub target: String,
    pub reproduce: String,
    pub update: Option<String>,
    /// Its place in line when there is not room for all. One of each cause goes ahead of the rest.
    pub rank: usize,
    logs: ShownLogs<'a>,
}

/// Failures of one cause. Never empty.
pub(crate) type Group<'a> = Vec<Failure<'a>>;

/// The run's failures by cause: first the groups with a new failure, and of those the largest.
pub(crate) fn digest<'a>(
    NotedRun { run, review, .. }: NotedRun<'a>,
    options: &PageOptions,
) -> Vec<Group<'a>> {
    let failed = run.tests.iter().filter(|test| test.code.is_failure);
    let mut failures: Vec<Failure> = failed
        .map(|test| Failure::new(test, options, review))
        .collect();
    failures.sort_by(|a, b| (a.is_known(), &a.name).cmp(&(b.is_known(), &b.name)));

    let mut groups: Vec<Group> = Vec::new();
    let mut positions = HashMap::new();
    for failure in failures {
        let position = match failure.diagnosis.cause.clone() {
            Some(cause) => *positions.entry(cause).or_insert(groups.len()),
            None => groups.len(),
        };
        match groups.get_mut(position) {
            Some(group) => group.push(failure),
            None => groups.push(vec![failure]),
        }
    }
    groups.sort_by_key(|group| (group[0].is_known(), Reverse(group.len())));

    let members = groups.iter_mut().flat_map(|g| g.iter_mut().enumerate());
    let mut line: Vec<_> = members.collect();
    line.sort_by_key(|(place, failure)| (failure.is_known(), *place > 0));
    for (rank, (_, failure)) in line.into_iter().enumerate() {
        failure.rank = rank;
    }
    groups
}

/// The failed attempt of each test that passed only without shortcuts, in order of name.
pub(crate) fn failed_attempts<'a>(
    NotedRun { run, review, .. }: NotedRun<'a>,
    options: &PageOptions,
) -> Vec<Failure<'a>> {
    let passes = run.tests.iter().filter(|test| test.passed_only_plainly());
    let mut attempts: Vec<Failure> = passes
        .map(|test| Failure::new(test, options, review))
        .collect();
    attempts.sort_by(|a, b| a.name.cmp(&b.name));
    attempts
}

impl<'a> Failure<'a> {
    fn new(test: &'a TestRecord, options: &PageOptions, review: &'a Review) -> Failure<'a> {
        let logs = ShownLogs::of(test);
        let log = logs.explained();
        let checkout = &options.checkout;
        // An aborted attempt may have exited with 0, which would read as an unexpected pass.
        let was_aborted = test.code == Code::PASS && log::header(log, "Exit Code") == Some("0");
        let mut diagnosis = if was_aborted {
            Diagnosis::default()
        } else {
            Diagnosis::of(log)
        };
        let check_files = diagnosis.mismatches.iter().map(|it| &it.file);
        let files_in_checkout = check_files
            .filter_map(|it| checkout.find(it).cloned())
            .collect();
        for mismatch in &mut diagnosis.mismatches {
            mismatch.file = one_line(&checkout.relative(&mismatch.file), NAME_LIMIT);
        }
        let file = checkout.relative(&checkout::test_file(test, log));
        let is_generated = checkout.generators.contains_key(&file);
        let file = one_line(&file, NAME_LIMIT);

        let in_suite = options.suite_folders.get(&test.suite.id).map(|folder| {
            let path = format!("{folder}/{}", test.path);
            one_line(path.trim_start_matches("./"), NAME_LIMIT)
        });
        let target = in_suite.unwrap_or_else(|| file.clone());
        let run = || format!("{} {}", run_command(options), shell_word(&target));
        let reproduce = log::unit_test_script(log);
        // Regenerating checks would hide a crash, not mend it.
        let is_stale = diagnosis.error.is_none() && !diagnosis.mismatches.is_empty();
        let can_update = is_generated && is_stale && test.code.is_failure;

        let name = test.full_name();
        let baseline = &options.baseline_failures;
        let is_in_baseline =
            baseline.contains(&name) || baseline.contains(&JunitName::of(test).full_name());
        Failure {
            test,
            standing: review.standing(test).cloned().or_else(|| {
                (is_in_baseline && test.code.is_failure).then_some(Standing::Known { since: None })
            }),
            review,
            files_in_checkout,
            name: one_line(&name, NAME_LIMIT),
            reproduce: reproduce.unwrap_or_else(run),
            update: can_update.then(|| subcommand(options, "update", &[&target])),
            target,
            file,
            diagnosis,
            rank: 0,
            logs,
        }
    }

    /// The file and the line of the failed check, or else of the RUN line.
    pub fn place(&self) -> (&str, u32) {
        let diagnosis = &self.diagnosis;
        let run_line = diagnosis.run_line.as_ref().map_or(1, |run| run.line);
        match diagnosis.mismatches.first() {
            // `--implicit-check-not` has no file.
            Some(check) if check.file != "command line" => (&check.file, check.line),
            _ => (&self.file, run_line),
        }
    }

    /// Whether there is reason to think that the change under review is not to blame.
    pub fn is_known(&self) -> bool {
        (self.standing.as_ref()).map_or(self.test.is_flaky_failure(), |it| !it.is_new())
    }

    pub fn marks(&self) -> Vec<String> {
        let is_new = self.standing.as_ref().is_some_and(Standing::is_new);
        let flaky = if is_new { "has been flaky" } else { "flaky" };
        let others = [
            (
                self.test.is_flaky_failure() && self.standing != Some(Standing::Flaky),
                flaky,
            ),
            (
                self.test.passed_only_plainly(),
                "passed only without shortcuts",
            ),
            (self.test.is_missed(), "entered no changed code"),
        ];
        let others = others
            .into_iter()
            .filter(|it| it.0)
            .map(|it| it.1.to_owned());
        self.standing
            .iter()
            .map(Standing::to_string)
            .chain(others)
            .collect()
    }

    /// The error, or else the first failed check's pattern.
    pub fn cause(&self) -> &str {
        let expected = self
            .diagnosis
            .mismatches
            .first()
            .map(|check| check.rows()[0].1);
        self.diagnosis
            .error
            .as_deref()
            .or(expected)
            .unwrap_or_default()
    }

    pub fn is_log_cut(&self, limit: usize) -> bool {
        self.logs.size() > limit
    }

    /// The printable log and those of the other attempts, in about `limit` bytes.
    pub fn log(&self, limit: usize) -> String {
        self.logs.joined(limit)
    }
}
