use floodlit_proto::Verdict::{self, Aborted, Fail, Pass, Timeout, Unresolved};

use super::lifecycle::{Basis, Decider, Effect, Event, Finding, Route, State, Way};
use super::streak::{Outlook, Streak};
use {Finding::*, State::*, Way::*};

const VERDICTS: [Verdict; 5] = [Pass, Fail, Unresolved, Timeout, Aborted];

fn route(first: Way, can_choose_worker: bool, audited: bool) -> Route {
    Route {
        first,
        can_choose_worker,
        audited,
        outlook: Outlook::Usual,
    }
}

#[test]
fn the_whole_table() {
    let (first, plain) = (
        |it| Decided(Decider::First, it),
        |it| Decided(Decider::Plain, it),
    );
    let (stands, replaced, blamed) = (first(Nothing), plain(Nothing), plain(ShortcutsToBlame));
    let (excused, disagreed) = (plain(Excused), plain(AuditDisagreed));
    let (here, remote) = (Attempting(Here), Attempting(AnyWorker));
    // What follows a pass, a failure, a timeout, an aborted attempt, and nothing at all.
    #[rustfmt::skip]
    let table = [
        (LookingUp(Here), [stands, here, here, here, here]),
        (LookingUp(AnyWorker), [stands, remote, remote, remote, remote]),
        (Attempting(Plain), [stands; 5]),
        (here, [stands, Confirming(Here), ConfirmingTimeout, Replacing, Replacing]),
        (remote, [stands, Confirming(AnyWorker), ConfirmingTimeout, Replacing, LookingUp(Here)]),
        (Auditing, [first(AuditAgreed), disagreed, disagreed, replaced, replaced]),
        (Replacing, [excused, replaced, replaced, replaced, replaced]),
        (Confirming(Here), [Retrying(Here), replaced, replaced, replaced, replaced]),
        (Confirming(AnyWorker), [Retrying(SameWorker), replaced, replaced, replaced, replaced]),
        (ConfirmingTimeout, [blamed, replaced, replaced, replaced, replaced]),
        (Retrying(Here), [first(Flaky), blamed, blamed, first(Flaky), first(Flaky)]),
        (Retrying(AnyWorker), [first(Flaky), blamed, blamed, excused, Retrying(Here)]),
        (Retrying(SameWorker), [first(Flaky), Retrying(OtherWorker), Retrying(OtherWorker), excused, excused]),
        (Retrying(OtherWorker), [plain(WorkerToBlame), blamed, blamed, blamed, blamed]),
        (LookingUpFailure, [ExpectingFailure, stands, ExpectingFailure, ExpectingFailure, ExpectingFailure]),
        (ExpectingFailure, [stands, ObservingFailure, stands, stands, stands]),
        (ObservingFailure, [stands; 5]),
        (AuditingFailure, [disagreed, first(AuditAgreed), disagreed, replaced, replaced]),
        (stands, [stands; 5]),
    ];
    for (state, [pass, fail, timeout, aborted, nothing]) in table {
        let next = |event| state.next(event, route(Here, true, false), &mut Streak::default());
        let is_here = matches!(state.effect(), Effect::Attempt(Plain | Here | ForEvidence));
        let basis = if is_here {
            Basis::Shortcut
        } else {
            Basis::EvidenceHolds
        };
        let found = VERDICTS.map(|verdict| next(Event::Ended(verdict, basis)));
        // An unresolved test has not failed as expected.
        let expects_failure =
            [LookingUpFailure, ExpectingFailure, AuditingFailure].contains(&state);
        let unresolved = if expects_failure { timeout } else { fail };
        assert_eq!(
            found,
            [pass, fail, unresolved, timeout, aborted],
            "{state:?}"
        );
        assert_eq!(next(Event::Nothing), nothing, "{state:?}");
        let unproved = next(Event::Ended(Pass, Basis::NoEvidence));
        assert_eq!(unproved, if is_here { pass } else { aborted }, "{state:?}");
    }
    let next = |state: State, verdict, basis| {
        let (event, route) = (Event::Ended(verdict, basis), route(Here, false, true));
        state.next(event, route, &mut Streak::default())
    };
    assert_eq!(next(LookingUp(Here), Pass, Basis::EvidenceHolds), Auditing);
    assert_eq!(next(here, Pass, Basis::Shortcut), Auditing);
    assert_eq!(
        next(LookingUpFailure, Fail, Basis::EvidenceHolds),
        AuditingFailure
    );
    assert_eq!(
        next(LookingUpFailure, Fail, Basis::NoEvidence),
        ExpectingFailure
    );
    assert_eq!(
        next(ObservingFailure, Fail, Basis::SameAsPlain),
        first(FailureObserved)
    );
    assert_eq!(next(ObservingFailure, Pass, Basis::SameAsPlain), stands);
    assert_eq!(next(here, Pass, Basis::Plain), stands);
    assert_eq!(next(here, Fail, Basis::Plain), stands);
    assert_eq!(
        next(Confirming(AnyWorker), Pass, Basis::Plain),
        Retrying(AnyWorker)
    );
}

/// Plays every sequence of events from `state`. `made` has the attempts so far.
fn explore(state: State, route: Route, streak: Streak, made: &[(Effect, Event)], steps: usize) {
    assert!(steps < 9, "a test is never reported: {made:?}");
    let effect = state.effect();
    let mut events = vec![Event::Nothing];
    for basis in [
        Basis::Plain,
        Basis::Shortcut,
        Basis::SameAsPlain,
        Basis::EvidenceHolds,
        Basis::NoEvidence,
    ] {
        events.extend(VERDICTS.map(|verdict| Event::Ended(verdict, basis)));
    }
    let expects_failure = route.first == ForEvidence;
    let stored = Event::Ended(
        if expects_failure { Fail } else { Pass },
        Basis::EvidenceHolds,
    );
    // A store gives only what is expected and holds, and an attempt here always ends.
    events.retain(|&event| match effect {
        Effect::LookUp(_) => [Event::Nothing, stored].contains(&event),
        Effect::Attempt(Plain | Here) => {
            matches!(event, Event::Ended(_, Basis::Plain | Basis::Shortcut))
        }
        _ => true,
    });
    let Effect::Decide(decider, _) = effect else {
        for event in events {
            let (mut made, mut streak) = (made.to_vec(), streak);
            made.extend((event != Event::Nothing).then_some((effect, event)));
            explore(
                state.next(event, route, &mut streak),
                route,
                streak,
                &made,
                steps + 1,
            );
        }
        return;
    };
    let passed = |&(_, event): &(Effect, Event)| matches!(event, Event::Ended(Pass, _));
    let is_plain = |&(how, _): &(Effect, Event)| how == Effect::Attempt(Plain);
    let decided = made[usize::from(decider == Decider::Plain)];
    assert!(decider == Decider::First || is_plain(&decided), "{made:?}");
    if expects_failure {
        let is_confirmed =
            |it: &(Effect, Event)| !is_plain(it) || matches!(it.1, Event::Ended(Fail, _));
        let is_stored = decided == (Effect::LookUp(Here), stored);
        assert!(
            is_plain(&decided) || is_stored && made.iter().all(is_confirmed),
            "{made:?}"
        );
    }
    if passed(&decided) {
        let ran_here = matches!(decided.0, Effect::Attempt(Plain | Here));
        assert!(
            ran_here || decided.1 == Event::Ended(Pass, Basis::EvidenceHolds),
            "{made:?}"
        );
        assert!(
            made.iter().filter(|it| is_plain(it)).all(passed),
            "{made:?}"
        );
    }
    let says_nothing = matches!(decided.1, Event::Ended(Aborted, _));
    assert!(!says_nothing || is_plain(&decided), "{made:?}");
    let stays_decided = |event| state.next(event, route, &mut { streak }) == state;
    assert!(
        events.into_iter().all(stays_decided),
        "a test is reported twice"
    );
}

#[test]
fn every_sequence_of_events_ends_once_and_passes_only_on_evidence() {
    for (first, flags) in [Plain, Here, ForEvidence, AnyWorker]
        .into_iter()
        .flat_map(|it| (0..8).map(move |n| (it, n)))
    {
        let (route, mut streak) = (
            route(first, flags & 1 != 0, flags & 2 != 0),
            Streak::default(),
        );
        attempts(Here, &vec![Fail; 20 * (flags >> 2)], &mut streak);
        explore(State::start(route), route, streak, &[], 0);
    }
}

/// Runs tests that give the same verdict in every attempt. Counts the attempts with shortcuts, and
/// the plain ones.
fn attempts(first: Way, verdicts: &[Verdict], streak: &mut Streak) -> (usize, usize) {
    attempts_on(route(first, false, false), verdicts, streak)
}

fn attempts_on(route: Route, verdicts: &[Verdict], streak: &mut Streak) -> (usize, usize) {
    let mut counts = (0, 0);
    for &verdict in verdicts {
        let mut state = State::start(route);
        loop {
            let (event, count) = match state.effect() {
                Effect::Decide(..) => break,
                Effect::LookUp(_) => (Event::Nothing, &mut 0),
                Effect::Attempt(Plain) => (Event::Ended(verdict, Basis::Plain), &mut counts.1),
                Effect::Attempt(_) => (Event::Ended(verdict, Basis::EvidenceHolds), &mut counts.0),
            };
            *count += 1;
            state = state.next(event, route, streak);
        }
    }
    counts
}

#[test]
fn tests_start_plainly_while_failures_lead() {
    let streak = &mut Streak::default();
    assert_eq!(attempts(Here, &[Fail; 120], streak), (2, 120));
    assert_eq!(attempts(Here, &[Pass; 120], streak), (117, 3));
    assert_eq!(attempts(Here, &[Fail; 120], streak), (20, 120));
    let (fast, _) = attempts(Here, &[Fail, Fail, Pass].repeat(100), streak);
    assert_eq!(fast, 0);
}

#[test]
fn tests_that_failed_last_time_start_plainly_until_they_are_seen_to_be_mended() {
    let (streak, usual) = (&mut Streak::default(), route(Here, false, false));
    let with = |outlook| Route { outlook, ..usual };
    let again = with(Outlook::FailedLastTime);
    assert_eq!(
        attempts_on(again, &[Fail, Pass, Fail, Fail], streak),
        (0, 4)
    );
    assert_eq!(attempts_on(usual, &[Pass], streak), (1, 0));
    assert_eq!(attempts_on(again, &[Pass; 100], streak), (97, 3));
    let cheap = with(Outlook::CheapToRepeat);
    assert_eq!(
        attempts_on(cheap, &[Fail, Fail, Fail, Pass], streak),
        (4, 3)
    );
}

#[test]
fn in_a_broken_build_remote_failures_are_sampled_until_a_test_passes() {
    let streak = &mut Streak::default();
    assert_eq!(attempts(AnyWorker, &[Fail; 120], streak), (120, 30));
    assert_eq!(attempts(AnyWorker, &[Pass, Fail, Fail], streak), (3, 2));
    assert_eq!(attempts(AnyWorker, &[Timeout; 103], streak), (103, 13));
}

#[test]
fn however_often_the_compiler_hangs_few_tests_wait_twice() {
    for one_in in [1, 2, 10, 100, 1000] {
        let verdict = |test| if test % one_in == 0 { Timeout } else { Pass };
        let verdicts = Vec::from_iter((0..50_000).map(verdict));
        let (fast, plain) = attempts(Here, &verdicts, &mut Streak::default());
        assert!(
            (1..=5).contains(&(fast + plain - verdicts.len())),
            "{one_in}"
        );
    }
}
