//! A test's life, as one function from a state and an event to the next state and its effect.
//!
//! It has no clock, file or thread, so its whole table is tested. The driver does each [`Effect`],
//! and comes back with the [`Event`] that says how it went.

use floodlit_proto::Verdict::{self, Aborted, Fail, Pass, Timeout};

use super::streak::{Outlook, Streak};

/// What the plan allows one test.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// How its first attempt is made, if no stored pass answers.
    pub first: Way,
    /// The service can send an attempt to a given worker, or keep it from one.
    pub can_choose_worker: bool,
    /// A pass is to be checked by a plain attempt.
    pub audited: bool,
    pub outlook: Outlook,
}

/// How an attempt is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// On this machine, with no shortcut and unobserved.
    Plain,
    /// On this machine, with shortcuts.
    Here,
    /// On this machine and observed, to get the evidence of a failure that is expected. It never
    /// decides. As a route's first way, it follows a plain attempt.
    ForEvidence,
    AnyWorker,
    /// On the worker that made the first attempt.
    SameWorker,
    OtherWorker,
}

/// Each state is named for what the test waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// A stored pass, under the key of the machine that would otherwise run the test.
    LookingUp(Way),
    Attempting(Way),
    /// A plain attempt, after a pass.
    Auditing,
    /// A plain attempt, after one that said nothing about the test.
    Replacing,
    /// A plain attempt, after a failure in the given way.
    Confirming(Way),
    /// A plain attempt, after a timeout with shortcuts.
    ConfirmingTimeout,
    /// One more attempt with shortcuts, since the test failed with them and passed plainly.
    Retrying(Way),
    /// A stored failure, for a test that is expected to fail.
    LookingUpFailure,
    /// A plain attempt at such a test.
    ExpectingFailure,
    /// An observed attempt, after the plain one has failed as expected.
    ObservingFailure,
    /// A plain attempt, after a stored failure.
    AuditingFailure,
    Decided(Decider, Finding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// No store has a pass, no other machine took the job, or its evidence is not worth an attempt.
    Nothing,
    Ended(Verdict, Basis),
}

/// What an attempt's verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// It ran here, and differed in no way from the plain path.
    Plain,
    /// It ran here with a shortcut. Being observed is one.
    Shortcut,
    /// It was observed here, and ended just as the plain attempt before it.
    SameAsPlain,
    /// It ran elsewhere or earlier, and its evidence holds on this machine.
    EvidenceHolds,
    /// It ran elsewhere or earlier, and has no evidence that holds on this machine.
    NoEvidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    LookUp(Way),
    Attempt(Way),
    /// Record and report the test.
    Decide(Decider, Finding),
}

/// The attempt whose outcome is the test's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decider {
    First,
    /// The plain attempt that followed the first.
    Plain,
}

/// What the attempts showed, beside the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Nothing,
    /// It passed plainly, after an attempt with shortcuts said nothing.
    Excused,
    /// It fails on one worker, and passes here and on another.
    WorkerToBlame,
    /// It fails with shortcuts, and only with them.
    ShortcutsToBlame,
    Flaky,
    AuditAgreed,
    /// It passed with shortcuts or had a stored verdict, and went otherwise plainly.
    AuditDisagreed,
    /// It failed as expected, and an observed attempt then failed in the same way.
    FailureObserved,
}

impl State {
    pub fn start(route: Route) -> State {
        match route.first {
            Way::Plain => State::Attempting(Way::Plain),
            Way::ForEvidence => State::LookingUpFailure,
            way => State::LookingUp(way),
        }
    }

    /// What the driver is to do in this state.
    pub fn effect(self) -> Effect {
        match self {
            State::LookingUp(way) => Effect::LookUp(way),
            State::Attempting(way) | State::Retrying(way) => Effect::Attempt(way),
            State::LookingUpFailure => Effect::LookUp(Way::Here),
            State::ObservingFailure => Effect::Attempt(Way::ForEvidence),
            State::Auditing
            | State::ExpectingFailure
            | State::AuditingFailure
            | State::Replacing
            | State::Confirming(_)
            | State::ConfirmingTimeout => Effect::Attempt(Way::Plain),
            State::Decided(decider, finding) => Effect::Decide(decider, finding),
        }
    }

    pub fn next(self, event: Event, route: Route, streak: &mut Streak) -> State {
        use {Finding::*, State::*, Way::*};
        let by_first = |finding| Decided(Decider::First, finding);
        let by_plain = |finding| Decided(Decider::Plain, finding);
        let is_here = matches!(self.effect(), Effect::Attempt(Plain | Here | ForEvidence));
        let (verdict, is_plain) = match event {
            Event::Nothing => (None, false),
            // A pass from another machine or another day says nothing unless this machine has the
            // same files. Otherwise a file that was not shipped would make `not tool FILE` pass.
            Event::Ended(Pass, basis) if !is_here && basis != Basis::EvidenceHolds => {
                (Some(Aborted), false)
            }
            Event::Ended(verdict, basis) => (Some(verdict), is_here && basis == Basis::Plain),
        };
        if verdict == Some(Pass) && !matches!(self, Decided(..)) {
            streak.note_pass();
        }
        if let (Attempting(Plain | Here), Some(verdict @ (Pass | Fail))) = (self, verdict)
            && route.first != Plain
        {
            streak.note_first_attempt(route.outlook, verdict == Pass);
        }
        match (self, verdict) {
            (Decided(..), _) => self,

            // Only a plain attempt, now or before it was stored, can say that a test fails as expected.
            (LookingUpFailure, _) => match event {
                Event::Ended(Fail, Basis::EvidenceHolds) if route.audited => AuditingFailure,
                Event::Ended(Fail, Basis::EvidenceHolds) => by_first(Nothing),
                _ => ExpectingFailure,
            },
            (ExpectingFailure, Some(Fail)) => ObservingFailure,
            (ObservingFailure, _) if event == Event::Ended(Fail, Basis::SameAsPlain) => {
                by_first(FailureObserved)
            }
            (ExpectingFailure | ObservingFailure, _) => by_first(Nothing),
            (AuditingFailure, Some(Fail)) => by_first(AuditAgreed),
            (AuditingFailure, None | Some(Aborted)) => by_plain(Nothing),
            (AuditingFailure, _) => by_plain(AuditDisagreed),

            (Attempting(Plain), Some(Timeout)) if route.first != Plain => {
                streak.note_timeout();
                by_first(Nothing)
            }
            (Attempting(Plain), _) => by_first(Nothing),
            (Attempting(_), Some(verdict)) if is_plain && verdict != Aborted => by_first(Nothing),
            (LookingUp(_) | Attempting(_), Some(Pass)) if route.audited => Auditing,
            (LookingUp(_) | Attempting(_), Some(Pass)) => by_first(Nothing),
            (LookingUp(Here), _) if streak.skips_shortcuts(route.outlook) => Attempting(Plain),
            (LookingUp(way), _) => Attempting(way),
            (Attempting(AnyWorker), None) => LookingUp(Here),
            (Attempting(_), None | Some(Aborted)) => Replacing,
            (Attempting(AnyWorker), Some(it)) if !streak.confirms_remote(it) => by_first(Nothing),
            (Attempting(_), Some(Timeout)) => ConfirmingTimeout,
            (Attempting(way), _) => Confirming(way),

            (Auditing, Some(Pass)) => by_first(AuditAgreed),
            (Replacing, Some(Pass)) => by_plain(Excused),
            (Auditing | Confirming(_) | ConfirmingTimeout, None | Some(Aborted))
            | (Replacing, _) => by_plain(Nothing),
            (Auditing, _) => by_plain(AuditDisagreed),

            (Confirming(way), Some(Pass)) => {
                let is_placed = way == AnyWorker && route.can_choose_worker;
                Retrying(if is_placed { SameWorker } else { way })
            }
            (Confirming(_), _) => {
                streak.note_failure();
                by_plain(Nothing)
            }

            // Another try with shortcuts would cost the whole time limit again.
            (ConfirmingTimeout, Some(Pass)) => {
                streak.note_false_timeout();
                by_plain(ShortcutsToBlame)
            }
            (ConfirmingTimeout, _) => {
                streak.note_timeout();
                by_plain(Nothing)
            }

            (Retrying(OtherWorker), Some(Pass)) => by_plain(WorkerToBlame),
            (Retrying(OtherWorker), _) => by_plain(ShortcutsToBlame),
            (Retrying(_), Some(Pass)) => by_first(Flaky),
            (Retrying(AnyWorker), None) => Retrying(Here),
            // Nothing blames the shortcuts, and the plain attempt may have met what the first left.
            (Retrying(Here), None | Some(Aborted)) => by_first(Flaky),
            (Retrying(_), None | Some(Aborted)) => by_plain(Excused),
            (Retrying(SameWorker), _) => Retrying(OtherWorker),
            (Retrying(_), _) => by_plain(ShortcutsToBlame),
        }
    }
}
