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
                .and_then(|()| self.converse(&mut process, test, &context, attempt.run, temporary));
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
        run: u64,
        temporary: Option<&Path>,
    ) -> io::Result<Option<(Ending, bool)>> {
        let (channel, mut has_failed) = (process.channel(), false);
        channel.begin(test, temporary)?;
        loop {
            match channel.next(|| context.stop.is_due())? {
                None => return Ok(None),
                Some(Step::Ended(ending)) => return Ok(Some((ending, has_failed))),
                Some(Step::Script(script)) => {
                    let start = |job| self.run_script(context, job, run);
                    let outcome = test.job_of_script(script).map(start).transpose()?.flatten();
                    has_failed |= (outcome.as_ref()).is_none_or(|it| it.verdict() != Verdict::Pass);
                    channel.answer(outcome.as_ref())?;
                }
            }
        }
    }

    /// `None` if lit's shell has to say what is wrong with the script.
    fn run_script(&self, whole: &Arc<Context>, job: Job, run: u64) -> io::Result<Option<Outcome>> {
        let Ok(script) = Script::parse(&job, whole.allowed) else {
            return Ok(None);
        };
        prepare_scratch_files(whole, &job, run)?;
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

/// A format may put `%t` in a folder of `Output` that is named after the test. Those `%t` files are then
/// scratch files too, unless the format has used one already.
fn prepare_scratch_files(whole: &Context, script: &Job, run: u64) -> io::Result<()> {
    let base = text::to_path(&script.scratch_base);
    let folder = base.parent().unwrap_or(&base);
    let name = text::from_os(folder);
    let is_own_folder =
        |end: &str| end.starts_with('.') && !end.starts_with(".tmp") && !end.contains('/');
    if (name.strip_prefix(&whole.job.scratch_base)).is_some_and(is_own_folder)
        && (whole.recorder.as_ref()).is_some_and(|it| it.adopt_scratch_files(&base))
    {
        let base = (whole.leftovers.scratch_base).get_or_init(|| script.scratch_base.clone());
        (whole.services.scratch.output).claim(base, run, &Cancel::default())?;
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
