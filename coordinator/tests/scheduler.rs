//! The scheduler's rules, each from a script of events.

use std::collections::BTreeMap;
use std::time::Duration;

use floodlit_coordinator::scheduler::{
    Command, Lease, Reason, RunId, RunSpec, Scheduler, Standing, TaskSpec, WorkerId, WorkerSpec,
};

type Name = &'static str;

#[derive(Default)]
struct Script {
    scheduler: Scheduler<Name>,
    /// In the order given.
    held: Vec<(WorkerId, Lease, Name)>,
    given_up: Vec<(Name, Reason)>,
    drained: Vec<WorkerId>,
}

impl Script {
    fn new(spec: RunSpec) -> (Script, RunId) {
        let mut script = Script::default();
        let run = script.scheduler.open_run(spec);
        (script, run)
    }

    fn worker(&mut self, name: &str, slots: usize, ahead: usize) -> WorkerId {
        let platform = BTreeMap::from([("name".to_owned(), name.to_owned())]);
        self.scheduler.add_worker(WorkerSpec {
            name: name.to_owned(),
            platform,
            slots,
            ahead,
        })
    }

    fn submit(&mut self, run: RunId, tasks: &[(Name, u64)]) {
        for (name, milliseconds) in tasks {
            let expected = Duration::from_millis(*milliseconds);
            self.scheduler.submit(
                run,
                TaskSpec {
                    expected,
                    ..TaskSpec::default()
                },
                name,
            );
        }
    }

    fn settle(&mut self) {
        for command in self.scheduler.commands() {
            match command {
                Command::Start {
                    worker,
                    lease,
                    payload,
                    ..
                } => self.held.push((worker, lease, payload)),
                Command::Cancel { lease, .. } => self.held.retain(|held| held.1 != lease),
                Command::GiveUp {
                    payload, reason, ..
                } => self.given_up.push((payload, reason)),
                Command::Drained { worker } => self.drained.push(worker),
                Command::SetAside { .. } => {}
            }
        }
    }

    fn holds(&mut self, worker: WorkerId) -> Vec<Name> {
        self.settle();
        self.held
            .iter()
            .filter(|held| held.0 == worker)
            .map(|held| held.2)
            .collect()
    }

    fn take_lease(&mut self, worker: WorkerId) -> Lease {
        self.settle();
        let index = self.held.iter().position(|held| held.0 == worker);
        self.held.remove(index.unwrap()).1
    }

    fn finish_first(&mut self, worker: WorkerId) -> Name {
        let lease = self.take_lease(worker);
        self.scheduler.finish(worker, lease).unwrap().1
    }

    fn tick(&mut self, seconds: u64) {
        self.scheduler.tick(Duration::from_secs(seconds));
        self.settle();
    }
}

#[test]
fn the_longest_go_first_and_are_not_held_ahead() {
    let (mut script, run) = Script::new(RunSpec::default());
    script.submit(
        run,
        &[
            ("short", 1),
            ("longest", 9000),
            ("shorter", 0),
            ("long", 8000),
        ],
    );
    let worker = script.worker("a", 1, 1);
    assert_eq!(script.holds(worker), ["longest"]);
    script.finish_first(worker);
    assert_eq!(script.holds(worker), ["long", "short"]);
}

#[test]
fn a_late_run_gets_an_equal_share() {
    let (mut script, big) = Script::new(RunSpec::default());
    script.submit(big, &[("big", 9); 20]);
    let worker = script.worker("a", 4, 0);
    script.settle();
    let small = script.scheduler.open_run(RunSpec::default());
    script.submit(small, &[("small", 1); 20]);
    for _ in 0..4 {
        script.finish_first(worker);
    }
    assert_eq!(
        script
            .holds(worker)
            .iter()
            .filter(|it| **it == "small")
            .count(),
        2
    );
    script.scheduler.close_run(big);
    assert_eq!(script.holds(worker), ["small"; 4]);
}

#[test]
fn a_run_waits_for_its_platform_while_it_has_patience() {
    let (mut script, run) = Script::new(RunSpec {
        platform: BTreeMap::from([("name".to_owned(), "right".to_owned())]),
        patience: Some(Duration::from_secs(10)),
        ..RunSpec::default()
    });
    let (wrong, right) = (script.worker("wrong", 9, 0), script.worker("right", 1, 0));
    script.submit(run, &[("first", 2), ("second", 1)]);
    assert_eq!(
        (script.holds(wrong), script.holds(right)),
        (vec![], vec!["first"])
    );
    script.finish_first(right);
    script.scheduler.remove_worker(right);
    script.tick(1);
    script.tick(10);
    assert_eq!(script.given_up, []);
    script.tick(11);
    assert_eq!(script.given_up, [("second", Reason::NoWorker)]);
}

#[test]
fn a_group_is_limited_across_workers() {
    let groups = BTreeMap::from([("gpu".to_owned(), 1)]);
    let (mut script, run) = Script::new(RunSpec {
        groups,
        repeat_stragglers: true,
        ..RunSpec::default()
    });
    let (a, _) = (script.worker("a", 2, 2), script.worker("b", 2, 2));
    for name in ["first", "second"] {
        let group = Some("gpu".to_owned());
        script.scheduler.submit(
            run,
            TaskSpec {
                group,
                ..TaskSpec::default()
            },
            name,
        );
    }
    script.settle();
    script.tick(1000);
    assert_eq!(script.held.len(), 1);
    assert_eq!(script.finish_first(a), "first");
    assert_eq!(script.holds(a), ["second"]);
}

#[test]
fn an_idle_worker_takes_what_another_holds_ahead_and_then_repeats_its_straggler() {
    let (mut script, run) = Script::new(RunSpec {
        repeat_stragglers: true,
        ..RunSpec::default()
    });
    script.submit(run, &[("stuck", 1000), ("behind", 1)]);
    let slow = script.worker("slow", 1, 1);
    assert_eq!(script.holds(slow), ["stuck", "behind"]);
    let (idle, spare) = (script.worker("idle", 1, 1), script.worker("spare", 1, 1));
    assert_eq!(script.finish_first(idle), "behind");
    script.tick(4);
    assert_eq!(script.held.len(), 1);
    script.tick(6);
    script.tick(600);
    assert!(script.holds(spare).is_empty());
    let first_lease = script.held[0].1;
    assert_eq!(script.finish_first(idle), "stuck");
    assert!(script.holds(slow).is_empty());
    assert_eq!(script.scheduler.finish(slow, first_lease), None);
}

#[test]
fn a_poison_test_is_given_up_and_its_neighbour_is_not() {
    let (mut script, run) = Script::new(RunSpec::default());
    script.submit(run, &[("poison", 2), ("neighbour", 1)]);
    for _ in 0..3 {
        let worker = script.worker("a", 2, 0);
        assert_eq!(script.holds(worker)[0], "poison");
        script.scheduler.remove_worker(worker);
    }
    let worker = script.worker("a", 2, 0);
    assert_eq!(script.holds(worker), ["neighbour"]);
    assert_eq!(script.given_up, [("poison", Reason::Poison)]);
}

#[test]
fn a_declined_task_goes_elsewhere_until_all_have_declined() {
    let (mut script, run) = Script::new(RunSpec::default());
    script.submit(run, &[("task", 1)]);
    for worker in [script.worker("a", 1, 0), script.worker("b", 1, 0)] {
        let lease = script.take_lease(worker);
        script.scheduler.decline(worker, lease);
    }
    script.tick(1);
    assert_eq!(script.given_up, [("task", Reason::NoWorker)]);
}

#[test]
fn a_refuted_worker_is_set_aside_for_a_while_even_if_it_connects_again() {
    let (mut script, run) = Script::new(RunSpec::default());
    script.submit(run, &[("task", 1)]);
    let worker = script.worker("bad", 1, 0);
    (0..4).for_each(|_| script.scheduler.refute("bad"));
    assert_eq!(script.holds(worker), ["task"]);
    script.scheduler.refute("bad");
    assert!(script.holds(worker).is_empty());
    script.scheduler.remove_worker(worker);
    let worker = script.worker("bad", 1, 0);
    script.tick(599);
    assert_eq!(
        script.scheduler.workers().next().unwrap().standing,
        Standing::SetAside
    );
    script.tick(601);
    assert_eq!(script.holds(worker), ["task"]);
}

#[test]
fn a_draining_worker_ends_only_what_it_has_started() {
    let (mut script, run) = Script::new(RunSpec::default());
    script.submit(run, &[("started", 2), ("ahead", 1)]);
    let worker = script.worker("a", 1, 1);
    script.settle();
    script.scheduler.drain_worker(worker);
    assert_eq!(
        (script.holds(worker), script.drained.len()),
        (vec!["started"], 0)
    );
    script.finish_first(worker);
    let next = script.worker("b", 1, 0);
    assert_eq!(
        (script.holds(next), script.drained),
        (vec!["ahead"], vec![worker])
    );
}

#[test]
fn a_worker_cannot_answer_for_another() {
    let (mut script, run) = Script::new(RunSpec::default());
    script.submit(run, &[("task", 1)]);
    let (holder, other) = (script.worker("a", 1, 0), script.worker("b", 1, 0));
    let lease = script.take_lease(holder);
    assert_eq!(script.scheduler.finish(other, lease), None);
    assert_eq!(script.scheduler.finish(holder, lease), Some((run, "task")));
}
