//! When a test runs again, and which attempt decides. It does no I/O: verdicts in, steps out.

use std::sync::atomic::{AtomicU32, Ordering};

use floodlit_proto::Verdict;

/// After this many confirmed failures in a row, the build is broken, not the shortcuts.
const CONVINCING_STREAK: u32 = 20;

/// From then on, one failure in so many is still confirmed.
const SAMPLED_ONE_IN: u32 = 10;

/// The attempts that a test can make, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// With shortcuts: here, on another machine, or out of the cache.
    First,
    /// On this machine, with no shortcut and unobserved.
    Plain,
    /// As the first, but never from the cache.
    Second,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Run(Stage),
    /// The outcome of this stage is the test's.
    Decide(Stage, Finding),
}

/// What the attempts showed, beside the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Nothing,
    /// It failed with shortcuts, and passed plainly, for a reason that is known.
    Excused,
    /// It fails with shortcuts, and only with them.
    ShortcutsToBlame,
    Flaky,
    AuditAgreed,
    /// It passed with shortcuts, and not plainly.
    AuditDisagreed,
}

/// What the policy needs to know of an attempt.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub verdict: Verdict,
    /// It differed in some way from the plain path. Being observed is one.
    pub took_shortcut: bool,
    /// A failure has a known cause that is not the test, such as a file that was not shipped.
    pub explained: bool,
}

/// The confirmed failures in a row, which all tests of a run share.
#[derive(Debug, Default)]
pub struct Streak {
    confirmed: AtomicU32,
    since_convinced: AtomicU32,
}

impl Streak {
    fn wants_confirmation(&self) -> bool {
        self.confirmed.load(Ordering::Relaxed) < CONVINCING_STREAK
            || self.since_convinced.fetch_add(1, Ordering::Relaxed) % SAMPLED_ONE_IN
                == SAMPLED_ONE_IN - 1
    }

    fn note(&self, confirmed: bool) {
        if confirmed {
            self.confirmed.fetch_add(1, Ordering::Relaxed);
        } else {
            self.confirmed.store(0, Ordering::Relaxed);
        }
    }
}

/// One test's way to its verdict. It starts by waiting for [`Stage::First`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    Started { audited: bool },
    Auditing,
    Confirming,
    Excusing,
    Retrying,
}

impl Trial {
    /// Takes the outcome of the stage that was last asked for.
    pub fn advance(&mut self, seen: Seen, streak: &Streak) -> Step {
        use {Finding::*, Stage::*, Verdict::*};
        let excused = seen.explained || seen.verdict == Aborted;
        let (next, stage) = match (*self, seen.verdict) {
            (Trial::Started { .. }, _) if !seen.took_shortcut => {
                return Step::Decide(First, Nothing);
            }
            (Trial::Started { audited: true }, Pass) => (Trial::Auditing, Plain),
            (Trial::Started { .. }, Pass | Timeout) => return Step::Decide(First, Nothing),
            (Trial::Started { .. }, _) if excused => (Trial::Excusing, Plain),
            (Trial::Started { .. }, _) if streak.wants_confirmation() => (Trial::Confirming, Plain),
            (Trial::Started { .. }, _) => return Step::Decide(First, Nothing),

            (Trial::Auditing, Pass) => return Step::Decide(First, AuditAgreed),
            (Trial::Auditing, Aborted) => return Step::Decide(Plain, Nothing),
            (Trial::Auditing, _) => return Step::Decide(Plain, AuditDisagreed),

            (Trial::Excusing, Pass) => return Step::Decide(Plain, Excused),
            (Trial::Excusing, _) | (Trial::Confirming, Aborted) => {
                return Step::Decide(Plain, Nothing);
            }

            (Trial::Confirming, Pass) => {
                streak.note(false);
                (Trial::Retrying, Second)
            }
            (Trial::Confirming, _) => {
                streak.note(true);
                return Step::Decide(Plain, Nothing);
            }

            (Trial::Retrying, Pass) => return Step::Decide(First, Flaky),
            (Trial::Retrying, _) if excused => return Step::Decide(Plain, Excused),
            (Trial::Retrying, _) => return Step::Decide(Plain, ShortcutsToBlame),
        };
        *self = next;
        Step::Run(stage)
    }
}

#[cfg(test)]
mod tests {
    use super::Finding::*;
    use super::Stage::*;
    use super::Verdict::*;
    use super::*;

    const VERDICTS: [Verdict; 5] = [Aborted, Pass, Fail, Timeout, Unresolved];

    fn fast(verdict: Verdict) -> Seen {
        Seen {
            verdict,
            took_shortcut: true,
            explained: false,
        }
    }

    /// Gives the first, plain and second verdicts as they are asked for. Also counts the attempts.
    fn play(audited: bool, verdicts: [Verdict; 3], streak: &Streak) -> (Stage, Finding, usize) {
        let mut trial = Trial::Started { audited };
        for (made, (stage, verdict)) in [First, Plain, Second].iter().zip(verdicts).enumerate() {
            let seen = Seen {
                took_shortcut: *stage != Plain,
                ..fast(verdict)
            };
            match trial.advance(seen, streak) {
                Step::Run(next) => assert_eq!(next as usize, made + 1),
                Step::Decide(stage, finding) => return (stage, finding, made + 1),
            }
        }
        panic!("three attempts did not decide {verdicts:?}");
    }

    #[test]
    fn each_story_ends_as_documented() {
        for (audited, verdicts, expected) in [
            (false, [Pass, Fail, Fail], (First, Nothing, 1)),
            (false, [Timeout, Pass, Pass], (First, Nothing, 1)),
            (false, [Fail, Fail, Pass], (Plain, Nothing, 2)),
            (false, [Unresolved, Fail, Pass], (Plain, Nothing, 2)),
            (false, [Fail, Pass, Fail], (Plain, ShortcutsToBlame, 3)),
            (false, [Fail, Pass, Pass], (First, Flaky, 3)),
            (false, [Fail, Pass, Aborted], (Plain, Excused, 3)),
            (false, [Aborted, Pass, Fail], (Plain, Excused, 2)),
            (true, [Pass, Pass, Fail], (First, AuditAgreed, 2)),
            (true, [Pass, Fail, Pass], (Plain, AuditDisagreed, 2)),
        ] {
            let story = play(audited, verdicts, &Streak::default());
            assert_eq!(story, expected, "{verdicts:?}");
        }
    }

    #[test]
    fn no_test_passes_against_its_plain_attempt_and_no_fault_decides_alone() {
        for number in 0..250 {
            let verdicts = [1, 5, 25].map(|place| VERDICTS[number / place % 5]);
            let (stage, _, made) = play(number >= 125, verdicts, &Streak::default());
            assert!((stage as usize) < made);
            let decided = verdicts[stage as usize];
            assert!(decided != Pass || made == 1 || verdicts[1] == Pass);
            assert!(decided != Aborted || stage == Plain);
        }
    }

    #[test]
    fn a_failure_without_shortcuts_is_final_and_an_explained_one_blames_nothing() {
        let streak = Streak::default();
        let mut seen = fast(Fail);
        seen.took_shortcut = false;
        let step = Trial::Started { audited: true }.advance(seen, &streak);
        assert_eq!(step, Step::Decide(First, Nothing));

        let mut trial = Trial::Started { audited: false };
        let mut seen = fast(Fail);
        seen.explained = true;
        assert_eq!(trial.advance(seen, &streak), Step::Run(Plain));
        let step = trial.advance(fast(Pass), &streak);
        assert_eq!(step, Step::Decide(Plain, Excused));
    }

    #[test]
    fn a_long_streak_is_only_sampled_until_a_sample_passes() {
        let streak = Streak::default();
        let confirmed = |count: usize, plain: Verdict| {
            let stories = (0..count).map(|_| play(false, [Fail, plain, Fail], &streak));
            stories.filter(|&(_, _, made)| made > 1).count()
        };
        assert_eq!(confirmed(20, Fail), 20);
        assert_eq!(confirmed(100, Fail), 10);
        assert_eq!(play(false, [Aborted, Pass, Pass], &streak).0, Plain);
        assert_eq!(confirmed(10, Pass), 1);
        assert_eq!(confirmed(20, Fail), 20);
    }
}
