//! One attempt at a job, from a clean start to its outcome.

mod formats;
mod trying;

use std::fs;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use async_lock::Semaphore;
use floodlit_inputs::Reason;
use floodlit_proto::{
    Attempt, Job, Observation, Outcome, Shell, TEMPORARY_FOLDER_VARIABLES, Verdict, text,
};
use floodlit_store::{Allowance, Files, Tables};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::checker::TrustedFileChecks;
use crate::context::{Context, Services};
use crate::functions::{Copies, FunctionLog};
use crate::line_runner::{LineRunner, Tools};
use crate::observe::{Observers, Recorder, WritePolicy, Writers};
use crate::process::{self, CleanupProcess, ProcessTree};
use crate::scratch::{Leftovers, Scratch, results_file};
use crate::shell::{Halt, Script, Transcript};
use crate::split;
use crate::stop::{Cancel, Stop};
use crate::warm::WarmTools;
pub use formats::FormatProcesses;

/// For the pipes of a long pipeline, its children and its observer.
const DESCRIPTORS_PER_SLOT: u64 = 20;
/// For warm parents, recording copies, the store, reports and connections.
const DESCRIPTORS_APART: u64 = 192;

/// Runs jobs, from as many threads as it has slots. Dropping it ends every process that it started.
pub struct Executor {
    tools: Arc<Tools>,
    services: Arc<Services>,
    /// What the last observed attempt at each job made outside its scratch files.
    leftovers: Mutex<FxHashMap<[String; 2], Arc<Leftovers>>>,
    writers: Arc<Writers>,
    can_observe: OnceLock<Result<(), String>>,
}

impl Executor {
    pub fn new(slots: usize) -> io::Result<Executor> {
        Executor::with_files(slots, Arc::default())
    }

    /// Shares the hashes that `files` knows and learns.
    pub fn with_files(slots: usize, files: Arc<Files>) -> io::Result<Executor> {
        let tables = Arc::new(Tables::new(Arc::clone(&files), Weak::new()));
        Executor::in_folder(slots, files, tables, &std::env::temp_dir())
    }

    /// As [`Executor::with_files`], with shared `tables` of functions too, and with the tests'
    /// temporary folders in `temporary_folder`.
    pub fn in_folder(
        slots: usize,
        files: Arc<Files>,
        tables: Arc<Tables>,
        temporary_folder: &Path,
    ) -> io::Result<Executor> {
        let scratch = Scratch::new(temporary_folder)?;
        let services = Services {
            files,
            slots: Semaphore::new(Executor::slots_that_fit(slots)),
            observers: Observers::default(),
            copies: Arc::new(Copies::new(tables)),
            cleanup: Arc::new(CleanupProcess::start(scratch.root())?),
            scratch,
        };
        Ok(Executor {
            tools: Arc::new(Tools {
                warm: WarmTools::new(),
                filechecks: TrustedFileChecks::new(),
            }),
            services: Arc::new(services),
            leftovers: Mutex::default(),
            writers: Arc::default(),
            can_observe: OnceLock::new(),
        })
    }

    /// `wanted`, or fewer if this process may not open enough files for that many tests at once.
    pub fn slots_that_fit(wanted: usize) -> usize {
        let fitting = |limit: u64| limit.saturating_sub(DESCRIPTORS_APART) / DESCRIPTORS_PER_SLOT;
        let most = process::descriptor_limit().map_or(u64::MAX, fitting);
        (wanted as u64).min(most).max(1) as usize
    }

    /// Where this fails, attempts run unobserved whatever they ask.
    pub fn can_observe(&self) -> Result<(), String> {
        let try_out = || self.services.observers.try_out(&self.services.files);
        self.can_observe.get_or_init(try_out).clone()
    }

    pub fn run(&self, job: &Job, attempt: &Attempt, cancel: &Cancel) -> Outcome {
        self.in_slot(job, attempt, cancel, |temporary| {
            self.with_retries(&Arc::new(job.clone()), attempt, cancel, temporary)
        })
    }

    /// `run` is given the attempt's temporary folder.
    fn in_slot(
        &self,
        job: &Job,
        attempt: &Attempt,
        cancel: &Cancel,
        run: impl FnOnce(Option<&Path>) -> io::Result<Outcome>,
    ) -> Outcome {
        let _slot = self.services.slots.acquire_blocking();
        let (start, clock) = (SystemTime::now(), Instant::now());
        let ran = catch_unwind(AssertUnwindSafe(|| {
            self.in_clean_folders(job, attempt, cancel, run)
        }));
        self.services.files.begin_epoch();
        let mut outcome = match ran {
            _ if cancel.is_cancelled() => aborted("the attempt was cancelled".into()),
            Ok(Ok(outcome)) => outcome,
            Ok(Err(fault)) => aborted(format!("floodlit could not run this test: {fault}")),
            Err(_) => aborted("floodlit failed while it ran this test".into()),
        };
        let since_epoch = start.duration_since(UNIX_EPOCH).unwrap_or_default();
        outcome.start_seconds = since_epoch.as_secs_f64();
        outcome.elapsed_seconds = clock.elapsed().as_secs_f64();
        outcome
    }

    /// Call it before a further attempt at a job. It removes the files and folders that the last
    /// attempt with shortcuts was seen to make outside its scratch files. Those that it made by
    /// appending are logs, which go only `with_logs`.
    pub fn remove_leftovers(&self, job: &Job, with_logs: bool) {
        let leftovers = self.leftovers.lock().get(&own_files(job)).cloned();
        leftovers.inspect(|it| it.remove(with_logs));
    }

    /// For a further attempt that lit's own code makes, which would find them.
    pub fn remove_scratch_files(&self, job: &Job, attempt: &Attempt, cancel: &Cancel) {
        let leftovers = self.leftovers.lock().get(&own_files(job)).cloned();
        let chosen = leftovers.as_ref().and_then(|it| it.scratch_base.get());
        for base in chosen.into_iter().chain([&job.scratch_base]) {
            let _ = (self.services.scratch.output).claim(base, attempt.run, cancel);
        }
    }

    fn in_clean_folders(
        &self,
        job: &Job,
        attempt: &Attempt,
        cancel: &Cancel,
        run: impl FnOnce(Option<&Path>) -> io::Result<Outcome>,
    ) -> io::Result<Outcome> {
        let scratch = &self.services.scratch;
        let in_folder = |folder: &str, error: io::Error| {
            io::Error::new(error.kind(), format!("cannot prepare {folder}: {error}"))
        };
        let _claim = (scratch.output)
            .claim(&job.scratch_base, attempt.run, cancel)
            .map_err(|error| in_folder(&job.scratch_base, error))?;
        if job.scratch_base.is_empty() || !job.scratch_base.starts_with(&job.directory) {
            fs::create_dir_all(text::to_path(&job.directory))
                .map_err(|error| in_folder(&job.directory, error))?;
        }
        let temporary = (!job.preserve_tmp)
            .then(|| scratch.lend_folder())
            .transpose()?;
        results_file::clear(job).map_err(|error| in_folder(&job.results_file, error))?;
        let outcome = run(temporary.as_deref());
        temporary
            .into_iter()
            .for_each(|folder| scratch.take_back(folder));
        let results = results_file::take(job);
        outcome.map(|outcome| Outcome {
            results: results.or(outcome.results),
            ..outcome
        })
    }

    /// Only the first try takes shortcuts. So the job has as many tries as under lit, and plain
    /// ones confirm its failure.
    fn with_retries(
        &self,
        job: &Arc<Job>,
        attempt: &Attempt,
        cancel: &Cancel,
        temporary: Option<&Path>,
    ) -> io::Result<Outcome> {
        let mut earlier = crate::capture::Excerpt::default();
        let mut leaked = Vec::new();
        let mut number = 1;
        let plain = Attempt {
            run: attempt.run,
            ..Attempt::default()
        };
        loop {
            let attempt = if number == 1 { attempt } else { &plain };
            let mut outcome = self.try_once(job, attempt, cancel, temporary)?;
            leaked.append(&mut outcome.leaked);
            if outcome.verdict() == Verdict::Fail && number <= job.retries && !cancel.is_cancelled()
            {
                earlier.push(format!("\nAttempt {number} failed:\n{}", outcome.output));
                number += 1;
                continue;
            }
            if outcome.verdict() == Verdict::Pass {
                outcome.output += &earlier.text();
            }
            return Ok(Outcome {
                attempts: number,
                leaked,
                ..outcome
            });
        }
    }

    fn context(
        &self,
        job: &Arc<Job>,
        attempt: &Attempt,
        cancel: &Cancel,
        temporary: Option<&Path>,
    ) -> io::Result<Arc<Context>> {
        let allowed = attempt.shortcuts.unwrap_or_default();
        let mut env = job.env.clone();
        let temporary_name = temporary.map(text::from_os);
        if let Some(folder) = &temporary_name {
            env.extend(TEMPORARY_FOLDER_VARIABLES.map(|name| (name.to_owned(), folder.clone())));
        }
        let recording =
            (attempt.observe && attempt.recording_milliseconds > 0).then(|| Allowance {
                run: attempt.run,
                time: Duration::from_millis(attempt.recording_milliseconds.into()),
            });
        let recorder =
            ((attempt.observe || allowed.split) && self.can_observe().is_ok()).then(|| {
                let own_folders = temporary.into_iter().map(Path::to_owned).collect();
                let log = recording.map(|it| FunctionLog::new(&self.services.copies, it));
                let files = Arc::clone(&self.services.files);
                let writes = WritePolicy::new(job, attempt, &self.writers);
                Recorder::of_attempt(files, job, own_folders, log, writes)
            });
        let scratch_files = [".tmp", ".script"].map(|it| format!("{}{it}", job.scratch_base));
        let cleaned = scratch_files.into_iter().chain(temporary_name.clone());
        Ok(Arc::new(Context {
            leftovers: Arc::new(Leftovers::outside(cleaned.collect())),
            services: Arc::clone(&self.services),
            job: Arc::clone(job),
            env: Arc::new(env),
            allowed,
            used: Mutex::default(),
            recording: recording.filter(|_| recorder.is_some()),
            recorder,
            stop: Stop::new(cancel.clone(), job.timeout_seconds),
            tree: ProcessTree::new(Arc::clone(&self.services.cleanup), temporary_name)?.into(),
            held_pipes: Mutex::default(),
        }))
    }

    fn try_once(
        &self,
        job: &Arc<Job>,
        attempt: &Attempt,
        cancel: &Cancel,
        temporary: Option<&Path>,
    ) -> io::Result<Outcome> {
        let allowed = attempt.shortcuts.unwrap_or_default();
        let script = match Script::parse(job, allowed) {
            Ok(script) => Arc::new(script),
            Err(log) => return Ok(unresolved(log)),
        };
        let context = self.context(job, attempt, cancel, temporary)?;
        let is_stateless = script.lines_share_no_state();
        let ran = if allowed.split && is_stateless && context.recorder.is_some() {
            Ok(split::run_side_by_side(&context, &self.tools, &script))
        } else {
            LineRunner::run(&context, &self.tools, move |runner| {
                script.run(runner, 0..script.line_count())
            })
        };
        self.conclude(&context, outcome_of(&context, ran), is_stateless)
    }

    /// Ends what the try left running, and adds its evidence to its outcome.
    fn conclude(
        &self,
        context: &Context,
        outcome: io::Result<Outcome>,
        is_stateless: bool,
    ) -> io::Result<Outcome> {
        let job = &context.job;
        if !context.leftovers.is_empty() {
            (self.leftovers.lock()).insert(own_files(job), Arc::clone(&context.leftovers));
        } else if context.allowed.any() {
            self.leftovers.lock().remove(&own_files(job));
        }
        let leaked = context.tree.kill_leftovers(context.may_have_left_group());
        let mut outcome = outcome?;
        let used = *context.used.lock();
        if let Some(recorder) = &context.recorder {
            if !leaked.is_empty() {
                recorder.add_reason(Reason::LeftProcess);
            }
            let are_apart = recorder.lines_are_apart();
            let evidence = recorder.finish(Some(job));
            let splittable = is_stateless && are_apart && evidence.reason.is_none();
            if used.split && !splittable {
                let log = outcome.output;
                outcome = aborted("its RUN lines may have met, so they cannot be split".into());
                outcome.output += &log;
            }
            outcome.observation = Some(Observation {
                splittable,
                ..Observation::from(&evidence)
            });
            // A stale warm tool or checker would keep every later test of this run from being cached.
            if recorder.had_stale_shared_work() {
                self.tools.warm.start_over();
                self.tools.filechecks.start_over();
            }
        }
        Ok(Outcome {
            used: Some(used),
            leaked,
            ..outcome
        })
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // A daemon that closed its output and left its group has not been noticed yet.
        let root = text::from_os(self.services.scratch.root());
        if let Ok(everything) = ProcessTree::new(Arc::clone(&self.services.cleanup), Some(root)) {
            everything.kill();
        }
    }
}

/// They tell one job from another.
fn own_files(job: &Job) -> [String; 2] {
    [job.scratch_base.clone(), job.results_file.clone()]
}

fn aborted(output: String) -> Outcome {
    Outcome {
        output,
        ..Outcome::default()
    }
}

fn unresolved(output: String) -> Outcome {
    Outcome {
        verdict: Verdict::Unresolved.into(),
        output,
        exit_code: 1,
        ..Outcome::default()
    }
}

fn outcome_of(context: &Context, ran: io::Result<Result<Transcript, Halt>>) -> io::Result<Outcome> {
    match ran? {
        Ok(transcript) => Ok(judge(context, &transcript)),
        Err(Halt::Exception(message)) => Ok(unresolved(format!(
            "Exception during script execution:\n{message}\n\n"
        ))),
        Err(Halt::Fault(fault)) => Err(fault),
    }
}

fn judge(context: &Context, transcript: &Transcript) -> Outcome {
    let timed_out = context.stop.timed_out();
    let verdict = match transcript.status {
        _ if timed_out => Verdict::Timeout,
        0 => Verdict::Pass,
        _ => Verdict::Fail,
    };
    let output = match context.job.shell() {
        Shell::None => transcript.stdout.text(),
        _ => transcript.log(timed_out.then_some(context.job.timeout_seconds)),
    };
    Outcome {
        verdict: verdict.into(),
        output,
        exit_code: transcript.status,
        ..Outcome::default()
    }
}
