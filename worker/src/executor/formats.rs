//! An observed attempt at a test whose format is written in Python.
//!
//! The format's own code runs in a [`Process`], whose calls count as the test's. Each script that it
//! arrives at runs here, with the attempt's shortcuts and its recorder.

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod linux;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
use linux::Process;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod unsupported;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
use unsupported::Process;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use floodlit_inputs::Reason;
use floodlit_lit_compat::format::{Ending, FormatResult, Step};
use floodlit_lit_compat::{Pool, PythonResult, Test};
use floodlit_proto::{Attempt, Job, Outcome, Verdict, text};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::{Executor, outcome_of};
use crate::context::Context;
use crate::line_runner::LineRunner;
use crate::scratch::remove;
use crate::shell::Script;
use crate::stop::Cancel;

/// The Python processes of one pool that are observed. Dropping it ends them.
#[derive(Default)]
pub struct FormatProcesses {
    idle: Mutex<Vec<Process>>,
    suites_with_state: Mutex<FxHashSet<usize>>,
}

impl FormatProcesses {
    /// Whether a test of its suite has left something in memory for the next. What a test does may
    /// then depend on those before it, so only lit's own way of running them is right.
    pub fn keeps_state(&self, test: &Test) -> bool {
        self.suites_with_state.lock().contains(&test.suite().id)
    }
}

impl Executor {
    /// `job` is the test's [`format_job`](Test::format_job).
    pub fn run_format(
        &self,
        (test, pool, processes): (&Test, &Pool, &FormatProcesses),
        job: &Job,
        attempt: &Attempt,
        cancel: &Cancel,
    ) -> Outcome {
        self.in_slot(job, attempt, cancel, |temporary| {
            let idle = processes.idle.lock().pop();
            let mut process = idle.map_or_else(|| Process::start(pool, &self.services), Ok)?;
            let context = self.context(&Arc::new(job.clone()), attempt, cancel, temporary)?;
            context.tree.do_without_terminal();
            let observed = self.tools.warm.begin_use(&context).observed;
            let ended = process
                .observe(&observed)
                .and_then(|()| self.converse(&mut process, test, &context, temporary));
            let ended = process
                .stop_observing()
                .and(context.stop.check())
                .and(ended);
            let is_clean = |it: &Ending| !(it.kept_state || it.left_process || it.has_imported);
            // Any other process is killed here, before the attempt's evidence is complete.
            let kept = matches!(&ended, Ok(Some((it, _))) if is_clean(it)).then_some(process);
            processes.idle.lock().extend(kept);
            let outcome = ended.and_then(|ended| match ended {
                None => Ok(timed_out(job)),
                Some((ending, _)) if ending.kept_state => {
                    processes.suites_with_state.lock().insert(test.suite().id);
                    Err(io::Error::other("its format keeps state between tests"))
                }
                Some((ending, rests_on_failure)) => {
                    let reasons = reason_against(&ending).into_iter();
                    (reasons.zip(&context.recorder)).for_each(|(it, to)| to.add_reason(it));
                    let result = ending.result;
                    Ok(FormatResult {
                        result,
                        rests_on_failure,
                    }
                    .into_outcome())
                }
            });
            self.conclude(&context, outcome, false)
        })
    }

    /// Also returns whether one of its scripts failed. `None` if the attempt had to stop.
    fn converse(
        &self,
        process: &mut Process,
        test: &Test,
        context: &Arc<Context>,
        temporary: Option<&Path>,
    ) -> io::Result<Option<(Ending, bool)>> {
        let (channel, mut has_failed) = (process.channel(), false);
        channel.begin(test, temporary)?;
        loop {
            match channel.next(|| context.stop.is_due())? {
                None => return Ok(None),
                Some(Step::Ended(ending)) => return Ok(Some((ending, has_failed))),
                Some(Step::Script(script)) => {
                    let run = |job| self.run_script(context, job);
                    let outcome = test.job_of_script(script).map(run).transpose()?.flatten();
                    has_failed |= (outcome.as_ref()).is_none_or(|it| it.verdict() != Verdict::Pass);
                    channel.answer(outcome.as_ref())?;
                }
            }
        }
    }

    /// `None` if lit's shell has to say what is wrong with the script.
    fn run_script(&self, whole: &Arc<Context>, job: Job) -> io::Result<Option<Outcome>> {
        let Ok(script) = Script::parse(&job, whole.allowed) else {
            return Ok(None);
        };
        prepare_scratch_folder(whole, &job)?;
        let context = whole.for_script(job);
        let ran = LineRunner::run(&context, &self.tools, move |runner| {
            script.run(runner, 0..script.line_count())
        });
        whole.absorb(&context);
        // What such a process reads from now on, no observer would note for this test.
        if let Some(recorder) = &whole.recorder
            && (whole.may_have_left_group() || whole.tree.may_have_members())
        {
            recorder.add_reason(Reason::LeftProcess);
        }
        match outcome_of(&context, ran)? {
            // lit would raise an exception here, which the format might catch.
            outcome if outcome.verdict() == Verdict::Unresolved => {
                Err(io::Error::other("its script raised an exception"))
            }
            outcome => Ok(Some(outcome)),
        }
    }
}

/// A format may give each test a folder in `Output` for its `%t`, named after the test. That folder
/// then counts as the test's scratch files, unless the format has used it already.
fn prepare_scratch_folder(whole: &Context, script: &Job) -> io::Result<()> {
    let base = text::to_path(&script.scratch_base);
    let folder = base.parent().unwrap_or(&base);
    let ending = text::from_os(folder);
    let ending = ending.strip_prefix(&whole.job.scratch_base);
    if ending.is_some_and(|it| it.starts_with('.') && !it.contains('/'))
        && (whole.recorder.as_ref()).is_some_and(|it| it.adopt_folder(folder))
    {
        remove(folder)?;
    }
    fs::create_dir_all(folder)
}

fn reason_against(ending: &Ending) -> Option<Reason> {
    fn is_measured(result: &PythonResult) -> bool {
        result.metrics.iter().any(|it| it.value.is_f64())
            || result.micro_results.iter().any(|it| is_measured(&it.1))
    }
    match ending.left_process {
        true => Some(Reason::LeftProcess),
        false => is_measured(&ending.result).then_some(Reason::Measured),
    }
}

fn timed_out(job: &Job) -> Outcome {
    Outcome {
        verdict: Verdict::Timeout.into(),
        output: format!("Reached timeout of {} seconds\n", job.timeout_seconds),
        ..Outcome::default()
    }
}
