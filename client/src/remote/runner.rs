//! Sends a job to other machines until it has met there the files that this machine has.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use floodlit_inputs::{Fact, Reason, Validator};
use floodlit_proto::{Attempt, Job, Outcome, text};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::attempt::{RemoteAttempt, RemoteExecutor, RemoteOutcome};
use super::folders::FolderShipper;
use super::problems::Problems;
use super::shipping::{InputShipper, Mismatches, Shipment};
use super::tools::{mark_known, wait_for_first_tests};
use crate::job::{Attempted, Placement, PlannedJob, RemoteRunner, Source};
use crate::{Selection, Store};

/// Times that a job is sent before it runs here. An interpreter takes about four.
const ROUNDS: usize = 8;

const ANOTHER_USER: &str = "tests that ask who their user is run here, as those under bash do; run \
    the workers' containers as root if the clients are root, and otherwise as another user";

pub(super) struct ShippingRunner {
    executor: Arc<dyn RemoteExecutor>,
    runtime: Handle,
    shipper: InputShipper,
    folder_shipper: FolderShipper,
    validator: Validator,
    problems: Arc<Problems>,
    /// The user has been told how a container differs from this machine.
    has_named_image_file: AtomicBool,
    /// Tasks may outlive the run by a moment, and must not keep the store from being closed.
    store: Weak<Store>,
    /// For each worker, the time until which each of its slots was last busy.
    slots: Mutex<HashMap<Arc<str>, Vec<f64>>>,
}

enum Round {
    Ended(Box<Attempted>),
    /// The test met other files than are here, and the shipment now has more.
    Corrected,
    /// It says nothing, and nothing is known to be missing.
    Inconclusive,
    OnlyHere,
}

impl RemoteRunner for Arc<ShippingRunner> {
    fn attempt(&self, job: &Arc<PlannedJob>, on: Placement) -> BoxFuture<'_, Option<Attempted>> {
        let attempt = (self.runtime).spawn(Arc::clone(self).ship_and_run(Arc::clone(job), on));
        Box::pin(async { attempt.await.ok()? })
    }

    fn slots(&self) -> usize {
        self.executor.slots()
    }

    fn can_choose_worker(&self) -> bool {
        self.executor.can_choose_worker()
    }

    fn refute(&self, worker: &str) {
        self.executor.refute(worker);
    }
}

impl ShippingRunner {
    pub fn new(
        executor: Arc<dyn RemoteExecutor>,
        runtime: Handle,
        store: &Arc<Store>,
        selection: &Selection,
        problems: Arc<Problems>,
    ) -> Arc<ShippingRunner> {
        let (files, suites) = (store.files(), selection.discovery().suites.iter());
        let roots = suites.flat_map(|it| [it.source_root.clone(), it.exec_root.clone()]);
        Arc::new(ShippingRunner {
            executor,
            runtime,
            shipper: InputShipper::new(files.clone(), roots),
            folder_shipper: FolderShipper::new(files.clone(), selection, problems.clone()),
            problems,
            has_named_image_file: AtomicBool::new(false),
            validator: Validator::new(files.clone()),
            store: Arc::downgrade(store),
            slots: Mutex::default(),
        })
    }

    async fn ship_and_run(
        self: Arc<Self>,
        job: Arc<PlannedJob>,
        on: Placement,
    ) -> Option<Attempted> {
        if self.problems.is_abandoned() {
            return None;
        }
        let (this, planned) = (Arc::clone(&self), Arc::clone(&job));
        let guess = move || {
            let (store, job) = (this.store.upgrade()?, &planned.job);
            if this.executor.observes() {
                let guess = this
                    .shipper
                    .guess(job, store.history(), &planned.history_id)?;
                // A Windows worker may not be allowed to make links, and whole folders need none.
                if !cfg!(windows) || !guess.has_links() {
                    return Some(guess);
                }
            }
            this.folder_shipper.shipment(job, planned.declares_inputs)
        };
        let shipment = with_files(guess).await??;
        let tools = shipment.tools.clone();
        if !shipment.is_known {
            wait_for_first_tests(&tools).await;
        }
        let ended = self.run_rounds(&job, on, shipment).await;
        mark_known(&tools);
        ended
    }

    async fn run_rounds(
        self: &Arc<Self>,
        job: &PlannedJob,
        placement: Placement,
        mut shipment: Shipment,
    ) -> Option<Attempted> {
        let mut was_inconclusive = false;
        for number in 0..ROUNDS {
            let attempt = RemoteAttempt {
                job: Arc::clone(&job.job),
                attempt: Attempt {
                    observe: !shipment.is_whole,
                    on_client: false,
                    ..job.attempt
                },
                expected_seconds: job.expected_seconds,
                group: job.parallelism_group.clone(),
                shared: shipment.shared(),
                own: Arc::clone(&shipment.own),
                whole_paths: shipment.whole_paths.clone(),
                placement: placement.clone(),
                is_repeat: number > 0 || !matches!(placement, Placement::First),
            };
            let ran = self.executor.run(attempt).await?;
            let (this, job) = (Arc::clone(self), Arc::clone(&job.job));
            let judge = move || (this.judge(ran, &mut shipment, &job), shipment);
            let round;
            (round, shipment) = with_files(judge).await?;
            match round {
                Round::Ended(ended) => return Some(*ended),
                Round::Corrected => {}
                Round::Inconclusive if !was_inconclusive => was_inconclusive = true,
                Round::Inconclusive | Round::OnlyHere => break,
            }
        }
        None
    }

    fn judge(&self, mut ran: RemoteOutcome, shipment: &mut Shipment, job: &Job) -> Round {
        let image_paths = std::mem::take(&mut ran.outcome.image_paths);
        let (mut ended, test) = (Attempted::new(ran.outcome, Source::ThisMachine), &job.name);
        let shared = ran.shared.and_then(|it| it.decode().ok());
        if shipment.is_whole {
            ended.evidence = shipment.declared.take();
        } else if let (Some(evidence), Some(shared)) = (&mut ended.evidence, shared) {
            evidence.shared = Fact::from_set(shared).into();
            if cfg!(windows) {
                self.shipper.take_system_for_ours(evidence);
            }
            let wrong = Mismatches {
                own: Vec::from_iter(evidence.own.iter().filter(|it| !self.validator.holds(it))),
                shared: (evidence.shared.iter())
                    .filter(|it| !self.validator.shared_holds(it))
                    .collect(),
            };
            if let Some(kept) = wrong.all().find(|it| image_paths.contains(&it.path)) {
                tracing::debug!(test, kept.path, "a container has its own");
                self.name_image_file(&kept.path, &ran.worker);
                return Round::OnlyHere;
            }
            if let Some(first) = wrong.all().next() {
                let count = wrong.all().count();
                tracing::debug!(test, first.path, count, "it met other files than are here");
                return match self.shipper.correct(shipment, job, &wrong) {
                    true => Round::Corrected,
                    false => Round::OnlyHere,
                };
            }
            if let Some(reason) = &evidence.reason {
                tracing::debug!(test, %reason, "its evidence is not enough");
                if reason.to_string() == Reason::AnotherUser.to_string() {
                    self.problems.warn(ANOTHER_USER.to_owned());
                }
                // The network, or a folder that it may write, can differ from this machine's.
                return match evidence.is_incomplete() {
                    true => Round::Inconclusive,
                    false => Round::OnlyHere,
                };
            }
        } else {
            tracing::debug!(test, ended.outcome.output, "it was not observed");
            return Round::Inconclusive;
        }
        // An older worker or coordinator leaves the results out.
        if !job.results_file.is_empty() && ended.outcome.results.is_none() {
            tracing::debug!(test, "its results did not come back");
            return Round::OnlyHere;
        }
        ended.source = self.source(&ended.outcome, ran.worker.into());
        Round::Ended(Box::new(ended))
    }

    fn name_image_file(&self, path: &str, worker: &str) {
        if !self.has_named_image_file.swap(true, Relaxed) {
            self.problems.warn(format!(
                "{} is not the same in the container of {worker}, whose own files are never \
                 replaced, so the tests that use it run here; give the workers this machine's image",
                text::display(path)
            ));
        }
    }

    /// Workers do not number their slots, so the last to become free stands for the one used.
    fn source(&self, outcome: &Outcome, worker: Arc<str>) -> Source {
        let mut slots = self.slots.lock();
        let entry = slots.entry(worker);
        let name = Arc::clone(entry.key());
        let ends = entry.or_default();
        let free = (0..ends.len()).filter(|&slot| ends[slot] <= outcome.start_seconds);
        let slot = (free.max_by(|&a, &b| ends[a].total_cmp(&ends[b]))).unwrap_or(ends.len());
        ends.resize(ends.len().max(slot + 1), 0.0);
        ends[slot] = outcome.start_seconds + outcome.elapsed_seconds;
        let slot = slot as u32;
        Source::Worker { name, slot }
    }
}

/// Keeps work on files off the network's threads. `None` if it panicked.
async fn with_files<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, result) = oneshot::channel();
    rayon::spawn_fifo(move || _ = sender.send(catch_unwind(AssertUnwindSafe(work))));
    result.await.ok()?.ok()
}
