use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use floodlit_inputs::{Depth, Evidence, Fact, FileSystem, Reason, Refusal, State, Validator};
use floodlit_proto::{Input, Observation};
use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Default)]
struct Disk {
    paths: Mutex<HashMap<String, State>>,
    epoch: AtomicU64,
    looks: AtomicU64,
    reads: AtomicU64,
}

impl FileSystem for Disk {
    fn state(&self, path: &str, depth: &dyn Fn(&State) -> Depth) -> io::Result<State> {
        self.looks.fetch_add(1, SeqCst);
        let state = self.paths.lock().get(path).cloned();
        let state = state.unwrap_or(State::Absent);
        if depth(&state.outline()) == Depth::Look {
            return Ok(state.outline());
        }
        self.reads.fetch_add(1, SeqCst);
        Ok(state)
    }

    fn stamped(&self, path: &str) -> io::Result<State> {
        self.state(path, &|_| Depth::Read)
    }

    /// A larger file is a newer one.
    fn modified(&self, path: &str) -> io::Result<SystemTime> {
        match self.paths.lock().get(path) {
            Some(State::Content { size, .. }) => Ok(UNIX_EPOCH + Duration::from_secs(*size)),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn is_below_link(&self, path: &str) -> bool {
        path.starts_with("/link/")
    }

    fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }
}

fn content(size: u64, byte: u8) -> State {
    let (mode, hash) = (0o644, [byte; 32]);
    State::Content { mode, size, hash }
}

fn fact(path: &str, state: State) -> Fact {
    let path = path.to_owned();
    Fact { path, state }
}

fn disk_with(facts: &[&Fact]) -> (Arc<Disk>, Validator<Disk>) {
    let disk = Arc::<Disk>::default();
    let entries = facts.iter().map(|it| (it.path.clone(), it.state.clone()));
    disk.paths.lock().extend(entries);
    (Arc::clone(&disk), Validator::new(disk))
}

fn evidence(own: &Fact, shared: &Fact) -> Evidence {
    Evidence {
        own: vec![own.clone()],
        shared: [shared.clone()].into(),
        reason: None,
    }
}

#[test]
fn the_fact_that_failed_is_named() {
    let (test, tool) = (fact("/a", content(1, 1)), fact("/opt", content(9, 2)));
    let (disk, validator) = disk_with(&[&test, &tool]);
    let evidence = evidence(&test, &tool);
    assert_eq!(validator.check(&evidence), Ok(()));
    disk.paths.lock().insert("/a".into(), content(1, 3));
    assert_eq!(validator.check(&evidence), Err(Refusal::Broken(&test)));
    assert_eq!(validator.describe_change(&test), "has changed");
    disk.paths.lock().remove("/a");
    assert_eq!(validator.describe_change(&test), "is gone");
}

#[test]
fn a_shared_fact_is_looked_at_once_in_an_epoch() {
    let tool = fact("/opt", content(9, 2));
    let (disk, validator) = disk_with(&[&tool]);
    assert!(validator.shared_holds(&tool) && validator.shared_holds(&tool));
    assert_eq!(disk.looks.load(SeqCst), 1);
    disk.paths.lock().insert("/opt".into(), content(10, 3));
    disk.epoch.fetch_add(1, SeqCst);
    assert!(!validator.shared_holds(&tool));
    assert_eq!(disk.reads.load(SeqCst), 1, "another size needs no hash");
}

#[test]
fn incomplete_evidence_and_a_path_behind_a_link_never_hold() {
    let (test, moved) = (fact("/a", content(1, 1)), fact("/link/a", content(1, 1)));
    let (_, validator) = disk_with(&[&test, &moved]);
    assert!(!validator.holds(&moved));
    let mut evidence = evidence(&test, &test);
    evidence.add_reason(Reason::Network);
    assert_eq!(validator.check(&evidence), Ok(()));
    evidence.add_reason(Reason::UntracedProcess);
    evidence.add_reason(Reason::LeftProcess);
    let sent = Evidence::from(Observation::from(&evidence));
    assert_eq!(validator.check(&sent), Err(Refusal::Incomplete));
}

#[test]
fn an_order_in_time_holds_only_as_it_was() {
    let (old, new) = (fact("/old", content(1, 1)), fact("/new", content(2, 1)));
    let (_, validator) = disk_with(&[&old, &new]);
    let holds = |path, is_later, than: &str| {
        let than = than.to_owned();
        validator.holds(&fact(path, State::Modified { is_later, than }))
    };
    assert!(holds("/new", true, "/old") && holds("/new", false, "/new"));
    assert!(!holds("/old", true, "/new") && !holds("/old", false, "/new"));
    assert!(!holds("/new", false, "/old") && !holds("/new", true, "/gone"));
}

fn any_input() -> impl Strategy<Value = Input> {
    let hash = prop::sample::select(vec![vec![], vec![7; 32], vec![7; 5]]);
    (-1..40, 0..2_u32, 0..2_u64, hash).prop_map(|(kind, mode, size, sha256)| Input {
        path: "/a".into(),
        kind,
        mode,
        size,
        sha256,
        ..Input::default()
    })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(2000)
    })]

    #[test]
    fn a_fact_survives_the_wire(input in any_input()) {
        let fact = Fact::from(input);
        prop_assert_eq!(Fact::from(Input::from(fact.clone())), fact);
    }

    #[test]
    fn an_unknown_kind_holds_nowhere(input in any_input(), there in any_input()) {
        let (_, validator) = disk_with(&[&there.into()]);
        let is_known = floodlit_proto::Kind::try_from(input.kind).is_ok();
        prop_assert!(is_known || !validator.holds(&input.into()));
    }
}
