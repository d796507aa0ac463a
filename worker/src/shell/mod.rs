//! The ways to run a job's script: lit's internal shell, bash, and simple bash without bash.

mod external;
mod internal;
mod simple_bash;
mod transcript;

use std::ops::Range;

use floodlit_lit_compat::syntax::{Command, List, internal_script};
use floodlit_proto::{Job, Shell, Shortcuts};

use crate::line_runner::LineRunner;

pub use transcript::{Halt, Transcript};

/// The builtins whose effect lasts beyond their line.
const STATEFUL: [&str; 6] = ["cd", "export", "popd", "pushd", "ulimit", "umask"];

pub enum Script {
    Internal(Vec<List>),
    SimpleBash(Vec<List>),
    /// Run as a whole by another program.
    External,
}

impl Script {
    /// The error is the log of a test that lit's shell cannot parse.
    pub fn parse(job: &Job, allowed: Shortcuts) -> Result<Script, String> {
        Ok(match job.shell() {
            Shell::Internal => Script::Internal(internal_script(job).map_err(|message| {
                let mut transcript = Transcript {
                    status: 1,
                    ..Transcript::default()
                };
                transcript.stdout.push(message);
                transcript.log(None)
            })?),
            Shell::External if allowed.no_bash => {
                simple_bash::parse(job).map_or(Script::External, Script::SimpleBash)
            }
            Shell::External | Shell::Cmd | Shell::None => Script::External,
        })
    }

    fn lines(&self) -> &[List] {
        match self {
            Script::Internal(lines) | Script::SimpleBash(lines) => lines,
            Script::External => &[],
        }
    }

    pub fn line_count(&self) -> usize {
        self.lines().len()
    }

    fn commands(&self) -> impl Iterator<Item = &Command> {
        self.lines()
            .iter()
            .flatten()
            .flat_map(|(_, pipeline)| pipeline)
    }

    pub fn lines_share_no_state(&self) -> bool {
        let mut words = self.commands().flat_map(|command| &command.words);
        self.line_count() > 1 && !words.any(|word| STATEFUL.contains(&word.text.as_str()))
    }

    /// Runs these lines in a new shell, as far as the first that fails.
    pub fn run(&self, runner: &LineRunner, lines: Range<usize>) -> Result<Transcript, Halt> {
        let numbered = self
            .lines()
            .iter()
            .enumerate()
            .take(lines.end)
            .skip(lines.start);
        let numbered = numbered.inspect(|(index, _)| {
            runner.begin_line(*index);
        });
        let transcript = match self {
            Script::Internal(_) => internal::run(runner, numbered)?,
            Script::SimpleBash(_) => simple_bash::run(runner, numbered)?,
            Script::External => external::run(&runner.context)?,
        };
        Ok(Transcript {
            hung_command: runner.context.stop.hung_command(),
            ..transcript
        })
    }
}
