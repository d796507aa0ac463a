//! One test's way to an outcome that was reached on the files that this machine has.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use floodlit_proto::{Input, InputSet, Outcome, Sha256, Verdict};

use super::errand::{Errand, Farm, Placement, Ran};
use super::shipping::{Mismatches, Shipment, Shipper};
use super::tools::{mark_learned, wait_for_scouts};
use super::whole::Declarer;
use super::{Disk, lock};
use crate::run::local::{Local, aborted};
use crate::run::{Answer, Offer};

/// Attempts elsewhere before a test is run here. An interpreter takes about four.
const ROUNDS: usize = 8;
/// On the machines that run this one's tests, which have its system.
const READS_ARE_OBSERVED: bool = cfg!(target_os = "linux");

pub(super) struct Settler {
    pub farm: Arc<dyn Farm>,
    shipper: Shipper,
    declarer: Declarer,
    local: Weak<Local>,
    disk: Disk,
    /// The keys of shared sets that hold.
    sound: Mutex<HashSet<Sha256>>,
    /// The worker that failed a test, by its name in history.
    failures: Mutex<HashMap<String, Arc<str>>>,
    /// By worker: when each of its slots was last busy until.
    slots: Mutex<HashMap<Arc<str>, Vec<f64>>>,
}

enum Judgement {
    Stands(Outcome),
    /// The shipment now has more.
    Corrected,
    /// It says nothing, and nothing is known to be missing.
    Void,
    OnlyHere,
}

impl Settler {
    pub fn new(
        farm: Arc<dyn Farm>,
        shipper: Shipper,
        declarer: Declarer,
        local: Weak<Local>,
        disk: Disk,
    ) -> Arc<Settler> {
        Arc::new(Settler {
            farm,
            shipper,
            declarer,
            local,
            disk,
            sound: Mutex::default(),
            failures: Mutex::default(),
            slots: Mutex::default(),
        })
    }

    /// `None` if the test has to run here.
    pub async fn settle(self: &Arc<Self>, offer: &Offer) -> Option<Answer> {
        let failed_on = lock(&self.failures).remove(&offer.history_id);
        if let Some(worker) = failed_on {
            return Some(self.question(offer, worker).await);
        }
        let answer = self.attempt(offer, Placement::Anywhere).await?;
        if self.farm.places_errands() && !passed(&answer) {
            lock(&self.failures).insert(offer.history_id.clone(), Arc::clone(&answer.worker));
        }
        Some(answer)
    }

    /// The test failed on `worker`, and then passed here. It is flaky only if it now passes there.
    async fn question(self: &Arc<Self>, offer: &Offer, worker: Arc<str>) -> Answer {
        let again = self.attempt(offer, Placement::Only(worker.to_string()));
        let Some(mut again) = again.await else {
            return self.answer(aborted("the worker that failed it has gone"), worker);
        };
        if !passed(&again) {
            let other = self.attempt(offer, Placement::Avoid(worker.to_string()));
            if other.await.as_ref().is_some_and(passed) {
                self.farm.refute(&worker);
                again.explained = true;
            }
        }
        again
    }

    async fn attempt(self: &Arc<Self>, offer: &Offer, placement: Placement) -> Option<Answer> {
        let (this, job, id) = (self.clone(), offer.job.clone(), offer.history_id.clone());
        let may_be_cached = offer.key.is_some();
        let guess = move || {
            let local = this.local.upgrade()?;
            match READS_ARE_OBSERVED {
                true => this.shipper.guess(&job, local.memory.history(), &id),
                false => this.declarer.declare(&job, may_be_cached),
            }
        };
        let shipment = self.disk.work(guess).await??;
        let tools = shipment.tools.clone();
        if !shipment.is_known {
            wait_for_scouts(&tools).await;
        }
        let answer = self.converge(offer, placement, shipment).await;
        mark_learned(&tools);
        answer
    }

    async fn converge(
        self: &Arc<Self>,
        offer: &Offer,
        placement: Placement,
        mut shipment: Shipment,
    ) -> Option<Answer> {
        let mut was_void = false;
        for round in 0..ROUNDS {
            let errand = Errand {
                job: Arc::clone(&offer.job),
                attempt: offer.attempt,
                expected_seconds: offer.expected_seconds,
                group: offer.parallelism_group.clone(),
                shared: shipment.shared(),
                own: Arc::clone(&shipment.own),
                whole_paths: shipment.whole_paths.clone(),
                placement: placement.clone(),
                is_repeat: round > 0 || !matches!(placement, Placement::Anywhere),
            };
            let ran = self.farm.run(errand).await?;
            let (this, job, worker) = (self.clone(), offer.job.clone(), ran.worker.clone());
            let judge = move || (this.judge(ran, &mut shipment, &job), shipment);
            let judgement;
            (judgement, shipment) = self.disk.work(judge).await?;
            match judgement {
                Judgement::Stands(outcome) => return Some(self.answer(outcome, worker.into())),
                Judgement::Corrected => {}
                Judgement::Void if !was_void => was_void = true,
                Judgement::Void | Judgement::OnlyHere => break,
            }
        }
        None
    }

    fn judge(&self, ran: Ran, shipment: &mut Shipment, job: &floodlit_proto::Job) -> Judgement {
        let (mut outcome, test) = (ran.outcome, &job.name);
        if let Some(declared) = shipment.declared.take() {
            outcome.observation = Some(declared);
            return Judgement::Stands(outcome);
        }
        let shared = ran.shared.and_then(|it| Some((it.key, it.decode().ok()?)));
        let (Some(observation), Some((key, shared))) = (&mut outcome.observation, shared) else {
            tracing::debug!(test, outcome.output, "it was not observed");
            return Judgement::Void;
        };
        let mut wrong = Mismatches::default();
        wrong
            .own
            .extend(observation.own.iter().flat_map(|it| self.differing(it)));
        if !lock(&self.sound).contains(&key) {
            wrong.shared = self.differing(&shared);
            lock(&self.sound).extend(wrong.shared.is_empty().then_some(key));
        }
        if let Some(first) = wrong.own.iter().chain(&wrong.shared).next() {
            let count = wrong.own.len() + wrong.shared.len();
            tracing::debug!(test, first.path, count, "it met other files than are here");
            return match self.shipper.correct(shipment, job, &wrong) {
                true => Judgement::Corrected,
                false => Judgement::OnlyHere,
            };
        }
        if observation.incomplete {
            tracing::debug!(test, observation.uncacheable, "it cannot be checked");
            return Judgement::Void;
        }
        // Such as the network, or folders that are the test's to write there and may not be here.
        if !observation.uncacheable.is_empty() {
            tracing::debug!(test, observation.uncacheable, "it reached beyond its files");
            return Judgement::OnlyHere;
        }
        observation.shared = Some(shared);
        Judgement::Stands(outcome)
    }

    fn differing(&self, set: &InputSet) -> Vec<Input> {
        let inputs = set.inputs.iter();
        let differing = inputs.filter(|input| !self.shipper.files.holds(input));
        differing.cloned().collect()
    }

    /// Workers do not number their slots, so the first that was free stands for the one used.
    fn answer(&self, outcome: Outcome, worker: Arc<str>) -> Answer {
        let mut slots = lock(&self.slots);
        let entry = slots.entry(worker);
        let worker = Arc::clone(entry.key());
        let ends = entry.or_default();
        let free = ends.iter().position(|end| *end <= outcome.start_seconds);
        let slot = free.unwrap_or(ends.len());
        ends.resize(ends.len().max(slot + 1), 0.0);
        ends[slot] = outcome.start_seconds + outcome.elapsed_seconds;
        Answer {
            outcome,
            worker,
            slot: slot as u32,
            cached: false,
            explained: false,
        }
    }
}

fn passed(answer: &Answer) -> bool {
    answer.outcome.verdict() == Verdict::Pass
}
