//! What is printed.

use clap::{ArgAction, ArgMatches, Command, FromArgMatches, ValueEnum};
use floodlit_report::console::{Level, Options};

use super::values;

#[derive(Clone, Copy, ValueEnum)]
enum Which {
    Off,
    Failed,
    FailedOrFlaky,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Diagnostics {
    Error,
    Warning,
    Note,
}

/// The flags as given. [`OutputFlags`] is what they come to.
#[derive(clap::Args)]
struct Given {
    /// Print only failures and errors
    #[arg(short, long)]
    quiet: bool,
    /// Print failures and a progress bar
    #[arg(short, long)]
    succinct: bool,
    /// Print the output of failed tests. With `list --grep`, the matching lines
    #[arg(short, long, alias = "echo-all-commands")]
    verbose: bool,
    /// Print the output of all tests
    #[arg(short = 'a', long)]
    show_all: bool,
    /// Whose output is printed [default: off]
    #[arg(long, value_name = "WHICH", action = ArgAction::Append)]
    test_output: Vec<Which>,
    /// Whose result is printed [default: all]
    #[arg(long, value_name = "WHICH", action = ArgAction::Append)]
    print_result_after: Vec<Which>,
    /// The least grave messages that are printed [default: note]
    #[arg(long, value_name = "LEVEL")]
    diagnostic_level: Option<Diagnostics>,
    /// Count only failures in the summary
    #[arg(long)]
    terse_summary: bool,
    /// Give the time and every count in the summary
    #[arg(long)]
    no_terse_summary: bool,
    /// Show progress even when the output is not a terminal
    #[arg(long)]
    progress_bar: bool,
    /// Never show progress
    #[arg(long)]
    no_progress_bar: bool,
    /// Explain the failures after the run, by cause [default: in a terminal, unless -q is given]
    #[arg(long)]
    digest: bool,
    /// Do not explain the failures
    #[arg(long)]
    no_digest: bool,
    /// The least seconds between two drawings of the progress bar
    #[arg(long, value_name = "INTERVAL", value_parser = values::seconds)]
    min_output_interval: Option<f64>,
    /// Name tests in the summary by their path from the current folder
    #[arg(short, long)]
    relative_paths: bool,
    /// List the tests that were not selected
    #[arg(long)]
    show_excluded: bool,
    /// List the tests that the run did not reach
    #[arg(long)]
    show_skipped: bool,
    /// List the unsupported tests
    #[arg(long)]
    show_unsupported: bool,
    /// List the tests that passed
    #[arg(long)]
    show_pass: bool,
    /// List the tests that passed on a retry
    #[arg(long)]
    show_flakypass: bool,
    /// List the tests that passed after an update
    #[arg(long)]
    show_fixed: bool,
    /// List the tests that failed as expected
    #[arg(long)]
    show_xfail: bool,
    /// List the N slowest tests, or all, and draw a histogram of times
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "20", value_parser = values::count_or_all)]
    time_tests: Option<usize>,
}

pub struct OutputFlags {
    pub console: Options,
    pub diagnostics: Diagnostics,
    pub slowest_shown: Option<usize>,
    /// `None` if neither `--digest` nor `--no-digest` was given.
    pub digest: Option<bool>,
}

#[derive(Clone, Copy)]
enum Setting {
    Output(Level),
    Results(Level),
    Diagnostics(Diagnostics),
    Terse(bool),
    Bar(bool),
    Digest(bool),
}

impl OutputFlags {
    fn apply(&mut self, setting: Setting) {
        let console = &mut self.console;
        match setting {
            Setting::Output(level) => {
                console.test_output = level;
                console.print_result_after = console.print_result_after.max(level);
            }
            Setting::Results(level) => {
                console.print_result_after = level;
                console.test_output = console.test_output.min(level);
            }
            Setting::Diagnostics(level) => self.diagnostics = level,
            Setting::Terse(terse) => console.terse_summary = terse,
            Setting::Digest(shown) => self.digest = Some(shown),
            Setting::Bar(shown) => {
                (console.progress_bar, console.no_progress_bar) = (shown, !shown)
            }
        }
    }
}

impl Given {
    /// A later flag overrides part of an earlier one, so their order matters.
    fn settings_in_order(&self, matches: &ArgMatches) -> Vec<Setting> {
        use Setting::{Bar, Digest, Output, Results, Terse};
        let quiet = [
            Results(Level::Failed),
            Output(Level::Off),
            Setting::Diagnostics(Diagnostics::Error),
            Terse(true),
        ];
        let succinct = [Bar(true), Results(Level::Failed)];
        let switches: [(bool, &str, &[Setting]); 10] = [
            (self.quiet, "quiet", &quiet),
            (self.succinct, "succinct", &succinct),
            (self.verbose, "verbose", &[Output(Level::Failed)]),
            (self.show_all, "show_all", &[Output(Level::All)]),
            (self.terse_summary, "terse_summary", &[Terse(true)]),
            (self.no_terse_summary, "no_terse_summary", &[Terse(false)]),
            (self.progress_bar, "progress_bar", &[Bar(true)]),
            (self.no_progress_bar, "no_progress_bar", &[Bar(false)]),
            (self.digest, "digest", &[Digest(true)]),
            (self.no_digest, "no_digest", &[Digest(false)]),
        ];
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let mut placed: Vec<(usize, Setting)> = Vec::new();
        for (_, id, settings) in switches.into_iter().filter(|switch| switch.0) {
            placed.extend(places(id).flat_map(|at| settings.iter().map(move |&it| (at, it))));
        }
        let outputs = self.test_output.iter().map(|which| Output(which.level()));
        placed.extend(places("test_output").zip(outputs));
        let results = self.print_result_after.iter();
        placed.extend(places("print_result_after").zip(results.map(|it| Results(it.level()))));
        let diagnostics = self.diagnostic_level.map(Setting::Diagnostics);
        placed.extend(places("diagnostic_level").zip(diagnostics));
        placed.sort_by_key(|&(at, _)| at);
        placed.into_iter().map(|(_, setting)| setting).collect()
    }

    /// The flags that name a level came with the rule that the later flag wins, and bring it along.
    fn most_output_asked(&self) -> Level {
        match (self.show_all, self.verbose) {
            _ if !self.test_output.is_empty() || !self.print_result_after.is_empty() => Level::Off,
            (true, _) => Level::All,
            (_, true) => Level::Failed,
            _ => Level::Off,
        }
    }

    fn shown_codes(&self) -> Vec<String> {
        let codes = [
            (self.show_excluded, "EXCLUDED"),
            (self.show_skipped, "SKIPPED"),
            (self.show_unsupported, "UNSUPPORTED"),
            (self.show_pass, "PASS"),
            (self.show_flakypass, "FLAKYPASS"),
            (self.show_fixed, "FIXED"),
            (self.show_xfail, "XFAIL"),
        ];
        let shown = codes.into_iter().filter(|&(shown, _)| shown);
        shown.map(|(_, name)| name.to_owned()).collect()
    }
}

impl Which {
    fn level(self) -> Level {
        match self {
            Which::Off => Level::Off,
            Which::Failed => Level::Failed,
            Which::FailedOrFlaky => Level::FailedOrFlaky,
            Which::All => Level::All,
        }
    }
}

impl FromArgMatches for OutputFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<OutputFlags, clap::Error> {
        let given = Given::from_arg_matches(matches)?;
        let mut flags = OutputFlags {
            console: Options {
                min_output_interval: given.min_output_interval.unwrap_or(0.0),
                most_output_asked: given.most_output_asked(),
                shown_codes: given.shown_codes(),
                relative_paths: given.relative_paths,
                ..Options::default()
            },
            diagnostics: Diagnostics::Note,
            slowest_shown: given.time_tests,
            digest: None,
        };
        for setting in given.settings_in_order(matches) {
            flags.apply(setting);
        }
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = OutputFlags::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for OutputFlags {
    fn augment_args(command: Command) -> Command {
        Given::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Given::augment_args_for_update(command)
    }
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;

    fn levels(words: &str) -> (Level, Level) {
        let command = OutputFlags::augment_args(Command::new("lit")).args_override_self(true);
        let matches = command.get_matches_from(["lit"].into_iter().chain(words.split(' ')));
        let console = OutputFlags::from_arg_matches(&matches).unwrap().console;
        (console.print_result_after, console.test_output)
    }

    #[test]
    fn the_later_flag_wins() {
        use Level::{All, Failed, Off};
        assert_eq!(levels("-vv"), (All, Failed));
        assert_eq!(levels("-sv"), (Failed, Failed));
        assert_eq!(levels("-sa"), (All, All));
        assert_eq!(levels("-as"), (Failed, Failed));
        assert_eq!(levels("-v -q"), (Failed, Off));
        assert_eq!(levels("-v -q -v"), (Failed, Failed));
        assert_eq!(levels("-a -v"), (All, Failed));
        assert_eq!(levels("-a --print-result-after off"), (Off, Off));
        assert_eq!(levels("-s --test-output all --test-output off"), (All, Off));
    }
}
