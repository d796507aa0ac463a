//! The ways to run a job's script: lit's internal shell, bash, and simple bash without bash.

mod external;
mod internal;
mod simple_bash;

use std::io;
use std::ops::Range;

use floodlit_lit_compat::syntax::{Command, List};
use floodlit_proto::{Job, Shell, Shortcuts};

use crate::capture::Excerpt;
use crate::context::Lane;
use crate::process::Status;

/// Of each end of a test's log.
const LOG_BYTES: usize = 512 * 1024;

/// The builtins whose effect lasts beyond their line.
const STATEFUL: [&str; 6] = ["cd", "export", "popd", "pushd", "ulimit", "umask"];

/// Why a script has no exit status.
pub enum Halt {
    /// Ours, and no verdict.
    Fault(io::Error),
    /// Where lit raises a Python exception, and calls the test unresolved.
    Exception(String),
}

impl From<io::Error> for Halt {
    fn from(fault: io::Error) -> Halt {
        Halt::Fault(fault)
    }
}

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
            Shell::Internal => Script::Internal(internal::parse(job).map_err(|message| {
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

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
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
    pub fn run(&self, lane: &Lane, lines: Range<usize>) -> Result<Transcript, Halt> {
        let numbered = self
            .lines()
            .iter()
            .enumerate()
            .take(lines.end)
            .skip(lines.start);
        let numbered = numbered.inspect(|(index, _)| {
            lane.tap.iter().for_each(|tap| tap.begin_line(*index));
        });
        match self {
            Script::Internal(_) => internal::run(lane, numbered),
            Script::SimpleBash(_) => Ok(simple_bash::run(lane, numbered)?),
            Script::External => Ok(external::run(lane)?),
        }
    }
}

pub struct Transcript {
    pub status: Status,
    pub stdout: Excerpt,
    pub stderr: Excerpt,
}

impl Default for Transcript {
    fn default() -> Transcript {
        Transcript {
            status: 0,
            stdout: Excerpt::keeping(LOG_BYTES),
            stderr: Excerpt::keeping(LOG_BYTES),
        }
    }
}

impl Transcript {
    pub fn append(&mut self, later: Transcript) {
        self.status = later.status;
        self.stdout.push(later.stdout.text());
        self.stderr.push(later.stderr.text());
    }

    /// A test's output as lit reports it.
    pub fn log(&self, timed_out_after: Option<u32>) -> String {
        let mut log = format!("Exit Code: {}\n", self.status);
        if let Some(seconds) = timed_out_after {
            log += &format!("Timeout: Reached timeout of {seconds} seconds\n");
        }
        log.push('\n');
        for (name, output) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if output.length() > 0 {
                log += &format!("Command Output ({name}):\n--\n{}\n--\n", output.text());
            }
        }
        log
    }
}
