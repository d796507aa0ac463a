//! The one test that `show` and `debug` work on.

use floodlit_client::Store;
use floodlit_lit_compat::python_text::shlex_quote;
use floodlit_lit_compat::syntax::BashLine;
use floodlit_lit_compat::{Plan, Test};
use floodlit_proto::{Job, ScriptLine, Shell};

use crate::flags::Flags;
use crate::{Failure, selecting};

pub struct ChosenTest {
    /// Its shell is lit's internal one or bash.
    pub job: Job,
    pub expect_failure: bool,
}

impl ChosenTest {
    /// Fails unless the flags select one test, whose commands floodlit knows.
    pub fn select(flags: &mut Flags, command: &str) -> Result<ChosenTest, Failure> {
        flags.selection.shard()?;
        let store = Store::open(&flags.shortcuts.store_options());
        let discovery = selecting::discover(flags)?;
        let selection = selecting::select(flags, discovery, &store)?;
        match Vec::from_iter(selection.iter().flat_map(|it| it.tests()))[..] {
            [] => Err(Failure::usage(format!("there is no test to {command}"))),
            [test] => ChosenTest::plan(test, command),
            ref tests => Err(several(tests, command)),
        }
    }

    fn plan(test: &Test, command: &str) -> Result<ChosenTest, Failure> {
        let refuse = |cause: &str| {
            let name = test.full_name();
            Err(Failure::usage(format!("cannot {command} {name}: {cause}")))
        };
        const SEE_LOG: &str = "Run it with -a to see its log";
        match test.plan() {
            Plan::Python => refuse(&format!(
                "its suite's Python code runs it, so its commands are not known. {SEE_LOG}"
            )),
            Plan::Decided(decided) => refuse(&format!(
                "a run reports it as {} and starts no command. {}",
                decided.code,
                decided.output.trim()
            )),
            Plan::Run { job, .. } if job.shell() == Shell::Cmd => {
                refuse(&format!("its commands are written for cmd.exe. {SEE_LOG}"))
            }
            Plan::Run {
                job,
                expect_failure,
            } => Ok(ChosenTest {
                job: with_lines(job),
                expect_failure,
            }),
        }
    }

    /// The line at `index` as bash. [`BashLine::of`] explains the `wrapper`.
    pub fn line(&self, index: usize, wrapper: Option<&str>) -> Result<BashLine, Failure> {
        let line = &self.job.lines[index];
        BashLine::of(&self.job, line, wrapper).ok_or_else(|| {
            Failure::usage(format!(
                "{}: lit's shell cannot parse this line. Check its quotes and operators: {}",
                self.location(index),
                line.command.trim()
            ))
        })
    }

    /// Where the line at `index` starts in the test's file. A preamble's command has no number.
    pub fn line_number(&self, index: usize) -> Option<usize> {
        let label = &self.job.lines[index].label;
        label.strip_prefix("RUN: at line ")?.parse().ok()
    }

    /// `FILE:LINE`, which an editor can follow.
    pub fn location(&self, index: usize) -> String {
        let number = self.line_number(index).map(|it| format!(":{it}"));
        self.job.test_file.clone() + &number.unwrap_or_default()
    }
}

/// A GoogleTest shard is one program, which becomes the job's one line.
fn with_lines(mut job: Job) -> Job {
    if job.shell() == Shell::None {
        let words = Vec::from_iter(job.argv.iter().map(|word| shlex_quote(word)));
        job.lines = vec![ScriptLine {
            label: "the test program".into(),
            command: words.join(" "),
        }];
        job.set_shell(Shell::Internal);
        // Only a run reads and removes the file that this names.
        job.env.remove("GTEST_OUTPUT");
    }
    job
}

fn several(tests: &[&Test], command: &str) -> Failure {
    const SHOWN: usize = 5;
    let mut names = Vec::from_iter(tests.iter().map(|test| test.full_name()));
    names.sort();
    names.truncate(SHOWN);
    names.extend((tests.len() > SHOWN).then(|| "...".to_owned()));
    let way_out = match tests.iter().all(|test| test.is_gtest_shard()) {
        true => "Name one program, and pass --no-gtest-sharding",
        false => "Name the file of one",
    };
    Failure::usage(format!(
        "{command} takes one test, and {} are selected:\n  {}\n{way_out}",
        tests.len(),
        names.join("\n  ")
    ))
}
