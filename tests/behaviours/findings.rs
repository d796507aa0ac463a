//! What the comparisons showed: the differences, and how much each mode really did.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::case::Case;
use crate::support::{Ran, TestResult};

/// The least percent of the compared cases that must show each of these. With fewer, agreement
/// would prove little.
const LEAST_SHARES: &[(&str, u64)] = &[
    ("lit: passes", 30),
    ("lit: fails", 30),
    ("lit: an edit ends a pass", 5),
    ("lit: an edit ends a failure", 5),
    ("fresh: warm", 2),
    ("fresh: no-bash", 5),
    ("warm: warm", 5),
    ("split: split", 5),
    ("cached: cached", 12),
    ("remote: on the worker", 12),
    ("remote after edits: on the worker", 4),
    ("remote after edits: cached", 10),
];

#[derive(Default)]
struct Share {
    count: u64,
    of: u64,
}

#[derive(Default)]
struct Difference {
    case: String,
    /// Each is a mode, and the verdicts in it.
    modes: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub struct Findings {
    /// By behaviour, and then by the case's number.
    differences: BTreeMap<&'static str, BTreeMap<u64, Difference>>,
    shares: BTreeMap<String, Share>,
}

impl Findings {
    fn count(&mut self, mode: &str, what: &str, happened: bool) {
        let share = self.shares.entry(format!("{mode}: {what}")).or_default();
        share.count += u64::from(happened);
        share.of += 1;
    }

    fn add(&mut self, case: &Case, mode: &'static str, verdicts: String) {
        let cases = self.differences.entry(case.behaviour).or_default();
        let difference = cases.entry(case.number).or_default();
        difference.case = format!("in the {} shell\n{case}", case.shell());
        difference.modes.push((mode, verdicts));
    }

    /// Notes lit's verdicts before and after the edits.
    pub fn note_edits(&mut self, cases: &[&Case], before: &Ran, after: &Ran) {
        for case in cases {
            let [before, after] = [before, after].map(|ran| ran.test(&case.name()));
            assert!(!before.output.contains("unknown step"), "{case}");
            let [passed, passes] = [before, after].map(|test| test.code == "PASS");
            self.count("lit", "passes", passed);
            self.count("lit", "fails", before.code == "FAIL");
            self.count("lit", "an edit ends a pass", passed && !passes);
            self.count("lit", "an edit ends a failure", !passed && passes);
            // Such a case has no one right verdict, which is a fault of the generator.
            if !case.is_edited() && before.code != after.code {
                let verdicts = format!("{} and then {}", before.code, after.code);
                self.add(case, "lit against itself", verdicts);
            }
        }
    }

    pub fn compare(&mut self, mode: &'static str, cases: &[&Case], lit: &Ran, floodlit: &Ran) {
        for case in cases {
            let (theirs, ours) = (lit.test(&case.name()), floodlit.test(&case.name()));
            for shortcut in ["warm", "no-bash", "split"] {
                self.count(mode, shortcut, !ours.cached && ours.used(shortcut));
            }
            self.count(mode, "cached", ours.cached);
            let was_remote = ours.used("remote") && ours.worker == "worker";
            self.count(mode, "on the worker", was_remote);
            if ours.code != theirs.code {
                let mut verdicts = format!("lit {}, floodlit {}", theirs.code, describe(ours));
                if let (true, Some(step)) = (mode.contains("inherit"), case.inherits) {
                    write!(verdicts, ", both started by `act {step} exec`").unwrap();
                }
                self.add(case, mode, verdicts);
            }
        }
    }

    pub fn differing_cases(&self) -> usize {
        self.differences.values().map(BTreeMap::len).sum()
    }

    /// Every difference, and then their counts by behaviour and mode.
    pub fn list_differences(&self, seed: u64) -> String {
        let (mut list, mut counts) = (String::new(), String::new());
        for (behaviour, cases) in &self.differences {
            writeln!(list, "== {behaviour}").unwrap();
            let mut by_mode = BTreeMap::<_, u64>::new();
            for (number, Difference { case, modes }) in cases {
                write!(list, "seed {seed}, case {number}, {case}").unwrap();
                for (mode, verdicts) in modes {
                    writeln!(list, "  {mode}: {verdicts}").unwrap();
                    *by_mode.entry(mode).or_default() += 1;
                }
            }
            writeln!(counts, "{behaviour}: {} differ, {by_mode:?}", cases.len()).unwrap();
        }
        format!("{list}\n{counts}")
    }

    /// Each share as a line, with whether it is large enough.
    pub fn shares(&self) -> Vec<(String, bool)> {
        let judge = |(name, least): &(&str, u64)| {
            let share = self.shares.get(*name);
            let (count, of) = share.map_or((0, 0), |share| (share.count, share.of));
            let line = format!("{name}: {count} of {of}, and {least}% are needed");
            (line, count > 0 && count * 100 >= of * least)
        };
        LEAST_SHARES.iter().map(judge).collect()
    }
}

fn describe(test: &TestResult) -> String {
    let cached = if test.cached { " from the cache" } else { "" };
    format!("{}{cached} {:?}", test.code, test.shortcuts)
}
