//! The real scheduler under simulated workers. `--nocapture` shows the figures.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use floodlit_coordinator::scheduler::{
    Command, Lease, RunSpec, Scheduler, TaskSpec, WorkerId, WorkerSpec,
};

const ONE_WAY: Duration = Duration::from_millis(5);
const TICK: Duration = Duration::from_millis(250);
/// From a worker's death until it is missed, and until another has joined.
const OUTAGE: Duration = Duration::from_secs(2);

enum Event {
    Tick,
    Assigned(WorkerId, Lease, usize),
    Cancelled(WorkerId, Lease),
    Ended(WorkerId, Lease),
    Reported(WorkerId, Lease),
    Dies,
    Replaced(WorkerId),
}

#[derive(Default)]
struct Machine {
    running: BTreeSet<Lease>,
    waiting: VecDeque<(Lease, usize)>,
}

const SLOTS_PER_WORKER: usize = 20;

fn log_normal(rng: &mut Rng, median: f64, sigma: f64) -> f64 {
    let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
    median * (sigma * normal).exp()
}

/// Returns the time taken, and the ideal: all work spread evenly, or the longest test.
fn simulate(seed: u64, tests: usize, workers: usize, deaths: u32) -> (Duration, Duration) {
    let mut rng = Rng::with_seed(seed);
    let mut scheduler = Scheduler::default();
    let run = scheduler.open_run(RunSpec {
        repeat_stragglers: true,
        ..RunSpec::default()
    });
    // Most tests take a tenth of a second and a few take many. History is off by about a fifth.
    let length = |test| {
        let seconds = log_normal(&mut rng, 0.12, 1.5).min(30.0);
        let expected = Duration::from_secs_f64(log_normal(&mut rng, seconds, 0.2));
        scheduler.submit(
            run,
            TaskSpec {
                expected,
                ..TaskSpec::default()
            },
            test,
        );
        Duration::from_secs_f64(seconds)
    };
    let lengths: Vec<Duration> = (0..tests).map(length).collect();
    let spread = lengths.iter().sum::<Duration>() / (workers * SLOTS_PER_WORKER) as u32;
    let ideal = spread.max(*lengths.iter().max().unwrap());

    let spec = WorkerSpec {
        slots: SLOTS_PER_WORKER,
        ahead: 16 * SLOTS_PER_WORKER,
        ..WorkerSpec::default()
    };
    let mut machines: BTreeMap<_, _> = (0..workers)
        .map(|_| (scheduler.add_worker(spec.clone()), Machine::default()))
        .collect();
    let mut agenda = Agenda::default();
    agenda.add(Duration::ZERO, Event::Tick);
    for _ in 0..deaths {
        agenda.add(ideal.mul_f64(0.9 * rng.f64()), Event::Dies);
    }
    let mut unreported = BTreeSet::from_iter(0..tests);
    loop {
        let ((now, _), event) = agenda.events.pop_first().unwrap();
        assert!(now < ideal * 3, "{} tests were lost", unreported.len());
        let mut stirred = None;
        match event {
            Event::Tick => {
                scheduler.tick(now);
                agenda.add(now + TICK, Event::Tick);
            }
            Event::Assigned(worker, lease, test) => {
                if let Some(machine) = machines.get_mut(&worker) {
                    machine.waiting.push_back((lease, test));
                    stirred = Some((worker, machine));
                }
            }
            Event::Cancelled(worker, lease) => {
                if let Some(machine) = machines.get_mut(&worker) {
                    machine.waiting.retain(|held| held.0 != lease);
                    machine.running.remove(&lease);
                    stirred = Some((worker, machine));
                }
            }
            Event::Ended(worker, lease) => {
                if let Some(machine) = machines.get_mut(&worker)
                    && machine.running.remove(&lease)
                {
                    agenda.add(now + ONE_WAY, Event::Reported(worker, lease));
                    stirred = Some((worker, machine));
                }
            }
            Event::Reported(worker, lease) => {
                if let Some((_, test)) = scheduler.finish(worker, lease) {
                    assert!(unreported.remove(&test), "test {test} is reported twice");
                }
                if unreported.is_empty() {
                    return (now, ideal);
                }
            }
            Event::Dies => {
                let worker = *rng.choice(machines.keys()).unwrap();
                machines.remove(&worker);
                agenda.add(now + OUTAGE, Event::Replaced(worker));
            }
            Event::Replaced(worker) => {
                scheduler.remove_worker(worker);
                machines.insert(scheduler.add_worker(spec.clone()), Machine::default());
            }
        }
        while let Some((worker, machine)) = &mut stirred
            && machine.running.len() < SLOTS_PER_WORKER
            && let Some((lease, test)) = machine.waiting.pop_front()
        {
            machine.running.insert(lease);
            agenda.add(now + lengths[test], Event::Ended(*worker, lease));
        }
        for command in scheduler.commands() {
            let event = match command {
                Command::Start {
                    worker,
                    lease,
                    payload,
                    ..
                } => Event::Assigned(worker, lease, payload),
                Command::Cancel { worker, lease } => Event::Cancelled(worker, lease),
                other => panic!("{other:?}"),
            };
            agenda.add(now + ONE_WAY, event);
        }
    }
}

#[derive(Default)]
struct Agenda {
    events: BTreeMap<(Duration, u64), Event>,
    added: u64,
}

impl Agenda {
    fn add(&mut self, time: Duration, event: Event) {
        self.added += 1;
        self.events.insert((time, self.added), event);
    }
}

#[test]
fn a_thousand_slots_end_near_the_ideal_time_though_workers_die() {
    let (taken, ideal) = simulate(1, 136_712, 1000 / SLOTS_PER_WORKER, 5);
    let ratio = taken.div_duration_f64(ideal);
    println!("{taken:.1?} against an ideal of {ideal:.1?}: {ratio:.3}");
    assert!(ratio <= 1.1, "{ratio}");
}

/// Any events, in any order, with answers for leases that are long void.
#[test]
fn every_task_leaves_exactly_once() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut scheduler = Scheduler::default();
        let groups = BTreeMap::from([("pair".to_owned(), 2)]);
        let spec = RunSpec {
            groups,
            repeat_stragglers: true,
            ..RunSpec::default()
        };
        let (kept, mut doomed) = (
            scheduler.open_run(spec.clone()),
            scheduler.open_run(spec.clone()),
        );
        let (mut workers, mut open) = (Vec::new(), BTreeSet::new());
        let (mut ever_leased, mut held) = (Vec::new(), BTreeMap::new());
        let mut now = Duration::ZERO;
        let is_grouped = |task: u32| task.is_multiple_of(5);
        for step in 0..2000 {
            let (worker, lease) = (
                rng.choice(&workers).copied(),
                rng.choice(&ever_leased).copied(),
            );
            let live = rng
                .choice(&held)
                .map(|(lease, (worker, _))| (*worker, *lease));
            let mut left = Vec::new();
            // After step 400, one sound worker joins and all leases are answered.
            let event = match step {
                ..400 => rng.u32(0..14),
                400 => 0,
                _ => 12 + step % 2,
            };
            match (
                event,
                worker,
                if step < 400 && rng.bool() {
                    lease
                } else {
                    live
                },
            ) {
                (0, ..) => workers.push(scheduler.add_worker(WorkerSpec {
                    name: step.to_string(),
                    slots: rng.usize(1..4),
                    ahead: rng.usize(0..4),
                    ..WorkerSpec::default()
                })),
                (1..=5, ..) => {
                    let run = if rng.u32(0..4) == 0 { doomed } else { kept };
                    let group = (run == kept && is_grouped(step)).then(|| "pair".to_owned());
                    let expected = Duration::from_millis(rng.u64(0..4000));
                    scheduler.submit(
                        run,
                        TaskSpec {
                            expected,
                            group,
                            ..TaskSpec::default()
                        },
                        step,
                    );
                    open.extend((run == kept).then_some(step));
                }
                (6, Some(worker), _) => {
                    scheduler.remove_worker(worker);
                    held.retain(|_, (holder, _)| *holder != worker);
                }
                (7, Some(worker), _) => scheduler.drain_worker(worker),
                (8, _, Some((worker, lease))) => {
                    scheduler.decline(worker, lease);
                    held.remove(&lease);
                }
                (9, ..) => {
                    scheduler.close_run(doomed);
                    doomed = scheduler.open_run(spec.clone());
                }
                (10..=12, _, Some((worker, lease))) => {
                    left.extend(scheduler.finish(worker, lease));
                    held.remove(&lease);
                }
                _ => {
                    now += Duration::from_secs(2);
                    scheduler.tick(now);
                }
            }
            for command in scheduler.commands() {
                match command {
                    Command::Start {
                        worker,
                        lease,
                        run,
                        payload,
                    } => {
                        ever_leased.push((worker, lease));
                        held.insert(lease, (worker, run == kept && is_grouped(payload)));
                    }
                    Command::Cancel { lease, .. } => assert!(held.remove(&lease).is_some()),
                    Command::GiveUp { run, payload, .. } => left.push((run, payload)),
                    Command::Drained { .. } | Command::SetAside { .. } => {}
                }
            }
            assert!(
                held.values().filter(|(_, grouped)| *grouped).count() <= 2,
                "seed {seed}"
            );
            for (_, task) in left.into_iter().filter(|(run, _)| *run == kept) {
                assert!(open.remove(&task), "seed {seed}: task {task} left twice");
            }
            if step > 400 && open.is_empty() {
                break;
            }
        }
        assert!(open.is_empty(), "seed {seed}: lost {open:?}");
    }
}
